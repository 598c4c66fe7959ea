"""The paper's front end: 20 log-mel bands from 48 ms Hann windows, 16 ms apart."""

import numpy as np
import tensorflow as tf

from zoo.core.products import matmul

WINDOW_SECONDS = 0.048
HOP_SECONDS = 0.016
BANDS = 20
PAPER_FRAMES = 45
# The first frame starts this many hops before the sound.
LEADING_HOPS = 2
NATIVE_RATE = 16_000
LOWEST_HERTZ = 60.0
# Power below this share of the loudest cell is mostly the room, the codec or the bit depth.
FLOOR = 1e-5
# A window of fixed duration has bins 1/48 ms apart at every rate, so one mel matrix serves all.
_BINS = round(WINDOW_SECONDS * NATIVE_RATE) // 2 + 1


def frames_for(seconds: float) -> int:
    """How many frames span that many `seconds`."""
    return round(seconds / HOP_SECONDS)


def mel_power(waveform: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
    """Power per frame and band, [B, T, 20], of `waveform` [B, samples, channels] at `rate` hertz.

    The sound is taken to have silence on both sides, so trailing zeros change nothing.
    """
    window, hop = frame_sizes(rate)
    channels = tf.pad(tf.transpose(waveform, [0, 2, 1]), [[0, 0], [0, 0], [LEADING_HOPS * hop, window]])
    return whole_frames_power(channels, window, hop)


def frame_sizes(rate: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """How many samples a frame holds at `rate` hertz, and how many lie between two frames' starts."""
    rate = tf.cast(rate, tf.float32)
    return tf.cast(tf.round(WINDOW_SECONDS * rate), tf.int32), tf.cast(tf.round(HOP_SECONDS * rate), tf.int32)


def whole_frames_power(channels: tf.Tensor, window: tf.Tensor, hop: tf.Tensor) -> tf.Tensor:
    """`mel_power` of the frames of `window` samples, `hop` apart, in `channels` [B, channels, samples]."""
    frames = tf.signal.frame(channels, window, hop) * tf.signal.hann_window(window)
    spectrum = tf.signal.rfft(frames, [window])[..., :_BINS]
    # Powers are averaged, not samples: channels in opposite phase would cancel.
    power = tf.reduce_mean(tf.math.real(spectrum) ** 2 + tf.math.imag(spectrum) ** 2, axis=1)
    return matmul(power, mel_matrix()[: tf.shape(power)[-1]])


def mel_matrix() -> tf.Tensor:
    """The share of each bin's power that goes to each band, [385, 20]."""
    return tf.signal.linear_to_mel_weight_matrix(BANDS, _BINS, NATIVE_RATE, LOWEST_HERTZ, NATIVE_RATE / 2)


def relative_log(power: tf.Tensor) -> tf.Tensor:
    """log(`power` / loudest power + FLOOR), so values lie between log(FLOOR) and about 0."""
    loudest = tf.reduce_max(power, axis=[1, 2], keepdims=True)
    return tf.math.log(power / tf.maximum(loudest, 1e-30) + FLOOR)


def loudest_stretch(power: tf.Tensor, frames: int) -> tf.Tensor:
    """The `frames` frames of `power` around its `loudest_frame`."""
    padded = tf.pad(power, [[0, 0], [frames // 2, frames // 2], [0, 0]])
    return tf.gather(padded, loudest_frame(power, frames)[:, None] + tf.range(frames), batch_dims=1)


def loudest_frame(power: tf.Tensor, frames: int) -> tf.Tensor:
    """The middle of the `frames` frames of `power` that are loudest under a Hann taper: that of the word."""
    padded = tf.pad(power, [[0, 0], [frames // 2, frames // 2], [0, 0]])
    loudness = tf.pad(tf.reduce_sum(tf.sqrt(padded), axis=-1), [[0, 0], [2, 2]])
    # A click, however loud, touches fewer than five frames.
    loudness = tf.reduce_min(tf.signal.frame(loudness, 5, 1), axis=-1)
    taper = tf.signal.hann_window(frames, periodic=False)
    tapered = tf.reduce_sum(tf.signal.frame(loudness, frames, 1) * taper, axis=-1)
    return tf.argmax(tapered, axis=1, output_type=tf.int32)


def unheard_end(x: tf.Tensor, frames: int) -> tf.Tensor:
    """The windows `x` as a spotter has them, which does not wait for their last `frames` but mirrors."""
    return tf.pad(x[:, : x.shape[1] - frames], [[0, 0], [0, frames], [0, 0]], "SYMMETRIC")


def overflows(samples: np.ndarray, rate: int, frames: int) -> bool:
    """Whether a fifth of the speech in `samples`, at `rate`, lies outside any stretch of `frames` hops."""
    hop = round(HOP_SECONDS * rate)
    hops = len(samples) // hop
    if hops <= frames:
        return False
    power = samples[: hops * hop].reshape(hops, -1).var(axis=1, dtype=np.float64)
    noise = np.sort(power)[hops // 10]
    speech = power > max(power.max() / 100, 10 * noise)
    return bool(np.convolve(speech, np.ones(frames), "valid").max() < 0.8 * speech.sum())
