"""Reads the files of a request inside a graph, so that a server needs no Python."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

MAX_BYTES = 100_000_000
# An image of MAX_BYTES, in the 8 kB chunks that libpng writes, has about 12,000.
_MOST_CHUNKS = 16_000


def each_file(decode: Callable[[File], tf.Tensor], files: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """Decodes one file at a time, so that a batch needs the memory of one file.

    Args:
        decode: Turns any bytes into a float32 example or NaN. An error would fail the whole batch,
            with other clients' rows.
        files: string [B]. One of more than `MAX_BYTES` counts as empty.
        shape: Of an example.
    """

    def one(content: tf.Tensor) -> tf.Tensor:
        size = tf.strings.length(content)
        return decode(File(tf.strings.substr(content, 0, tf.where(size <= MAX_BYTES, size, 0))))

    return tf.map_fn(one, files, parallel_iterations=1, fn_output_signature=tf.TensorSpec(shape))


def example_if(usable: tf.Tensor, make: Callable[[], tf.Tensor], shape: Sequence[int]) -> tf.Tensor:
    """What `make` gives, in float32, if `usable`. Otherwise NaN of that `shape`, at no cost."""
    return tf.cond(usable, lambda: tf.cast(make(), tf.float32), lambda: tf.fill(shape, np.nan))


def attempt(
    operation: Callable[[tf.Tensor], tf.Tensor], content: tf.Tensor, otherwise: tf.Tensor
) -> tf.Tensor:
    """What `operation` makes of `content`, or `otherwise` if it fails.

    A dataset is the one place where a graph can catch an error. It prepares its function anew on every
    run, which takes a quarter of a second for a whole front end. So `operation` should be a single one.
    """
    result = tf.data.Dataset.from_tensors(content).map(operation).ignore_errors()
    return result.concatenate(tf.data.Dataset.from_tensors(otherwise)).take(1).get_single_element()


class File:
    """The bytes of a file. Positions are int64, and bytes past the end count as zeros.

    Args:
        content: A string scalar.
    """

    def __init__(self, content: tf.Tensor) -> None:
        self.content = content
        self.size = tf.cast(tf.strings.length(content), tf.int64)
        self._bytes = tf.pad(tf.io.decode_raw(content, tf.uint8), [[0, 1]])

    def part(self, at: tf.Tensor | int, size: tf.Tensor | int) -> tf.Tensor:
        """At most `size` bytes from `at`, as a string."""
        return tf.strings.substr(self.content, tf.minimum(self.size, at), tf.cast(size, tf.int64))

    def integer(self, at: tf.Tensor | int, size: int, big_endian: tf.Tensor | bool = True) -> tf.Tensor:
        """The unsigned integer of `size` bytes at each position in `at`, `big_endian` or not."""
        weights = 256 ** np.arange(size, dtype=np.int64)
        return tf.reduce_sum(self._read(at, size) * tf.where(big_endian, weights[::-1], weights), axis=-1)

    def holds(self, at: tf.Tensor | int, mark: bytes) -> tf.Tensor:
        """Whether `mark` stands at each position in `at`."""
        return tf.reduce_all(self._read(at, len(mark)) == list(mark), axis=-1)

    def first(self, positions: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
        """The first of the `positions` that is `found`, or else the end of the file."""
        return tf.reduce_min(tf.concat([tf.where(found, positions, self.size), [self.size]], 0))

    def chunks(self, start: int, valid: tf.Tensor, following: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        """Where chunks begin, if the file is `valid`. `following` leads from `start` to the others."""

        def step(at: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return tf.reshape(following(at), []), tf.concat([found, [at]], 0)

        return tf.while_loop(
            lambda at, _: at < self.size,
            step,
            (tf.where(valid, tf.constant(start, tf.int64), self.size), tf.zeros([0], tf.int64)),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
            maximum_iterations=_MOST_CHUNKS,
        )[1]

    def _read(self, at: tf.Tensor | int, size: int) -> tf.Tensor:
        positions = tf.expand_dims(tf.cast(at, tf.int64), -1) + np.arange(size)
        return tf.cast(tf.gather(self._bytes, tf.minimum(positions, self.size)), tf.int64)
