"""The density of z = W'x when each element of x is drawn from a prior.

    h solves W'λ(Wh) = z,    a = Wh,    H = W' diag(λ'(a)) W
    log p0(z) = Σ K(a) − h·z − ½ log det(2πH)

This is the saddle-point approximation. It is exact for the Gaussian prior.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from zoo.core.products import matmul
from zoo.pbn import priors
from zoo.pbn.gaussian import GaussianImage, gram_of, half_log_det, invert_triangle
from zoo.pbn.priors import LOG_2PI, Prior

MAX_ITERATIONS = 80
# Above this many elements (16 MB in float32) the table of outer products stops paying.
_LARGEST_TABLE = 2**22


class Solution(NamedTuple):
    """One row per input row. Where `converged` is false, the other fields mean nothing."""

    log_density: tf.Tensor
    h: tf.Tensor
    converged: tf.Tensor


def log_density(w: tf.Tensor, z: tf.Tensor, prior: str) -> tf.Tensor:
    """log p0(z) [B] under the named `prior`, for `w` [N, M] and `z` [B, M], differentiable in both.

    A row is NaN where no x in the prior's range gives that z. `solve` reports this as a status.
    """
    solution = solve(tf.convert_to_tensor(w), tf.convert_to_tensor(z), priors.get(prior))
    return tf.where(solution.converged, solution.log_density, float("nan"))


def solve(w: tf.Tensor, z: tf.Tensor, prior: Prior, x: tf.Tensor | None = None) -> Solution:
    """The saddle point of each row of `z`, for `w` and `prior`. An `x` that gave `z` saves iterations."""
    if prior is priors.GAUSSIAN:
        return Solution(*GaussianImage(gram_of(w)).solve(z))

    @tf.custom_gradient
    def implicit(w: tf.Tensor, z: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], Callable]:
        rows = _Rows(w, z.shape[0])
        start = tf.zeros_like(z) if x is None else _first_guess(rows, x, prior)
        point = _newton(rows, z, prior, start)
        h = point.h + point.step
        value = point.objective - half_log_det(point.cholesky) - w.shape[1] * LOG_2PI / 2
        converged = point.decrement <= _tolerance(z.dtype)

        def gradient(upstream: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            # A failed row stands at a harmless point with no weight, so it spoils no other.
            identity = tf.eye(w.shape[1], batch_shape=tf.shape(z)[:1], dtype=w.dtype)
            safe_h = tf.where(converged[:, None], h, 0)
            cholesky = _rows_where(converged, point.cholesky, identity)
            return _gradient(rows, safe_h, cholesky, prior, tf.where(converged, upstream, 0))

        return (value, h, tf.cast(converged, z.dtype)), gradient

    value, h, converged = implicit(w, z)
    return Solution(value, tf.stop_gradient(h), converged > 0)


class _Rows:
    """Products with the rows w_i of W, for a batch at a time.

    For a narrow layer, a table of the rows' outer products makes each one matrix product. It does not
    pay for a `batch_size` of 1.
    """

    def __init__(self, w: tf.Tensor, batch_size: int | None) -> None:
        self.w = w
        n, self.m = w.shape
        fits = batch_size != 1 and n * self.m**2 <= _LARGEST_TABLE
        self.table = tf.reshape(w[:, :, None] * w[:, None, :], [n, -1]) if fits else None

    def hessian(self, d: tf.Tensor) -> tf.Tensor:
        """W' diag(d) W for each row of `d`."""
        if self.table is None:
            return matmul(d[:, None, :] * tf.transpose(self.w), self.w)
        return tf.reshape(matmul(d, self.table), [-1, self.m, self.m])

    def quadratic_forms(self, matrices: tf.Tensor) -> tf.Tensor:
        """w_i' A w_i for each matrix A, [B, N]."""
        if self.table is None:
            return tf.reduce_sum(matmul(self.w, matrices) * self.w, axis=-1)
        return matmul(tf.reshape(matrices, [-1, self.m**2]), self.table, transpose_b=True)

    def weighted_products(self, d: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
        """Σ diag(d) W A over the batch, [N, M]."""
        if self.table is None:
            return tf.reduce_sum(d[:, :, None] * matmul(self.w, matrices), axis=0)
        summed = matmul(d, tf.reshape(matrices, [-1, self.m**2]), transpose_a=True)
        return tf.reduce_sum(tf.reshape(summed, [-1, self.m, self.m]) * self.w[:, None, :], axis=-1)


class _Point(NamedTuple):
    h: tf.Tensor
    objective: tf.Tensor
    cholesky: tf.Tensor
    step: tf.Tensor
    decrement: tf.Tensor


def _tolerance(dtype: tf.DType) -> float:
    """The squared Newton decrement at which a row stops. Its root bounds the error in nats."""
    return 1e-16 if dtype == tf.float64 else 1e-6


def _rows_where(condition: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Copies whole rows of `x` or `y`, where `tf.where` would test `condition` for each element."""
    return tf.raw_ops.Select(condition=condition, x=x, y=y)


def _solve_with(cholesky: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    return tf.linalg.cholesky_solve(cholesky, right[:, :, None])[:, :, 0]


def _first_guess(rows: _Rows, x: tf.Tensor, prior: Prior) -> tf.Tensor:
    """One reweighted least-squares step from the tilts of x, as a generalised linear model starts."""
    a = prior.rough_tilt(x)
    k = prior.cumulants(a)
    cholesky = tf.linalg.cholesky(rows.hessian(k.variance))
    h = _solve_with(cholesky, matmul(k.variance * a + x - k.mean, rows.w))
    return tf.where(tf.reduce_all(tf.math.is_finite(h), axis=1, keepdims=True), h, 0)


def _newton(rows: _Rows, z: tf.Tensor, prior: Prior, start: tf.Tensor) -> _Point:
    """Minimises the convex Σ K(Wh) − h·z. Each row shortens its own steps and stops by itself."""

    def visit(h: tf.Tensor, z: tf.Tensor) -> _Point:
        k = prior.cumulants(matmul(h, rows.w, transpose_b=True))
        cholesky = tf.linalg.cholesky(rows.hessian(k.variance))
        residual = z - matmul(k.mean, rows.w)
        step = _solve_with(cholesky, residual)
        objective = tf.reduce_sum(k.value, axis=1) - tf.reduce_sum(h * z, axis=1)
        return _Point(h, objective, cholesky, step, tf.reduce_sum(residual * step, axis=1))

    def searching(point: _Point, length: tf.Tensor) -> tf.Tensor:
        return (point.decrement > _tolerance(z.dtype)) & (length > 1e-9)

    def advance(point: _Point, length: tf.Tensor, z: tf.Tensor) -> tuple[_Point, tf.Tensor]:
        trial = visit(point.h + length[:, None] * point.step, z)
        # Near the solution, rounding hides the objective's fall but not the decrement's.
        closer = (point.decrement < 1) & (trial.decrement < point.decrement)
        accept = closer | ((trial.objective < point.objective) & tf.math.is_finite(trial.decrement))

        next_length = tf.where(accept, tf.minimum(4 * length, 1), length / 4)
        return tf.nest.map_structure(partial(_rows_where, accept), trial, point), next_length

    def advance_those_searching(*state: Any) -> tuple[_Point, tf.Tensor]:
        """A few rows need most of the iterations, and the others are spared their cost."""
        places = tf.where(searching(*state))
        moved = advance(*tf.nest.map_structure(lambda x: tf.gather_nd(x, places), (*state, z)))
        return tf.nest.map_structure(lambda x, new: tf.tensor_scatter_nd_update(x, places, new), state, moved)

    first = visit(start, z)
    point, _ = tf.while_loop(
        lambda point, length: tf.reduce_any(searching(point, length)),
        # LiteRT takes one row at a time, and has no op to scatter with.
        partial(advance, z=z) if z.shape[0] == 1 else advance_those_searching,
        (first, tf.ones_like(first.decrement)),
        maximum_iterations=MAX_ITERATIONS,
    )
    return point


def _gradient(
    rows: _Rows, h: tf.Tensor, cholesky: tf.Tensor, prior: Prior, upstream: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Implicit differentiation at the solution, so no iteration is kept in memory.

    With m, d, e = λ, λ', λ'' at a,  u_i = −½ e_i w_i'H⁻¹w_i  and  v = H⁻¹W'u:

        ∂/∂z = v − h
        ∂/∂W = (m + u − d∘Wv) h' − m v' − diag(d) W H⁻¹
    """
    w, weight = rows.w, upstream[:, None]
    _, m, d, e = prior.cumulants(matmul(h, w, transpose_b=True))
    whitener = invert_triangle(cholesky)
    inverse = matmul(whitener, whitener, transpose_a=True)
    u = -e * rows.quadratic_forms(inverse) / 2
    v = tf.reduce_sum(inverse * matmul(u, w)[:, None, :], axis=-1)
    by_w = (
        matmul(m + u - d * matmul(v, w, transpose_b=True), weight * h, transpose_a=True)
        - matmul(m, weight * v, transpose_a=True)
        - rows.weighted_products(weight * d, inverse)
    )
    return by_w, weight * (v - h)
