"""A layer that turns rows into what networks learn well from, and back."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from zoo.keyed import Keys
from zoo.tabular.ranks import KNOTS, REACH
from zoo.tabular.slots import ANY_NUMBER, owners
from zoo.tabular.statistics import RowStatistics

Lookup = Callable[[keras.Variable, tf.Tensor], tf.Tensor]
"""Takes the elements at some indices from a flattened weight."""
_SPACING = 2 * REACH / (KNOTS - 1)


def _gather(weight: keras.Variable, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(weight.value, indices)


@keras.saving.register_keras_serializable("zoo")
class RowCoding(keras.layers.Layer):
    """Codes a row as each number's normal score within the row's cluster, followed by one-hot slots.

    The score is 0 where a cell's slot says it all. `RowCoding.of` makes one that fits some data.

    Args:
        sizes: The number of slots of each column.
        clusters: The number of clusters.
        exclusive: The number of slots that exclude others.
    """

    def __init__(self, sizes: Sequence[int], clusters: int, exclusive: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.sizes, self.clusters = tuple(sizes), clusters
        self.columns, self.slots = len(sizes), sum(sizes)

        def table(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "ones", trainable=False, name=name)

        self.chances = table("chances", clusters, self.slots)
        self.means = table("means", clusters, self.columns)
        self.deviations = table("deviations", clusters, self.columns)
        # Weights must be finite, so two flags stand for the slots of NaN and of any number.
        self.values, self.missing, self.shared = (
            table(n, self.slots) for n in ("values", "missing", "shared")
        )
        self.knots = table("knots", clusters * self.columns * KNOTS)
        self.discrete = table("discrete", self.columns)
        self.exclusive = self.add_weight((exclusive,), "zeros", "int64", trainable=False, name="exclusive")
        self.excluded = table("excluded", exclusive, exclusive)
        self.built = True

    @classmethod
    def of(cls, statistics: RowStatistics) -> Self:
        """The coding of the rows that `statistics` were taken from."""
        mixture, values = statistics.mixture, statistics.slots.values
        coding = cls(statistics.slots.sizes, len(mixture.sizes), len(statistics.exclusions[0]))
        clusters = [mixture.chances, mixture.means, np.sqrt(mixture.variances)]
        slots = [np.where(np.isfinite(values), values, 0), np.isnan(values), values == ANY_NUMBER]
        weights = [*clusters, *slots, statistics.knots.ravel(), statistics.discrete, *statistics.exclusions]
        coding.set_weights([new.astype(old.dtype) for new, old in zip(weights, coding.weights, strict=True)])
        return coding

    def is_like(self, other: RowCoding) -> bool:
        """Whether `other` has the same slots and clusters."""
        same_sizes = (self.sizes, self.clusters) == (other.sizes, other.clusters)
        return same_sizes and np.allclose(self.means.numpy(), other.means.numpy(), rtol=1e-3)

    def log_likelihood(self, x: tf.Tensor) -> tf.Tensor:
        """log p(row | cluster) of the rows `x` under the mixture, [B, clusters], up to a constant."""
        filled, is_number = self._split(x)
        # The cap keeps a row that is far from every cluster from having no cluster at all.
        squares = tf.minimum(((x[:, None] - self.means) / self.deviations) ** 2, 1e20)
        numbers = tf.where(is_number[:, None], squares / 2 + tf.math.log(self.deviations), 0)
        return tf.matmul(filled, tf.math.log(self.chances), transpose_b=True) - tf.reduce_sum(numbers, 2)

    def encode(self, x: tf.Tensor, clusters: tf.Tensor, keys: Keys) -> tf.Tensor:
        """The codes [B, columns + slots] of the rows `x` in their `clusters`. `keys` break ties."""
        filled, is_number = self._split(x)
        lowest, highest = (self._level(x, clusters, below) for below in (tf.less, tf.less_equal))
        levels = lowest + (highest - lowest) * keys.uniform([self.columns])
        return tf.concat([tf.where(is_number, math.sqrt(2) * tf.math.erfinv(levels), 0), filled], axis=1)

    def decode(self, code: tf.Tensor, clusters: tf.Tensor, lookup: Lookup = _gather) -> tf.Tensor:
        """The rows that `code` stands for in `clusters`. Given a `lookup`, it takes Keras tensors too."""
        scores, filled = code[:, : self.columns], code[:, self.columns :]
        slot = ops.top_k(filled * np.arange(self.slots, 0, -1, dtype=np.float32), self.columns)[1]
        place = ops.clip((scores + REACH) / _SPACING, 0, KNOTS - 1)
        below = ops.where(place < KNOTS - 2, ops.floor(place), KNOTS - 2.0)
        index = self._first_knots(clusters) + ops.cast(below, "int64")
        low, high, between = lookup(self.knots, index), lookup(self.knots, index + 1), place - below
        column = index // KNOTS % self.columns
        nearest = ops.where(between < 0.5, low, high)
        numbers = ops.where(lookup(self.discrete, column) > 0, nearest, low + between * (high - low))
        cells = ops.where(lookup(self.shared, slot) > 0, numbers, lookup(self.values, slot))
        return ops.where(lookup(self.missing, slot) > 0, math.nan, cells)

    def conflicts(self, code: tf.Tensor) -> tf.Tensor:
        """How many pairs of slots that exclude each other are filled in each `code`."""
        filled = tf.gather(code, self.exclusive + self.columns, axis=1)
        return tf.reduce_sum((filled @ self.excluded) * filled, axis=1) / 2

    def _split(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """What `Slots.split` does, in a graph: the one-hot slots, and which cells hold numbers."""
        owner = owners(self.sizes)
        membership = tf.one_hot(owner, self.columns)
        cells = tf.gather(x, owner, axis=1)
        matches = tf.where(self.missing > 0, tf.math.is_nan(cells), cells == self.values.value)
        named = tf.cast(matches, tf.float32) * (1 - self.shared)
        shared = tf.gather(1 - named @ membership, owner, axis=1) * self.shared
        return named + shared, (shared @ membership > 0) & tf.math.is_finite(x)

    def _first_knots(self, clusters: tf.Tensor) -> tf.Tensor:
        starts = np.arange(self.columns, dtype=np.int64) * KNOTS
        return ops.expand_dims(clusters, 1) * (self.columns * KNOTS) + starts

    def _level(self, x: tf.Tensor, clusters: tf.Tensor, below: Callable) -> tf.Tensor:
        """Where the knots stop being `below` each number, as a rank from −1 to 1, by bisection."""
        index = first = self._first_knots(clusters)
        for bit in reversed(range(int(math.log2(KNOTS)))):
            index += 2**bit * tf.cast(below(_gather(self.knots, index + 2**bit), x), tf.int64)
        low, high = _gather(self.knots, index), _gather(self.knots, index + 1)
        passed = (tf.cast(below(low, x), tf.float32) + tf.cast(below(high, x), tf.float32)) / 2
        between = tf.where((self.discrete > 0) | (passed != 0.5), passed, (x - low) / (high - low))
        return tf.math.erf(((tf.cast(index - first, tf.float32) + between) * _SPACING - REACH) / math.sqrt(2))

    def get_config(self) -> dict[str, Any]:
        sizes = {"sizes": list(self.sizes), "clusters": self.clusters, "exclusive": self.exclusive.shape[0]}
        return {**super().get_config(), **sizes}
