"""The Gaussian prior's case, which has a closed form: z = W'x is N(0, W'W)."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from scipy import linalg

from zoo.core.products import matmul
from zoo.pbn.priors import GAUSSIAN, LOG_2PI
from zoo.pbn.references import Standard

# Rounding can let a singular matrix through a factorisation, with a pivot of about this many epsilons.
_LEAST_PIVOT = 10


class GaussianImage:
    """N(0, `gram`), factorised once for any number of rows."""

    def __init__(self, gram: tf.Tensor) -> None:
        self.gram = gram
        cholesky = tf.linalg.cholesky(tf.stop_gradient(gram))
        self.whitener = invert_triangle(cholesky)
        pivots = tf.linalg.diag_part(cholesky) ** 2 / tf.linalg.diag_part(gram)
        full_rank = tf.reduce_all(pivots > _LEAST_PIVOT * np.finfo(gram.dtype.as_numpy_dtype).eps)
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


class GaussianResidual:
    """log p0(x) − log p0(z) = constant − ½|P(x − μ)|², for weights that will not change.

    With u = L⁻¹(x − μ) and L'W = [Q₁ Q₂]·R, z tells Q₁'u and nothing of Q₂'u. So P = Q₂'L⁻¹, of shape
    [N − M, N], and the constant is log |det R| − log |det L| − ½(N − M) log 2π.

    Args:
        w: W [N, M], which must have a value now.
        reference: The Gaussian N(μ, LL') of x.
    """

    def __init__(self, w: tf.Tensor, reference: Standard) -> None:
        (inputs, outputs), dtype, centre = w.shape, w.dtype, reference.centre()
        self.mean = tf.zeros([1, inputs], dtype) if centre is None else centre
        stretched = reference.transform_weights(tf.cast(w, tf.float64)).numpy()
        q, r = linalg.qr(stretched, check_finite=False)
        whitener = reference.to_standard(tf.eye(inputs, dtype=tf.float64) + tf.cast(self.mean, tf.float64))
        self.projector = tf.cast(tf.constant(q[:, outputs:].T @ whitener.numpy().T), dtype)
        pivots, least = np.diag(r) ** 2, _LEAST_PIVOT * np.finfo(dtype.as_numpy_dtype).eps
        full_rank = np.all(pivots > least * np.sum(stretched**2, axis=0))
        log_det = np.log(pivots).sum() / 2 if full_rank else np.nan
        self.constant = float(log_det - float(reference.log_det()) - (inputs - outputs) * LOG_2PI / 2)

    def log_ratio(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For each row of `x`: log p0(x) − log p0(z), and whether it is finite."""
        residual = matmul(x - self.mean, self.projector, transpose_b=True)
        value = self.constant - tf.reduce_sum(tf.square(residual), axis=1) / 2
        return value, tf.math.is_finite(value)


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
