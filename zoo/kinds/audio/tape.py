"""Recordings laid end to end, from which a training step cuts windows at random."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from zoo.keyed import Keys
from zoo.kinds.audio.front_end import BANDS

# So far below a recording's loudest cell there is only digital silence.
_SILENCE = -30.0


class Tape:
    """Holds log power in 16 bits, so an hour takes 9 MB.

    Args:
        recordings: Mel power [frames, bands] of each, at any gain.
        frames: The length of a window.
        centres: For each recording, the frames that a window may have in its middle. By default, all.
    """

    def __init__(
        self, recordings: Sequence[np.ndarray], frames: int, centres: Sequence[np.ndarray] | None = None
    ) -> None:
        gap = np.full((frames // 2 + 1, BANDS), _SILENCE, np.float16)
        pieces, starts, length = [gap], [], len(gap)
        for number, power in enumerate(recordings):
            own = np.arange(len(power)) if centres is None else centres[number]
            starts.append(length + own - frames // 2)
            pieces += [np.log(power / power.max() + np.exp(_SILENCE)).astype(np.float16), gap]
            length += len(power) + len(gap)
        self.frames = frames
        self._log_power = tf.constant(np.concatenate(pieces))
        self._starts = tf.constant(np.concatenate(starts))

    def starts(self, keys: Keys) -> tf.Tensor:
        """Where a random window starts, for each of the `keys`."""
        # One draw has 23 bits, which would not reach every frame of a long tape.
        coarse, fine = (tf.cast(keys.fold(part).integers(2**20), tf.int64) for part in range(2))
        with tf.device(self._starts.device):
            return tf.gather(self._starts, (coarse * 2**20 + fine) % len(self._starts))

    def cut(self, starts: tf.Tensor) -> tf.Tensor:
        """Power [B, frames, bands] from `starts`, with each window's loudest cell at 1."""
        places = starts[:, None] + tf.range(self.frames, dtype=tf.int64)
        # The windows travel between devices, and the tape stays.
        with tf.device(self._log_power.device):
            values = tf.cast(tf.gather(self._log_power, places), tf.float32)
        return tf.exp(values - tf.reduce_max(values, axis=[1, 2], keepdims=True))

    def windows(self, keys: Keys) -> tf.Tensor:
        """The same for a random window for each of the `keys`."""
        return self.cut(self.starts(keys))
