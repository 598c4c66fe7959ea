"""Stand-ins for the ops that LiteRT lacks, made of ops that it has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks

# Press et al., Numerical Recipes, 6.2. Its relative error is below 1.2e-7 everywhere.
_ERFC_SERIES = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)


@contextmanager
def substituted() -> Iterator[None]:
    """In graphs that this thread traces meanwhile, the stand-ins take the place of their ops."""

    def substitute(op: str, inputs: tuple, attrs: tuple, outputs: tuple, *_: Any, **where: Any) -> Any:
        if where.get("graph") is None or op not in _STAND_INS:
            return None
        return [_STAND_INS[op](*inputs, outputs[0].op)]

    op_callbacks.add_op_callback(substitute)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(substitute)


def cholesky(matrices: tf.Tensor) -> tf.Tensor:
    """`tf.linalg.cholesky`, a column at a time. A matrix that is not positive definite gives NaN."""
    size = matrices.shape[-1]

    def next_column(k: tf.Tensor, rest: tf.Tensor, root: tf.Tensor) -> tuple[tf.Tensor, ...]:
        # What is left is symmetric, and a row is cheaper to fetch than a column.
        row = tf.gather(rest, [k], axis=-2) * tf.cast(tf.range(size) >= k, rest.dtype)
        row *= tf.math.rsqrt(tf.gather(row, [k], axis=-1))
        column = tf.linalg.matrix_transpose(row)
        return k + 1, rest - column * row, root + column * _unit(k, size)

    return tf.while_loop(lambda k, *_: k < size, next_column, (0, matrices, tf.zeros_like(matrices)))[2]


def triangular_solve(matrices: tf.Tensor, right: tf.Tensor, lower: bool, adjoint: bool) -> tf.Tensor:
    """`tf.linalg.triangular_solve`, a row at a time, for `matrices` with zeros in the other triangle."""
    size, downwards = matrices.shape[-1], lower != adjoint
    columns = matrices if adjoint else tf.linalg.matrix_transpose(matrices)

    def next_row(done: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, ...]:
        k = done if downwards else size - 1 - done
        column = tf.linalg.matrix_transpose(tf.gather(columns, [k], axis=-2))
        solved = tf.gather(x, [k], axis=-2) / tf.gather(column, [k], axis=-2)
        here = _unit(k, size)[:, None]
        return done + 1, (1 - here) * x + (here - (1 - here) * column) * solved

    return tf.while_loop(lambda done, _: done < size, next_row, (0, right))[1]


def erfc(x: tf.Tensor) -> tf.Tensor:
    """`tf.math.erfc`, with float32's relative precision in the tail too."""
    t = 1 / (1 + tf.abs(x) / 2)
    tail = t * tf.exp(tf.math.polyval(list(_ERFC_SERIES), t) - x * x)
    return tf.where(x < 0, 2 - tail, tail)


def asinh(x: tf.Tensor) -> tf.Tensor:
    """`tf.asinh`. Its size is log(|x| + √(x² + 1)), with a factor taken out so that no square overflows."""
    factor = tf.maximum(tf.abs(x), 1)
    part = tf.abs(x) / factor
    return tf.sign(x) * (tf.math.log(factor) + tf.math.log(part + tf.sqrt(part**2 + (1 / factor) ** 2)))


def _unit(k: tf.Tensor, size: int) -> tf.Tensor:
    return tf.cast(tf.range(size) == k, tf.float32)


def _diagonal(matrices: tf.Tensor) -> tf.Tensor:
    size = matrices.shape[-1]
    return tf.reshape(matrices, [*matrices.shape[:-2], size * size])[..., :: size + 1]


def _in_32_bits(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """For arithmetic on indices, which never need more."""

    def narrowed(x: tf.Tensor, y: tf.Tensor, op: tf.Operation) -> tf.Tensor:
        if x.dtype != tf.int64:
            return op.outputs[0]
        return tf.cast(function(tf.cast(x, tf.int32), tf.cast(y, tf.int32)), tf.int64)

    return narrowed


# Each takes the op's inputs, and then the op.
_STAND_INS: dict[str, Callable[..., tf.Tensor]] = {
    "Cholesky": lambda matrices, _: cholesky(matrices),
    "MatrixTriangularSolve": lambda a, b, op: triangular_solve(a, b, *map(op.get_attr, ("lower", "adjoint"))),
    "MatrixDiagPartV3": lambda matrices, *_: _diagonal(matrices),
    "ClipByValue": lambda x, low, high, _: tf.minimum(tf.maximum(x, low), high),
    "FloorDiv": _in_32_bits(tf.math.floordiv),
    "FloorMod": _in_32_bits(tf.math.floormod),
    "Asinh": lambda x, _: asinh(x),
    "Erfc": lambda x, _: erfc(x),
    "Erf": lambda x, _: 1 - erfc(x),
    "IsFinite": lambda x, _: tf.abs(x) <= x.dtype.max,
    "IsNan": lambda x, _: x != x,
    # The converter's own, log(1 + eˣ), overflows.
    "Softplus": lambda x, _: tf.nn.relu(x) + tf.math.log(1 + tf.exp(-tf.abs(x))),
}
