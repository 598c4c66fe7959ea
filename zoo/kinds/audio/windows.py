"""The stretch of a recording that a spotter judges at one moment, and where a word lies in it."""

from dataclasses import dataclass
from typing import Self

import tensorflow as tf

from zoo.kinds.audio import front_end
from zoo.kinds.audio.log_mel import LogMel
from zoo.kinds.base import Preprocessor

# A word has died away at this share of its loudest frame's power, which is 25 dB down.
_FAINT = 3e-3
# Steady noise stays below this multiple of its own quietest frame.
_ABOVE_NOISE = 4.0
# The closure before a p, t or k is shorter than this many frames, and a pause is not.
_PAUSE = 7


@dataclass(frozen=True)
class Window:
    """A model's input, as a part of a recording that is still going on.

    Args:
        frames: How many frames the model takes. It expects a word at their centre.
        pause_frames: How many of them are for the pauses around the word.
        unheard: How many at the end are not waited for, since a short word's event would come late.
    """

    frames: int
    pause_frames: int
    unheard: int

    @classmethod
    def of(cls, preprocessor: Preprocessor) -> Self | None:
        """The window of a model with this `preprocessor`, if its data is sound."""
        return (
            cls(preprocessor.frames, preprocessor.pause_frames, preprocessor.unheard)
            if isinstance(preprocessor, LogMel)
            else None
        )

    @property
    def heard(self) -> int:
        """How many frames are waited for."""
        return self.frames - self.unheard

    def examples(self, power: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
        """The model's inputs for the windows at `starts` in `power` [frames, bands]."""
        with tf.init_scope():
            places = front_end.unheard_end(tf.range(self.frames)[None, :, None], self.unheard).numpy()[..., 0]
        return front_end.relative_log(tf.gather(power, starts[:, None] + places))

    def word_edges(self, loudness: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Follows the sound at each window's centre outwards, as far as a pause on either side.

        Args:
            loudness: The power in each frame from the window's first on, [B, at least `heard`].

        Returns:
            The word's first frame, its last, and whether there is any sound at the centre.
        """
        length, centre, reach = loudness.shape[1], self.frames // 2, (self.frames - self.pause_frames) // 2
        middle = loudness[:, centre - reach // 3 : centre + reach // 3 + 1]
        loudest = tf.reduce_max(middle, axis=1, keepdims=True)
        at = tf.argmax(middle, axis=1, output_type=tf.int32)[:, None] + (centre - reach // 3)
        noise = _ABOVE_NOISE * tf.reduce_min(loudness, axis=1, keepdims=True)
        sounding = loudness > tf.clip_by_value(noise, _FAINT * loudest, loudest / 4)
        # pause[i] tells whether the frames just before frame i are all quiet.
        so_far = tf.cumsum(tf.pad(tf.cast(sounding, tf.int32), [[0, 0], [_PAUSE + 1, _PAUSE]]), axis=1)
        pause, places = so_far[:, _PAUSE:] == so_far[:, :-_PAUSE], tf.range(length + _PAUSE + 1)
        first = tf.reduce_max(tf.where(pause & (places <= at), places, 0), axis=1)
        last = tf.reduce_min(tf.where(pause & (places > at), places, length + _PAUSE), axis=1) - _PAUSE - 1
        return tf.maximum(first, centre - reach), tf.minimum(last, centre + reach), loudest[:, 0] > 0
