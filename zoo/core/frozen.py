"""Lets a graph compute, once, whatever depends on the weights alone."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import tensorflow as tf

_FROZEN = ContextVar("frozen", default=False)


@contextmanager
def weights_frozen() -> Iterator[None]:
    """For tracing graphs whose weights will never change."""
    with _FROZEN.set(True):
        yield


def is_frozen() -> bool:
    """Whether such a graph is being traced."""
    return _FROZEN.get()


def once_if_frozen() -> AbstractContextManager:
    """In such a graph, the block runs now and its results become constants."""
    return tf.init_scope() if is_frozen() else nullcontext()
