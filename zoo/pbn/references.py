"""A layer's reference density: its prior, moved and stretched to suit the layer's input.

A layer charges whatever it discards to this density, so its scale matters. With x = μ + L·u and u
drawn from the standard prior, W'x = W'μ + (L'W)'u. Every reference therefore reduces to the
standard prior, with u for x and L'W for W. The forward network is unchanged.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import linalg

from zoo.core.products import matmul

_SHRINKAGES = np.geomspace(1e-4, 1, 17)
# The share of the mean variance that a tracked covariance keeps in every direction.
_RIDGE = 1e-3
# How far back a tracked covariance remembers: long enough to be exact, and no longer.
_ROWS_PER_ELEMENT = 40


class Standard(keras.layers.Layer):
    """The prior as it is, which is the paper's choice. All methods take flat rows [B, `size`]."""

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def to_standard(self, x: tf.Tensor) -> tf.Tensor:
        """u, for the rows `x`."""
        return x

    def from_standard(self, u: tf.Tensor) -> tf.Tensor:
        """x, for the rows `u`."""
        return u

    def transform_weights(self, w: tf.Tensor) -> tf.Tensor:
        """L'W, for the matrix `w`."""
        return w

    def centre(self) -> tf.Tensor | None:
        """μ, as a row, unless it is zero."""
        return None

    def log_det(self) -> tf.Tensor | float:
        """log |det L|."""
        return 0.0

    def adapt(self, x: np.ndarray, held_out: np.ndarray) -> None:
        """Fits the reference to the rows of `x`. The mask `held_out` marks those to check it on."""


class Scaled(Standard):
    """A learned scale for each of `size` elements."""

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(size, **kwargs)
        self.log_scale = self.add_weight((size,), "zeros", name="log_scale")

    def _scale(self, like: tf.Tensor) -> tf.Tensor:
        return tf.exp(tf.cast(self.log_scale, like.dtype))

    def to_standard(self, x: tf.Tensor) -> tf.Tensor:
        return x / self._scale(x)

    def from_standard(self, u: tf.Tensor) -> tf.Tensor:
        return u * self._scale(u)

    def transform_weights(self, w: tf.Tensor) -> tf.Tensor:
        return w * self._scale(w)[:, None]

    def log_det(self) -> tf.Tensor:
        return tf.reduce_sum(self.log_scale)

    def adapt(self, x: np.ndarray, held_out: np.ndarray) -> None:
        power = np.mean(np.square(x), axis=0)
        self.log_scale.assign(np.log(power + _RIDGE * power.mean()) / 2)


class Fitted(Standard):
    """The Gaussian N(μ, LL') of the layer's `size` inputs, with a full covariance."""

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(size, **kwargs)
        self.mean = self.add_weight((size,), "zeros", trainable=False, name="mean")
        self.root = self.add_weight((size, size), "identity", trainable=False, name="root")

    def to_standard(self, x: tf.Tensor) -> tf.Tensor:
        centred = tf.transpose(x - tf.cast(self.mean, x.dtype))
        return tf.transpose(tf.linalg.triangular_solve(tf.cast(self.root, x.dtype), centred))

    def from_standard(self, u: tf.Tensor) -> tf.Tensor:
        stretched = matmul(u, tf.cast(self.root, u.dtype), transpose_b=True)
        return stretched + tf.cast(self.mean, u.dtype)

    def transform_weights(self, w: tf.Tensor) -> tf.Tensor:
        return matmul(tf.cast(self.root, w.dtype), w, transpose_a=True)

    def centre(self) -> tf.Tensor:
        return self.mean[None]

    def log_det(self) -> tf.Tensor:
        return tf.reduce_sum(tf.math.log(tf.linalg.diag_part(self.root)))

    def adapt(self, x: np.ndarray, held_out: np.ndarray) -> None:
        """Shrinks the sample covariance towards the present one, as far as held-out rows like best.

        The present one is the identity in a new model, and the old data's in one that is reused.
        """
        u = self.to_standard(tf.constant(x, tf.float64)).numpy()
        variances, axes = np.linalg.eigh(_covariance(u[~held_out]))
        surprise = np.mean(np.square((u[held_out] - u[~held_out].mean(0)) @ axes), axis=0)
        candidates = np.outer(1 - _SHRINKAGES, variances) + _SHRINKAGES[:, None]
        shrinkage = _SHRINKAGES[np.argmin(np.sum(surprise / candidates + np.log(candidates), 1))]
        covariance = (1 - shrinkage) * _covariance(u) + shrinkage * np.eye(u.shape[1])
        self.root.assign(self.root.numpy() @ np.linalg.cholesky(covariance))
        self.mean.assign(x.mean(axis=0))

    def start_autoregressive(self, x: np.ndarray, held_out: np.ndarray, order: int) -> None:
        """Has a new reference predict each element of the rows `x` from the `order` elements before it.

        That takes far fewer numbers than a full covariance, so it is a better target for `adapt` to shrink
        towards. The ridge is the one that the `held_out` rows like best.
        """
        if not np.array_equal(self.root.numpy(), identity := np.eye(x.shape[1])):
            return
        covariance, centred = _covariance(x[~held_out]), x[held_out] - x[~held_out].mean(axis=0)
        whiteners = [_banded_whitener(covariance + ridge * identity, order) for ridge in _SHRINKAGES[::4]]
        best = max(
            whiteners, key=lambda a: np.log(np.diag(a)).sum() - np.mean((centred @ a.T) ** 2, 0).sum() / 2
        )
        self.root.assign(linalg.solve_triangular(best, identity, lower=True))

    def tracked(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`mean` and `root` after a move towards the moments of the batch `x`, to follow the layers below."""
        centred = x - self.mean
        rows = tf.cast(tf.shape(centred)[0], x.dtype)
        rate = tf.minimum(rows / (_ROWS_PER_ELEMENT * x.shape[1]), 0.05)
        seen = matmul(centred, centred, transpose_a=True) / rows
        seen += _RIDGE * tf.reduce_mean(centred**2) * tf.eye(x.shape[1], dtype=x.dtype)
        covariance = (1 - rate) * matmul(self.root, self.root, transpose_b=True) + rate * seen
        return self.mean + rate * tf.reduce_mean(centred, 0), tf.linalg.cholesky(covariance)


REFERENCES = {"standard": Standard, "scaled": Scaled, "fitted": Fitted}
# Those that keep a prior's range, from the plainest to the best.
REFERENCES_FOR = {
    "gaussian": ("standard", "scaled", "fitted"),
    "truncated_gaussian": ("standard", "scaled"),
    "uniform": ("standard",),
}


def _covariance(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=0)
    return centred.T @ centred / len(rows)


def _banded_whitener(covariance: np.ndarray, order: int) -> np.ndarray:
    """The lower triangular matrix whose rows give each element's standardised error of prediction."""
    whitener = np.zeros_like(covariance)
    for element, row in enumerate(whitener):
        near = slice(max(element - order, 0), element + 1)
        weights = np.linalg.solve(block := covariance[near, near], np.eye(len(block))[-1])
        row[near] = weights / np.sqrt(weights[-1])
    return whitener
