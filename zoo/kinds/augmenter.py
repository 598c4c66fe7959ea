"""Random changes to training data, keyed by row so that a step can be repeated exactly."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.keyed import Keys

Evidence = Callable[[tf.Tensor], tf.Tensor]
"""From examples to each class's log-odds against all else."""


class Augmenter:
    """The sorts of change to a batch `x`, by its `keys`. Data that we know nothing about is left alone."""

    held_out: Sequence[np.ndarray] = ()
    """Recordings of no class that training leaves alone, so that they can tell the rate of false alarms."""

    def dither(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """Smears out values that repeat exactly, on which a density would pile up without bound."""
        return x

    def jitter(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """A change so mild that the result is as likely as the original: safe for a density."""
        return x

    def distort(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """A change as strong as it can be while keeping the class."""
        return x

    def differentiable(self, x: tf.Tensor, keys: Keys, strength: tf.Tensor | float = 1.0) -> tf.Tensor:
        """A change to all that a discriminator sees, through which the generator gets its gradient."""
        raise InputError("`augment` is for images.")

    def add_impostors(self, x: tf.Tensor, labels: tf.Tensor, keys: Keys) -> tuple[tf.Tensor, tf.Tensor]:
        """Turns some rows into examples of no class, with the label −1."""
        return x, labels

    def among_impostors(
        self, x: tf.Tensor, labels: tf.Tensor, keys: Keys, evidence: Evidence
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """A distorted batch with impostors. The model's `evidence` can tell which of them are hard."""
        x, labels = self.add_impostors(x, labels, keys)
        return self.distort(x, keys), labels


def interpolation(positions: tf.Tensor, size: int) -> tf.Tensor:
    """The matrices [..., size] that read a sequence at `positions`, holding its ends."""
    positions = tf.clip_by_value(positions, 0, size - 1)
    return tf.nn.relu(1 - tf.abs(positions[..., None] - tf.range(size, dtype=tf.float32)))
