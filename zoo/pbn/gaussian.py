"""The Gaussian prior's case, which has a closed form: z = W'x is N(0, W'W)."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from zoo.core.products import matmul
from zoo.pbn.priors import GAUSSIAN


class GaussianImage:
    """N(0, `gram`), factorised once for any number of rows."""

    def __init__(self, gram: tf.Tensor) -> None:
        self.gram = gram
        cholesky = tf.linalg.cholesky(tf.stop_gradient(gram))
        self.whitener = invert_triangle(cholesky)
        # Rounding can let a singular matrix through the factorisation, with a pivot near zero.
        pivots = tf.linalg.diag_part(cholesky) ** 2 / tf.linalg.diag_part(gram)
        full_rank = tf.reduce_all(pivots > 10 * np.finfo(gram.dtype.as_numpy_dtype).eps)
        self.half_log_det = tf.where(full_rank, half_log_det(cholesky), float("nan"))

    def solve(self, z: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For each row of `z`: its log-density, the saddle point gram⁻¹z, and whether they are finite."""

        @tf.custom_gradient
        def closed_form(_: tf.Tensor, z: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], Callable]:
            white = matmul(z, self.whitener, transpose_b=True)
            h = matmul(white, self.whitener)

            def gradient(upstream: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                weighted = upstream[:, None] * h
                inverse = matmul(self.whitener, self.whitener, transpose_a=True)
                twice_by_gram = matmul(h, weighted, transpose_a=True) - tf.reduce_sum(upstream) * inverse
                return twice_by_gram / 2, -weighted

            return (tf.reduce_sum(GAUSSIAN.log_prob(white), axis=1) - self.half_log_det, h), gradient

        value, h = closed_form(self.gram, z)
        return value, tf.stop_gradient(h), tf.math.is_finite(value)


def gram_of(w: tf.Tensor) -> tf.Tensor:
    """W'W for `w`. The gradient that comes back is symmetric, which saves one of two products."""

    @tf.custom_gradient
    def product(w: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return matmul(w, w, transpose_a=True), lambda upstream: matmul(w, 2 * upstream)

    return product(w)


def half_log_det(cholesky: tf.Tensor) -> tf.Tensor:
    """Half the log-determinant of each matrix that has this `cholesky` factor."""
    return tf.reduce_sum(tf.math.log(tf.linalg.diag_part(cholesky)), axis=-1)


def invert_triangle(lower: tf.Tensor) -> tf.Tensor:
    """The inverse of each `lower` triangular matrix."""
    return tf.linalg.triangular_solve(lower, tf.eye(lower.shape[-1], dtype=lower.dtype))
