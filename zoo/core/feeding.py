"""Brings every form of data that Keras takes through one conversion, so that all mean the same."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

Stream = tf.data.Dataset | keras.utils.PyDataset | Iterator
# How much of a stream is read for what is fitted before and after training.
_STREAMED_EXAMPLES = 10_000


class Batch(NamedTuple):
    """Inputs, labels and sample weights. Before conversion, each is whatever the user passed."""

    x: Any
    y: Any = None
    weights: Any = None

    @classmethod
    def of(cls, data: Any) -> Batch:
        """From `data` as Keras packs it: x, (x, y) or (x, y, weights)."""
        return cls(*keras.utils.unpack_x_y_sample_weight(data))

    def packed(self) -> tuple[np.ndarray, ...]:
        """The parts that are present."""
        return tuple(part for part in self if part is not None)

    def rows(self, chosen: slice | np.ndarray) -> Batch:
        """Only the `chosen` rows."""
        return Batch(*(None if part is None else part[chosen] for part in self))


Convert = Callable[[Batch], Batch]


def converted(data: Batch, convert: Convert) -> Batch:
    """`data` after `convert`. If its x is a stream, each batch is converted as it passes."""

    def one(batch: Any) -> tuple[np.ndarray, ...]:
        return convert(Batch.of(batch)).packed()

    if isinstance(data.x, tf.data.Dataset):
        return data._replace(x=_converted_dataset(data.x, one))
    if isinstance(data.x, keras.utils.PyDataset):
        return data._replace(x=_ConvertedPyDataset(data.x, one))
    return (
        data._replace(x=(one(batch) for batch in data.x)) if isinstance(data.x, Iterator) else convert(data)
    )


def peek(data: Batch) -> tuple[list[Batch], Batch]:
    """Batches that stand for `data`, and `data` itself with nothing used up."""
    stream = data.x
    if isinstance(stream, tf.data.Dataset):
        return _enough(stream.as_numpy_iterator()), data
    if isinstance(stream, keras.utils.PyDataset):
        order = np.random.RandomState(0).permutation(stream.num_batches) if stream.num_batches else None
        return _enough(stream[int(index)] for index in (itertools.count() if order is None else order)), data
    if isinstance(stream, Iterator):
        ahead, again = itertools.tee(stream)
        return _enough(ahead), data._replace(x=again)
    return [data], data


def joined(batches: list[Batch], convert: Convert) -> Batch:
    """All of `batches` in one, after `convert`."""
    each = [convert(batch) for batch in batches]
    if len(each) == 1:
        return each[0]
    return Batch(*(None if part[0] is None else np.concatenate(part) for part in zip(*each, strict=True)))


def _enough(stream: Iterator) -> list[Batch]:
    batches, rows = [], 0
    for batch in map(Batch.of, stream):
        batches.append(batch)
        if (rows := rows + len(batch.x)) >= _STREAMED_EXAMPLES:
            break
    return batches


def _converted_dataset(dataset: tf.data.Dataset, one: Callable) -> tf.data.Dataset:
    first = one(next(dataset.as_numpy_iterator()))

    def in_graph(*parts: tf.Tensor) -> tuple[tf.Tensor, ...]:
        results = tf.numpy_function(lambda *arrays: one(arrays), parts, [part.dtype for part in first])
        pairs = zip(tf.nest.flatten(results), first, strict=True)
        return tuple(tf.ensure_shape(result, [None, *like.shape[1:]]) for result, like in pairs)

    return dataset.map(in_graph).prefetch(2)


class _ConvertedPyDataset(keras.utils.PyDataset):
    def __init__(self, inner: keras.utils.PyDataset, one: Callable) -> None:
        super().__init__(inner.workers, inner.use_multiprocessing, inner.max_queue_size)
        self.inner, self.one = inner, one
        self.on_epoch_begin, self.on_epoch_end = inner.on_epoch_begin, inner.on_epoch_end

    @property
    def num_batches(self) -> int | None:
        return self.inner.num_batches

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        return self.one(self.inner[index])
