"""Matrix products that keep float32's precision on every device.

NVIDIA GPUs from Ampere on round the operands of a float32 product to 10 bits (TF32), and then a PBN's
solves fail. TensorFlow has a switch for that, but a saved graph does not carry it. float64 products
are never rounded, so they stand in unless the graph is known to run with the switch off.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import tensorflow as tf


@dataclass
class _State:
    """How many blocks of each sort are open, in any thread. Each replica is traced in one of its own."""

    without_tf32: int = 0
    for_any_device: int = 0
    switch_was_on: bool = True


_STATE, _LOCK = _State(), threading.Lock()


def in_float32() -> bool:
    """Whether `matmul` now leaves float32 as it is. A graph traced one way should not be reused the other."""
    switch_is_on = tf.config.experimental.tensor_float_32_execution_enabled()
    return _STATE.without_tf32 > 0 and not _STATE.for_any_device and not switch_is_on


def matmul(a: tf.Tensor, b: tf.Tensor, transpose_a: bool = False, transpose_b: bool = False) -> tf.Tensor:
    """`tf.matmul`, with a value and gradients that TF32 can't spoil.

    Args:
        a: A matrix, or a batch of them.
        b: The same, of the same dtype.
        transpose_a: Whether to transpose `a` first.
        transpose_b: Whether to transpose `b` first.
    """
    a, b = tf.convert_to_tensor(a), tf.convert_to_tensor(b)
    if a.dtype != tf.float32 or in_float32():
        return tf.matmul(a, b, transpose_a, transpose_b)
    return tf.cast(
        tf.matmul(tf.cast(a, tf.float64), tf.cast(b, tf.float64), transpose_a, transpose_b), a.dtype
    )


@contextmanager
def without_tf32() -> Iterator[None]:
    """Turns TF32 off, and so lets `matmul` work in float32, which is faster.

    Graphs that are traced inside must also run inside. The zoo's own exports are exempt.
    """
    # The blocks of several threads can overlap, so the last one to leave restores the switch.
    with _LOCK:
        if not _STATE.without_tf32:
            _STATE.switch_was_on = tf.config.experimental.tensor_float_32_execution_enabled()
        _STATE.without_tf32 += 1
        tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        with _LOCK:
            _STATE.without_tf32 -= 1
            if not _STATE.without_tf32:
                tf.config.experimental.enable_tensor_float_32_execution(_STATE.switch_was_on)


def for_this_call() -> AbstractContextManager[None]:
    """Keeps float32's speed for a call that runs at once on a CPU, where its gradient is safe too."""
    runs_here = tf.executing_eagerly() and not tf.config.get_visible_devices("GPU")
    return without_tf32() if runs_here else nullcontext()


@contextmanager
def for_any_device() -> Iterator[None]:
    """For tracing graphs that will run in another process, whatever the switch is in this one."""
    with _LOCK:
        _STATE.for_any_device += 1
    try:
        yield
    finally:
        with _LOCK:
            _STATE.for_any_device -= 1
