"""Recordings of any length as frames of mel power, a block at a time."""

import functools
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from zoo.core import products
from zoo.kinds.audio import decoding, front_end


def power_blocks(path: str) -> Iterator[np.ndarray]:
    """The frames that `front_end.mel_power` gives for a whole file, in constant memory.

    Args:
        path: A sound file of any length, rate and channel count.

    Yields:
        float32 [frames, bands], at the file's own gain.

    Raises:
        InputError: If the file is unreadable or holds no sound.
    """
    waiting = None
    for values, rate in decoding.audio_blocks(path):
        window, hop = map(int, front_end.frame_sizes(rate))
        if waiting is None:
            waiting = np.zeros((front_end.LEADING_HOPS * hop, values.shape[1]), np.float32)
        waiting = np.concatenate([waiting, values])
        if len(waiting) >= window + _FRAMES_AT_ONCE * hop:
            power = _traced()(waiting.T[None], window, hop)[0].numpy()
            waiting = waiting[len(power) * hop :]
            yield power
    assert waiting is not None
    yield _traced()(np.pad(waiting, [(0, window), (0, 0)]).T[None], window, hop)[0].numpy()


def read_power(path: str) -> np.ndarray:
    """All the `power_blocks` of the file at `path`, as one array. An hour takes 18 MB."""
    return np.concatenate(list(power_blocks(path)))


_FRAMES_AT_ONCE = 64


@functools.cache
def _traced() -> Callable[..., tf.Tensor]:
    size = tf.TensorSpec([], tf.int32)
    with products.for_any_device(), tf.device("CPU"):
        function = tf.function(front_end.whole_frames_power, autograph=False)
        return function.get_concrete_function(tf.TensorSpec([1, None, None]), size, size)
