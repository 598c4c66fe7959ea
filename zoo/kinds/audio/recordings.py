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
    """Regroups sound that comes in pieces into stretches of whole frames, as `front_end.mel_power` has them.

    Args:
        rate: The sampling rate, in hertz.
        multiple: A stretch holds a multiple of this many frames.
    """

    def __init__(self, rate: int, multiple: int = 1) -> None:
        decoding.check_clip_size("The sound", 0, rate)
        self.rate, self._multiple, self._samples = rate, multiple, 0
        self.window, self.hop = _frame_sizes(rate)
        self._waiting = np.zeros((front_end.LEADING_HOPS * self.hop, 1), np.float32)

    @property
    def seconds(self) -> float:
        """How much sound has come."""
        return self._samples / self.rate

    def add(self, samples: np.ndarray) -> tuple[np.ndarray, int]:
        """The stretch [1, channels, samples] that `samples` [samples, channels] complete, and its frames."""
        had, has = self._waiting.shape[1], samples.shape[1]
        if had != has:
            if self._samples:
                raise InputError(f"The sound had {had} channel(s), and now has {has}.")
            self._waiting = self._waiting.repeat(has, axis=1)
        self._samples += len(samples)
        return self._stretch(np.concatenate([self._waiting, samples]))

    def finish(self, more_frames: int = 0) -> tuple[np.ndarray, int]:
        """The last stretch, which reaches into the silence after the sound, and `more_frames` further."""
        return self._stretch(np.pad(self._waiting, [(0, self.window + more_frames * self.hop), (0, 0)]))

    def _stretch(self, samples: np.ndarray) -> tuple[np.ndarray, int]:
        frames = max(len(samples) - self.window + self.hop, 0) // (self.hop * self._multiple) * self._multiple
        self._waiting = samples[frames * self.hop :]
        return samples[: (frames - 1) * self.hop + self.window].T[None], frames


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
        stretch, frames = framer.add(values)
        if frames:
            yield _traced()(stretch, framer.window, framer.hop).numpy()[0]
    assert framer is not None
    yield _traced()(framer.finish()[0], framer.window, framer.hop).numpy()[0]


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
def _frame_sizes(rate: int) -> tuple[int, ...]:
    return tuple(map(int, front_end.frame_sizes(rate)))


@functools.cache
def _traced() -> Callable[..., tf.Tensor]:
    size = tf.TensorSpec([], tf.int32)
    with products.for_any_device(), tf.device("CPU"):
        function = tf.function(front_end.whole_frames_power, autograph=False)
        return function.get_concrete_function(tf.TensorSpec([1, None, None]), size, size)
