"""Reads the fields of a file's bytes, with operations that a server has."""

import tensorflow as tf


def integer(data: tf.Tensor, at: tf.Tensor | int, size: int) -> tf.Tensor:
    """Unsigned and little-endian. Bytes past the end count as zeros."""
    padded = tf.strings.join([part(data, at, size), bytes(8)])
    return tf.reshape(tf.io.decode_raw(tf.strings.substr(padded, 0, 8), tf.int64), [])


def holds(data: tf.Tensor, at: tf.Tensor | int, mark: bytes) -> tf.Tensor:
    return part(data, at, len(mark)) == mark


def part(data: tf.Tensor, at: tf.Tensor | int, size: tf.Tensor | int) -> tf.Tensor:
    return tf.strings.substr(data, tf.minimum(length(data), at), tf.cast(size, tf.int64))


def length(data: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(data), tf.int64)
