"""The front end for a small device, whose FFT takes only powers of two."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from zoo.core.rows import finite_rows, where_rows
from zoo.keyed import Keys
from zoo.kinds.audio import front_end
from zoo.kinds.audio.front_end import HOP_SECONDS, LEADING_HOPS, NATIVE_RATE, WINDOW_SECONDS
from zoo.kinds.base import Signature

WINDOW, HOP = round(WINDOW_SECONDS * NATIVE_RATE), round(HOP_SECONDS * NATIVE_RATE)
_ROWS, _COLUMNS = 32, WINDOW // 32


def from_waveform(stretch: Callable[[tf.Tensor], tf.Tensor], frames: int, keys: Keys) -> Signature:
    """What takes one clip to an example. The clip lasts a second, or as long as the model hears.

    Args:
        stretch: Picks the frames that the model hears from a clip's mel power.
        frames: How many frames the model hears.
        keys: One for each clip that the export is checked on.
    """

    def example(waveform: tf.Tensor) -> tf.Tensor:
        finite = finite_rows(waveform)
        clip = where_rows(finite, waveform, 0)[0]
        clip /= tf.maximum(tf.reduce_max(tf.abs(clip)), 1e-30)
        power = frames_power(tf.pad(clip, [[LEADING_HOPS * HOP, WINDOW]]))
        return where_rows(finite, front_end.relative_log(stretch(power[None])), np.nan)

    return Signature(example, "waveform", sounds(keys, max((frames - 1) * HOP + WINDOW, NATIVE_RATE)))


def sounds(keys: Keys, samples: int) -> tf.Tensor:
    """For each of `keys`, a rising tone and some noise, which swell and fade within so many `samples`."""
    time = np.arange(samples) / NATIVE_RATE
    tone = tf.sin(2 * np.pi * keys.fold("pitch").uniform([1], 100, 2000) * (time + time**2 / 8))
    return (tone / 2 + keys.uniform([samples], -0.05, 0.05)) * np.hanning(samples) ** 4


def frames_power(waveform: tf.Tensor) -> tf.Tensor:
    """Mel power [T, bands] of the whole frames in `waveform` [samples] at 16 kHz, by three products.

    This is one step of Cooley and Tukey's FFT. With a frame as a grid of 32 rows, bin r + 32c is a DFT
    down each column at r, and then a sum across the columns. That takes a ninth of a plain DFT's numbers.
    """
    down, across, mel = _factors()
    frames = tf.signal.frame(waveform, WINDOW, HOP) * tf.signal.hann_window(WINDOW)
    columns = tf.reshape(tf.transpose(tf.reshape(frames, [-1, _ROWS, _COLUMNS]), [0, 2, 1]), [-1, _ROWS])
    partial = tf.transpose(tf.reshape(columns @ down, [-1, 2 * _COLUMNS, len(across)]), [2, 0, 1])
    squares = tf.square(tf.transpose(partial @ across, [1, 0, 2]))
    return tf.reshape(squares, [-1, len(mel)]) @ mel


def _factors() -> list[np.ndarray]:
    """The three matrices, with each complex number as a pair of reals."""
    # The spectrum of real sound is symmetric, so the other values of r only repeat these bins.
    r, c = np.arange(_ROWS // 2 + 1), np.arange(_COLUMNS)
    bins = r[:, None] + _ROWS * c
    down = np.exp(-2j * np.pi * np.outer(np.arange(_ROWS), r) / _ROWS)
    turn = np.exp(-2j * np.pi * c[:, None] * bins[:, None, :] / WINDOW)
    across = np.stack([turn, 1j * turn], axis=2).reshape(len(r), 2 * _COLUMNS, _COLUMNS)
    folded = np.tile(np.minimum(bins, WINDOW - bins), 2).ravel()
    with tf.init_scope():
        mel = front_end.mel_matrix().numpy()[folded] * (2 / np.bincount(folded)[folded, None])
    pairs = [np.concatenate([each.real, each.imag], axis=-1) for each in (down, across)]
    return [each.astype(np.float32) for each in (*pairs, mel)]
