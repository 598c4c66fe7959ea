"""Under oneDNN, TensorFlow convolves a batch of one row up to 200 times as slowly as a batch of two."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

_PAIRING = ContextVar("pairing", default=True)


@contextmanager
def unpaired() -> Iterator[None]:
    """For tracing graphs that another runtime will run."""
    with _PAIRING.set(False):
        yield


def paired(network: Callable[[Any], tf.Tensor], inputs: tf.Tensor | list[tf.Tensor]) -> tf.Tensor:
    """`network` on its batch of `inputs`. A lone row goes through with a copy of itself."""
    first = tf.nest.flatten(inputs)[0]
    if first.shape[0] not in (1, None) or not _PAIRING.get():
        return network(inputs)
    rows = first.shape[0] or tf.shape(first)[0]
    copies = tf.cast(rows == 1, tf.int32) if tf.is_tensor(rows) else 1
    return network(tf.nest.map_structure(lambda x: tf.concat([x, x[:copies]], 0), inputs))[:rows]
