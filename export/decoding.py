"""From the bytes of a request to a model's input, with operations that a server has."""

from collections.abc import Callable

import tensorflow as tf

from zoo.data.log_mel import LogMel
from zoo.data.pixels import Pixels

LOWEST_RATE, HIGHEST_RATE = 8_000, 192_000
# RIFF, a size, WAVE, and the format chunk: its size, the tag 1 for PCM, 12 bytes, and 16 bits.
_PLAIN_WAV = {0: b"RIFF", 8: b"WAVEfmt ", 20: b"\x01\x00", 34: b"\x10\x00"}
_WHAT_TO_SEND = (
    f"from_wav takes plain 16-bit PCM WAV at {LOWEST_RATE} to {HIGHEST_RATE} Hz. Convert the file "
    "(ffmpeg -i IN -ar 16000 -c:a pcm_s16le OUT.wav), or send 16 kHz samples to from_waveform."
)


def wav_features(wav_bytes: tf.Tensor, preprocessor: LogMel) -> tf.Tensor:
    def one(data: tf.Tensor) -> tf.Tensor:
        header = tf.strings.join([tf.strings.substr(data, 0, 36), " " * 36])
        plain = [tf.strings.substr(header, at, len(mark)) == mark for at, mark in _PLAIN_WAV.items()]
        rate = tf.io.decode_raw(tf.strings.substr(header, 24, 4), tf.int32)[0]
        usable = tf.reduce_all([*plain, rate >= LOWEST_RATE, rate <= HIGHEST_RATE])
        with tf.control_dependencies([tf.debugging.Assert(usable, [_WHAT_TO_SEND])]):
            samples, rate = tf.audio.decode_wav(data)
        return preprocessor(samples[None], rate)[0]

    return _each(one, wav_bytes, tf.TensorSpec(preprocessor.example_shape))


def image_pixels(image_bytes: tf.Tensor, preprocessor: Pixels) -> tf.Tensor:
    def one(data: tf.Tensor) -> tf.Tensor:
        # Despite its name this reads PNG too. The accurate method gives the pixels that Pillow does.
        return preprocessor(tf.io.decode_jpeg(data, dct_method="INTEGER_ACCURATE")[None])[0]

    return _each(one, image_bytes, tf.TensorSpec(preprocessor.example_shape, tf.uint8))


def _each(function: Callable, rows: tf.Tensor, result: tf.TensorSpec) -> tf.Tensor:
    return tf.map_fn(function, rows, fn_output_signature=result)
