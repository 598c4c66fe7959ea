"""The invertible layer under a mixture: from a row's cells to numbers near one, and to slots."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from zoo.tabular.slots import owners

# Beyond so many spreads from a column's median, its scale turns from linear to logarithmic.
_BEND = 6.0
# The share of a column's deviations that is capped when its spread is measured.
_WILD_SHARE = 0.05


class Coded(NamedTuple):
    """A batch of rows, as `Cells` codes it."""

    numbers: tf.Tensor
    """[B, numbers], with 0 where one is missing."""
    missing: tf.Tensor
    """Which of them are."""
    log_slopes: tf.Tensor
    """What each adds to the log of the Jacobian."""
    slots: tf.Tensor
    """[B, columns]: the slot that each cell fills. Without missing cells it is [B, 0]."""


class Cells(keras.layers.Layer):
    """Rows [B, columns] -> `Coded`. A number becomes BEND · asinh((x − median) / (BEND · spread)).

    In a table, each cell also fills one slot of its column: that of its category, or of any number, or else
    the last, which stands for a missing cell.

    Args:
        categories: For each column, the number of its categories, or 0 for a number.
        has_missing_cells: Whether NaN stands for a missing cell.
        one_scale: Whether all numbers share their spread, as pixels do.
    """

    def __init__(
        self, categories: Sequence[int], has_missing_cells: bool, one_scale: bool, **kwargs: Any
    ) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})
        self.categories = np.array(categories, np.int32)
        self.has_missing_cells, self.one_scale = has_missing_cells, one_scale
        self.numeric = np.flatnonzero(self.categories == 0)
        self.sizes = np.maximum(self.categories, 1) + 1 if has_missing_cells else np.zeros(0, np.int32)
        self.firsts = (np.cumsum(self.sizes) - self.sizes).astype(np.int32)
        self.median = self.add_weight(self.numeric.shape, "zeros", trainable=False, name="median")
        self.spread = self.add_weight(self.numeric.shape, "ones", trainable=False, name="spread")
        self.built = True

    def adapt(self, x: np.ndarray) -> np.ndarray:
        """Measures the rows `x`. Returns the variance of each coded number's dither, by its resolution."""
        measured = [
            _measured(column[~np.isnan(column)]) for column in x[:, self.numeric].T.astype(np.float64)
        ]
        median, spread, resolution = np.reshape(measured, (-1, 3)).T
        varying = spread[spread > 0] if spread.any() else np.ones(1)
        # A column that never changes has no scale of its own. Any change in it is to count as large.
        spread = np.where(spread > 0, spread, varying.min())
        spread = np.full_like(spread, np.sqrt(np.mean(varying**2))) if self.one_scale else spread
        self.median.assign(median)
        self.spread.assign(spread)
        return np.minimum((resolution / spread) ** 2 / 12, 1)

    def call(self, x: tf.Tensor) -> Coded:
        slots, missing = tf.zeros([tf.shape(x)[0], 0], tf.int32), tf.zeros_like(x, tf.bool)
        if self.has_missing_cells:
            missing = tf.math.is_nan(x) | ((self.categories > 0) & ((x < 0) | (x >= self.categories)))
            codes = tf.cast(tf.where(~missing & (self.categories > 0), x, 0), tf.int32)
            slots = self.firsts + tf.where(missing, self.sizes - 1, codes)
            x, missing = (tf.gather(each, self.numeric, axis=1) for each in (x, missing))
        bent = tf.asinh((tf.where(missing, self.median, x) - self.median) / (_BEND * self.spread))
        log_cosh = tf.abs(bent) + tf.nn.softplus(-2 * tf.abs(bent)) - np.log(2)
        log_slopes = tf.where(missing, tf.zeros_like(x), -log_cosh - tf.math.log(self.spread))
        return Coded(_BEND * bent, missing, log_slopes, slots)

    def inverse(self, numbers: tf.Tensor, slots: tf.Tensor) -> tf.Tensor:
        """The rows that have these `numbers` and `slots`."""
        x = self.median + _BEND * self.spread * tf.sinh(numbers / _BEND)
        if not self.has_missing_cells:
            return x
        codes = slots - self.firsts
        x = tf.where(self.categories > 0, tf.cast(codes, x.dtype), self.by_column(x))
        return tf.where(codes == self.sizes - 1, tf.constant(np.nan, x.dtype), x)

    def by_column(self, values: tf.Tensor) -> tf.Tensor:
        """`values` [B, numbers] as [B, columns], with 0 for each column of categories."""
        places = np.where(self.categories == 0, np.cumsum(self.categories == 0), 0)
        return tf.gather(tf.pad(values, [[0, 0], [1, 0]]), places, axis=1)

    def one_hot(self, slots: tf.Tensor) -> tf.Tensor:
        """[B, all slots], with 1 for those in `slots`."""
        filled = tf.gather(slots, owners(self.sizes.tolist()), axis=1) == np.arange(
            self.sizes.sum(), dtype=np.int32
        )
        return tf.cast(filled, self.dtype)


def _measured(column: np.ndarray) -> tuple[float, float, float]:
    """A column's median, its spread, and the usual step between its values."""
    values = np.unique(column)
    if len(values) < 2:
        return values.sum(), 0, 0
    median = np.median(column)
    deviations = np.abs(column - median)
    cap = np.quantile(deviations[deviations > 0], 1 - _WILD_SHARE, method="lower")
    return (
        float(median),
        np.sqrt(np.mean(np.minimum(deviations, cap) ** 2)),
        float(np.median(np.diff(values))),
    )
