"""The networks for rows. They work on `RowCoding`'s codes, and are told each row's cluster.

They consist of Keras's own layers and operations, so that they open without this package.
"""

from collections.abc import Callable, Iterator
from functools import partial

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from zoo.d2gan.presets import GANSettings
from zoo.tabular.slots import ANY_NUMBER, Slots
from zoo.tabular.statistics import RowStatistics

# With this much, a model of points in the plane takes noise of size 16, as the served `d2gan_ring` does.
_FREE_NOISE = 11
# A cluster's correlations depart from the pooled ones along this many directions at most.
_OWN_DIRECTIONS = 16
# Within this bound a logit's exponential is finite and above zero.
_LARGEST_LOGIT = 30.0


def networks(statistics: RowStatistics, discriminators: int, settings: GANSettings) -> list[keras.Model]:
    """The generator and that many `discriminators` for rows with these `statistics`, by `settings`."""
    seeds = iter(np.random.default_rng(settings.seed).integers(2**30, size=3 * (1 + discriminators)).tolist())
    hidden = partial(_hidden_layers, len(statistics.mixture.sizes), settings.row_width, seeds)
    return [
        _generator(statistics, hidden),
        *(_discriminator(statistics.slots, hidden) for _ in range(discriminators)),
    ]


def _generator(statistics: RowStatistics, hidden: Callable) -> keras.Model:
    """Starts as each cluster's Gaussian copula, and learns changes to its chances and its scores.

    The noise holds a normal that picks each column's slot, one for each column's number, and free ones.
    """
    slots, columns = statistics.slots, len(statistics.slots.sizes)
    z, cluster = keras.Input((2 * columns + _FREE_NOISE,)), keras.Input((), dtype="int64")
    # Layers that saw the normals that pick slots could not follow their gradient.
    features = hidden(z[:, columns:], cluster)
    normals = _correlate(z[:, : 2 * columns], cluster, statistics.correlations)

    logits = _row_of(np.log(statistics.mixture.chances), cluster) + _from_zero(len(slots.values))(features)
    filled = _draw_slots(logits, normals[:, :columns], slots)
    # Changes are scaled as the data varies, so that a step does not blur a tight relation between columns.
    spread = _power(statistics.correlations.mean(axis=0)[columns:, columns:], 0.5)
    scores = normals[:, columns:] + _product(spread)(_from_zero(columns)(features))
    is_number = _product(_membership(slots) * (slots.values == ANY_NUMBER)[:, None])(filled)
    return keras.Model([z, cluster], ops.concatenate([scores * is_number, filled], axis=1))


def _discriminator(slots: Slots, hidden: Callable) -> keras.Model:
    code, cluster = keras.Input((len(slots.sizes) + len(slots.values),)), keras.Input((), dtype="int64")
    return keras.Model([code, cluster], _from_zero(1)(hidden(code, cluster)))


def _hidden_layers(
    clusters: int, width: int, seeds: Iterator[int], x: KerasTensor, cluster: KerasTensor
) -> KerasTensor:
    """Two layers, of which the first has a bias for each cluster."""
    first, second = (keras.initializers.GlorotUniform(next(seeds)) for _ in range(2))
    bias = layers.Embedding(clusters, width, keras.initializers.RandomNormal(0, 0.1, next(seeds)))(cluster)
    x = ops.leaky_relu(layers.Dense(width, kernel_initializer=first)(x) + bias)
    return layers.Dense(width, "leaky_relu", kernel_initializer=second)(x)


def _from_zero(units: int) -> keras.Layer:
    return layers.Dense(units, kernel_initializer="zeros")


def _draw_slots(logits: KerasTensor, normal: KerasTensor, slots: Slots) -> KerasTensor:
    """One slot of each column, one-hot, with the straight-through gradient of ReinMax (Liu et al., 2023)."""
    total, spread = _product(_membership(slots)), _product(_membership(slots).T)
    logits = ops.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT)
    weights = ops.exp(logits)
    chances = weights / spread(total(weights))

    # Each column's chances add up to 1, so the running total starts column j at j.
    running = ops.cumsum(chances, axis=1) - slots.columns.astype(np.float32)
    passed = running < spread((1 + ops.erf(normal / 2**0.5)) / 2)
    place = np.concatenate([np.arange(size, dtype=np.float32) for size in slots.sizes])
    is_last = place == np.array(slots.sizes)[slots.columns] - 1
    chosen = spread(total(ops.cast(passed, "float32") * np.float32(~is_last)))
    filled = ops.cast(ops.equal(chosen, place), "float32")

    midway = ops.stop_gradient((filled + chances) / 2)
    smooth = 2 * midway * (logits - spread(total(midway * logits))) - chances / 2
    return filled + (smooth - ops.stop_gradient(smooth))


def _correlate(z: KerasTensor, cluster: KerasTensor, correlations: np.ndarray) -> KerasTensor:
    """Gives independent normals each cluster's `correlations`, as a low-rank change to their mean."""
    root, inverse = (_power(correlations.mean(axis=0), power) for power in (0.5, -0.5))
    values, vectors = np.linalg.eigh(inverse @ correlations @ inverse)
    stretches = np.sqrt(np.maximum(values, 0)) - 1
    largest = np.argsort(-np.abs(stretches), axis=1)[:, :_OWN_DIRECTIONS]
    directions = np.take_along_axis(vectors.transpose(0, 2, 1), largest[..., None], axis=1)
    stretches = np.take_along_axis(stretches, largest, axis=1)
    mixing = root + (directions.transpose(0, 2, 1) * stretches[:, None]) @ directions @ root

    own = layers.Reshape(directions.shape[1:])(_row_of(directions.reshape(len(directions), -1), cluster))
    along = ops.sum(own * ops.expand_dims(z, 1), axis=2) * _row_of(stretches, cluster)
    stretched = z + ops.sum(own * ops.expand_dims(along, 2), axis=1)
    return _product(root)(stretched) * _row_of(1 / np.linalg.norm(mixing, axis=1), cluster)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


def _membership(slots: Slots) -> np.ndarray:
    """[slots, columns]: 1 where the slot belongs to the column."""
    return np.eye(len(slots.sizes))[slots.columns]


def _product(matrix: np.ndarray) -> keras.Layer:
    """A layer that multiplies by the fixed `matrix`."""
    layer = layers.Dense(matrix.shape[1], use_bias=False, trainable=False, dtype="float32")
    layer.build((None, len(matrix)))
    layer.set_weights([matrix])
    return layer


def _row_of(table: np.ndarray, index: KerasTensor) -> KerasTensor:
    """The row of the fixed `table` at each `index`."""
    layer = layers.Embedding(*table.shape, trainable=False, dtype="float32")
    rows = layer(index)
    layer.set_weights([table])
    return rows
