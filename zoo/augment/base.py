"""The four kinds of change, and their meaning for data that we know nothing about."""

import tensorflow as tf

from zoo.keyed import Keys


class Augmenter:
    def dither(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """Smears out values that repeat exactly, on which a density would pile up without bound."""
        return x

    def jitter(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """A change so mild that the result is as likely as the original: safe for a density."""
        return x

    def distort(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """A change as strong as it can be while keeping the class."""
        return x

    def add_impostors(self, x: tf.Tensor, labels: tf.Tensor, keys: Keys) -> tuple[tf.Tensor, tf.Tensor]:
        """Turns some rows into examples of no class, with the label −1."""
        return x, labels


def interpolation(positions: tf.Tensor, size: int) -> tf.Tensor:
    """The matrices [..., size] that read a sequence at `positions`, holding its ends."""
    positions = tf.clip_by_value(positions, 0, size - 1)
    return tf.nn.relu(1 - tf.abs(positions[..., None] - tf.range(size, dtype=tf.float32)))
