"""Recordings of any length as frames of mel power, a block at a time."""

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core import products
from zoo.core.errors import InputError
from zoo.kinds.audio import decoding, front_end
from zoo.kinds.audio.decoding import Block
from zoo.kinds.audio.serving import MAX_CHANNELS

# About as many values as make a call's overhead negligible, and its memory still small.
VALUES_AT_ONCE = 1 << 17


class Framer:
    """Gives the frames of `front_end.mel_power` for sound that comes in pieces.

    Args:
        rate: The sampling rate, in hertz.
    """

    def __init__(self, rate: int) -> None:
        decoding.check_clip_size("The sound", 0, rate)
        self._rate, self._sizes = rate, front_end.frame_sizes(rate)
        self._window, self._hop = map(int, self._sizes)
        self._waiting, self._samples = np.zeros((front_end.LEADING_HOPS * self._hop, 1), np.float32), 0

    @property
    def seconds(self) -> float:
        """How much sound has come."""
        return self._samples / self._rate

    @property
    def hop_seconds(self) -> float:
        """The time between frames, which is a whole number of samples."""
        return self._hop / self._rate

    def add(self, samples: np.ndarray) -> np.ndarray:
        """The frames [frames, bands] that the float32 `samples` [samples, channels] complete."""
        if not self._samples:
            self._waiting = np.zeros((len(self._waiting), samples.shape[1]), np.float32)
        elif samples.shape[1] != self._waiting.shape[1]:
            raise InputError(
                f"The sound had {self._waiting.shape[1]} channel(s), and now has {samples.shape[1]}."
            )
        self._samples += len(samples)
        return self._frames(np.concatenate([self._waiting, samples]))

    def finish(self) -> np.ndarray:
        """The last frames, which reach into the silence after the sound."""
        return self._frames(np.pad(self._waiting, [(0, self._window), (0, 0)]))

    def _frames(self, samples: np.ndarray) -> np.ndarray:
        power = np.zeros((0, front_end.BANDS), np.float32)
        if len(samples) >= self._window:
            power = _traced()(tf.constant(samples.T[None]), *self._sizes).numpy()[0]
        self._waiting = samples[len(power) * self._hop :]
        return power


def power_blocks(path: str) -> Iterator[np.ndarray]:
    """The frames that `front_end.mel_power` gives for a whole file, in constant memory.

    Args:
        path: A sound file of any length, rate and channel count.

    Yields:
        float32 [frames, bands], at the file's own gain.

    Raises:
        InputError: If the file is unreadable or holds no sound.
    """
    framer = None
    for values, rate in sound_blocks(path):
        framer = framer or Framer(rate)
        yield framer.add(values)
    assert framer is not None
    yield framer.finish()


def read_power(path: str) -> np.ndarray:
    """All the `power_blocks` of the file at `path`, as one array. An hour takes 18 MB."""
    return np.concatenate(list(power_blocks(path)))


def sound_blocks(path: str) -> Iterator[Block]:
    """The `decoding.audio_blocks` of the file at `path`, with FFmpeg's tiny ones joined."""
    waiting, size = [], 0
    for values, rate in decoding.audio_blocks(path):
        waiting.append(values)
        if (size := size + values.size) >= VALUES_AT_ONCE:
            yield np.concatenate(waiting), rate
            waiting, size = [], 0
    if waiting:
        yield np.concatenate(waiting), rate


def as_blocks(sound: ArrayLike) -> Iterable[np.ndarray]:
    """The caller's `sound`, [samples] or [samples, channels], as float32 [samples, channels] in pieces."""
    samples = np.asarray(sound)
    samples = samples[:, None] if samples.ndim == 1 else samples
    if samples.dtype.kind not in "fiu" or samples.ndim != 2 or not 0 < samples.shape[1] <= MAX_CHANNELS:
        raise InputError(
            f"Sound must be numbers of shape [samples] or [samples, channels], not {samples.dtype} "
            f"of shape {list(np.shape(sound))}."
        )
    if not np.isfinite(samples).all():
        raise InputError("The sound holds NaN or infinite samples.")
    rows = VALUES_AT_ONCE // samples.shape[1]
    return (decoding.full_scale(samples[start : start + rows]) for start in range(0, len(samples), rows))


@functools.cache
def _traced() -> Callable[..., tf.Tensor]:
    size = tf.TensorSpec([], tf.int32)
    with products.for_any_device(), tf.device("CPU"):
        function = tf.function(front_end.whole_frames_power, autograph=False)
        return function.get_concrete_function(tf.TensorSpec([1, None, None]), size, size)
