"""Operations that treat each row of a batch by itself."""

from collections.abc import Callable, Sequence

import tensorflow as tf

ROWS_AT_ONCE = 256


def where_rows(condition: tf.Tensor, x: tf.Tensor, y: tf.Tensor | float) -> tf.Tensor:
    """The rows of `x` where `condition` [B] holds, and elsewhere those of `y`."""
    return tf.where(tf.reshape(condition, [-1] + [1] * (x.shape.rank - 1)), x, y)


def finite_rows(x: tf.Tensor) -> tf.Tensor:
    """Whether each row of `x` is free of NaN and infinity."""
    return tf.reduce_all(tf.math.is_finite(tf.cast(x, tf.float32)), list(range(1, x.shape.rank)))


def in_chunks[Nest](
    function: Callable[[tf.Tensor], Nest], batch: tf.Tensor, size: int = ROWS_AT_ONCE
) -> Nest:
    """Applies `function` to at most `size` rows of `batch` at a time, where their count is known."""
    starts = range(0, batch.shape[0] or 1, size)
    if len(starts) == 1:
        return function(batch)
    return concatenate([function(batch[start : start + size]) for start in starts])


def concatenate[Nest](parts: Sequence[Nest]) -> Nest:
    """Joins `parts`, which are batches of one structure, field by field."""
    return tf.nest.map_structure(lambda *p: None if p[0] is None else tf.concat(p, 0), *parts)
