"""Matrix products that keep float32's precision on every device.

NVIDIA GPUs from Ampere on round the operands of a float32 product to 10 bits (TF32), and then a PBN's
solves fail. TensorFlow has a switch for that, but a saved graph does not carry it. float64 products
are never rounded, so they stand in unless the graph is known to run with the switch off.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import tensorflow as tf


@dataclass
class _State:
    """Shared by all threads, as TensorFlow's switch is. Each replica is traced in a thread of its own."""

    graphs_stay_here: bool = False


_STATE = _State()


def matmul(a: tf.Tensor, b: tf.Tensor, transpose_a: bool = False, transpose_b: bool = False) -> tf.Tensor:
    """`tf.matmul`, with a value and gradients that TF32 can't spoil.

    Args:
        a: A matrix, or a batch of them.
        b: The same, of the same dtype.
        transpose_a: Whether to transpose `a` first.
        transpose_b: Whether to transpose `b` first.
    """
    a, b = tf.convert_to_tensor(a), tf.convert_to_tensor(b)
    safe = _STATE.graphs_stay_here and not tf.config.experimental.tensor_float_32_execution_enabled()
    if safe or a.dtype != tf.float32:
        return tf.matmul(a, b, transpose_a, transpose_b)
    return tf.cast(
        tf.matmul(tf.cast(a, tf.float64), tf.cast(b, tf.float64), transpose_a, transpose_b), a.dtype
    )


@contextmanager
def without_tf32() -> Iterator[None]:
    """Turns TF32 off, and so lets `matmul` work in float32, which is faster.

    Graphs that are traced inside must also run inside. The zoo's own exports are exempt.
    """
    was_on = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        with _graphs_staying_here(True):
            yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_on)


@contextmanager
def for_any_device() -> Iterator[None]:
    """For tracing graphs that will run in another process, whatever the switch is in this one."""
    with _graphs_staying_here(False):
        yield


@contextmanager
def _graphs_staying_here(value: bool) -> Iterator[None]:
    before, _STATE.graphs_stay_here = _STATE.graphs_stay_here, value
    try:
        yield
    finally:
        _STATE.graphs_stay_here = before
