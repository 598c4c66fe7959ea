"""The discriminative half of a `MixturePBN`."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.core.products import matmul
from zoo.keyed import Keys

_MOST_RAMPS_IN_A_COLUMN, _MOST_RAMPS = 32, 512


class RowNetwork(keras.layers.Layer):
    """A row's coded numbers and one-hot slots -> logits.

    Beside each number it sees ramps between that column's quantiles, with which it
    learns thresholds as easily as a tree does.

    Args:
        size: How many numbers a row has.
        slots: How many slots all its columns have.
        widths: The units of each layer. The last has one for each class.
        dropout: The rate on the hidden layers, in training.
    """

    def __init__(self, size: int, slots: int, widths: Sequence[int], dropout: float, **kwargs: Any) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})
        self.dropout, ramps = dropout, min(_MOST_RAMPS // max(size, 1), _MOST_RAMPS_IN_A_COLUMN)
        self.starts = self.add_weight((size, ramps), "zeros", trainable=False, name="starts")
        self.slopes = self.add_weight((size, ramps), "zeros", trainable=False, name="slopes")
        self.levels = self.add_weight((size, ramps), "zeros", trainable=False, name="levels")
        sizes = [size * (ramps + 1) + slots, *widths]
        self.kernels = [self.add_weight(shape, name="kernel") for shape in zip(sizes, widths, strict=False)]
        self.biases = [self.add_weight((width,), "zeros", name="bias") for width in widths]
        self.built = True

    def adapt(self, numbers: np.ndarray) -> None:
        """Places the ramps among `numbers`. Few rows get few of them."""
        count = min(self.starts.shape[1], math.isqrt(len(numbers)) // 4)
        starts, slopes = np.zeros((2, *self.starts.shape))
        for place, column in enumerate(numbers.T):
            values, repeats = np.unique(column, return_counts=True)
            # By the root of its repeats, a value that most rows share leaves ramps for the others.
            ranks = np.cumsum(np.sqrt(repeats))
            knots = np.unique(values[np.searchsorted(ranks, np.linspace(0, ranks[-1], count + 1))])
            starts[place, : len(knots) - 1], slopes[place, : len(knots) - 1] = knots[:-1], 1 / np.diff(knots)
        self.starts.assign(starts)
        self.slopes.assign(slopes)
        self.levels.assign(tf.reduce_mean(self._ramps(numbers), axis=0))

    def call(self, numbers: tf.Tensor, one_hot: tf.Tensor) -> tf.Tensor:
        return self.logits(numbers, one_hot)

    def logits(self, numbers: tf.Tensor, one_hot: tf.Tensor, keys: Keys | None = None) -> tf.Tensor:
        """The logits for `numbers` and `one_hot`. With `keys`, dropout applies."""
        ramps = tf.reshape(
            self._ramps(numbers) - self.levels, [tf.shape(numbers)[0], math.prod(self.levels.shape)]
        )
        x = tf.concat([numbers, ramps, one_hot], axis=1)
        for depth, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            if depth:
                x = tf.nn.relu(x if keys is None else keys.fold(depth).dropout(x, self.dropout))
            x = matmul(x, kernel) + bias
        return x

    def _ramps(self, numbers: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value((numbers[..., None] - self.starts.value) * self.slopes, 0, 1)
