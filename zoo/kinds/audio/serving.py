"""From a request's sound to log-mel features, with operations that a server has."""

import keras
import numpy as np
import tensorflow as tf

from zoo.core.rows import finite_rows, where_rows
from zoo.kinds.file_bytes import holds, integer, length, part

LOWEST_RATE, HIGHEST_RATE = 8_000, 192_000
_PCM, _EXTENSIBLE = 1, 0xFFFE
_MOST_CHUNKS = 64
_SEND_WAV = (
    f"from_wav takes 16-bit PCM WAV at {LOWEST_RATE} to {HIGHEST_RATE} Hz. Convert the file "
    "(ffmpeg -i IN -ar 16000 -c:a pcm_s16le OUT.wav), or send 16 kHz samples to from_waveform."
)


def waveform_features(waveform: tf.Tensor, preprocessor: keras.Layer) -> tf.Tensor:
    """NaN goes around the front end, whose search for the word could fail the whole batch."""
    finite = finite_rows(waveform)
    return where_rows(finite, preprocessor(where_rows(finite, waveform, 0)), np.nan)


def wav_features(wav_bytes: tf.Tensor, preprocessor: keras.Layer) -> tf.Tensor:
    def one(data: tf.Tensor) -> tf.Tensor:
        samples, rate = _decode_wav(data)
        return preprocessor(samples[None], rate)[0]

    return tf.map_fn(one, wav_bytes, fn_output_signature=tf.TensorSpec(preprocessor.example_shape))


def _decode_wav(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """float32 [samples, channels] and the rate.

    `tf.audio.decode_wav` trips over chunks of odd size, a LIST chunk in front, the extensible
    header, and the unknown length in a file that was written to a pipe.
    """
    (header, _), (sound, has_sound) = _chunk(data, b"fmt "), _chunk(data, b"data")
    tag, channels, rate, bits = (integer(header, *field) for field in ((0, 2), (2, 2), (4, 4), (14, 2)))
    encoding = tf.where(tag == _EXTENSIBLE, integer(header, 24, 2), tag)
    is_wav = holds(data, 0, b"RIFF") & holds(data, 8, b"WAVE") & has_sound & (channels > 0)
    usable = is_wav & (encoding == _PCM) & (bits == 16) & (rate >= LOWEST_RATE) & (rate <= HIGHEST_RATE)
    with tf.control_dependencies([tf.Assert(usable, [_SEND_WAV])]):
        channels, rate = tf.identity(channels), tf.identity(rate)
    frames = length(sound) // (2 * channels)
    samples = tf.io.decode_raw(part(sound, 0, frames * 2 * channels), tf.int16)
    return tf.cast(tf.reshape(samples, [frames, channels]), tf.float32) / 2**15, tf.cast(rate, tf.int32)


def _chunk(data: tf.Tensor, name: bytes) -> tuple[tf.Tensor, tf.Tensor]:
    """The content of a RIFF file's first chunk of that name, and whether it has one."""

    def skip(at: tf.Tensor) -> list[tf.Tensor]:
        size = integer(data, at + 4, 4)
        return [at + 8 + size + size % 2]

    (at,) = tf.while_loop(
        lambda at: (at < length(data)) & ~holds(data, at, name),
        skip,
        [tf.constant(12, tf.int64)],
        maximum_iterations=_MOST_CHUNKS,
    )
    found = holds(data, at, name)
    return tf.where(found, part(data, at + 8, integer(data, at + 4, 4)), b""), found
