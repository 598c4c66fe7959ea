"""From the bytes of a request to a model's input, with operations that a server has."""

import tensorflow as tf

from zoo.data.log_mel import LogMel
from zoo.data.pixels import Pixels

LOWEST_RATE, HIGHEST_RATE = 8_000, 192_000
_PCM, _EXTENSIBLE = 1, 0xFFFE
_PALETTE = 3
_MOST_CHUNKS = 64
_SEND_WAV = (
    f"from_wav takes 16-bit PCM WAV at {LOWEST_RATE} to {HIGHEST_RATE} Hz. Convert the file "
    "(ffmpeg -i IN -ar 16000 -c:a pcm_s16le OUT.wav), or send 16 kHz samples to from_waveform."
)
_SEND_IMAGE = "from_image takes PNG or JPEG. Convert the file, or send pixels to serving_default."


def wav_features(wav_bytes: tf.Tensor, preprocessor: LogMel) -> tf.Tensor:
    def one(data: tf.Tensor) -> tf.Tensor:
        samples, rate = _decode_wav(data)
        return preprocessor(samples[None], rate)[0]

    return tf.map_fn(one, wav_bytes, fn_output_signature=tf.TensorSpec(preprocessor.example_shape))


def image_pixels(image_bytes: tf.Tensor, preprocessor: Pixels) -> tf.Tensor:
    def one(data: tf.Tensor) -> tf.Tensor:
        return preprocessor(_decode_image(data)[None])[0]

    result = tf.TensorSpec(preprocessor.example_shape, tf.uint8)
    return tf.map_fn(one, image_bytes, fn_output_signature=result)


def _decode_image(data: tf.Tensor) -> tf.Tensor:
    """The pixels that Pillow gives `zoo predict`. For JPEG that takes the accurate method."""
    is_png = _holds(data, 0, b"\x89PNG")
    with tf.control_dependencies([tf.Assert(is_png | _holds(data, 0, b"\xff\xd8\xff"), [_SEND_IMAGE])]):
        data = tf.identity(data)
    # A PNG's transparent colour counts only if alpha is asked for, which garbles palettes and bitmaps.
    direct_colour = is_png & (_integer(data, 24, 1) >= 8) & (_integer(data, 25, 1) != _PALETTE)
    return tf.cond(
        direct_colour,
        lambda: tf.io.decode_png(data, channels=4),
        # Despite its name, this reads the other PNGs too.
        lambda: tf.io.decode_jpeg(data, dct_method="INTEGER_ACCURATE"),
    )


def _decode_wav(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """float32 [samples, channels] and the rate.

    `tf.audio.decode_wav` trips over chunks of odd size, a LIST chunk in front, the extensible
    header, and the unknown length in a file that was written to a pipe.
    """
    (header, _), (sound, has_sound) = _chunk(data, b"fmt "), _chunk(data, b"data")
    tag, channels, rate, bits = (_integer(header, *field) for field in ((0, 2), (2, 2), (4, 4), (14, 2)))
    encoding = tf.where(tag == _EXTENSIBLE, _integer(header, 24, 2), tag)
    is_wav = _holds(data, 0, b"RIFF") & _holds(data, 8, b"WAVE") & has_sound & (channels > 0)
    usable = is_wav & (encoding == _PCM) & (bits == 16) & (rate >= LOWEST_RATE) & (rate <= HIGHEST_RATE)
    with tf.control_dependencies([tf.Assert(usable, [_SEND_WAV])]):
        channels, rate = tf.identity(channels), tf.identity(rate)
    frames = _length(sound) // (2 * channels)
    samples = tf.io.decode_raw(_part(sound, 0, frames * 2 * channels), tf.int16)
    return tf.cast(tf.reshape(samples, [frames, channels]), tf.float32) / 2**15, tf.cast(rate, tf.int32)


def _chunk(data: tf.Tensor, name: bytes) -> tuple[tf.Tensor, tf.Tensor]:
    """The content of a RIFF file's first chunk of that name, and whether it has one."""

    def skip(at: tf.Tensor) -> list[tf.Tensor]:
        size = _integer(data, at + 4, 4)
        return [at + 8 + size + size % 2]

    (at,) = tf.while_loop(
        lambda at: (at < _length(data)) & ~_holds(data, at, name),
        skip,
        [tf.constant(12, tf.int64)],
        maximum_iterations=_MOST_CHUNKS,
    )
    found = _holds(data, at, name)
    return tf.where(found, _part(data, at + 8, _integer(data, at + 4, 4)), b""), found


def _integer(data: tf.Tensor, at: tf.Tensor | int, size: int) -> tf.Tensor:
    """Unsigned and little-endian. Bytes past the end count as zeros."""
    padded = tf.strings.join([_part(data, at, size), bytes(8)])
    return tf.reshape(tf.io.decode_raw(tf.strings.substr(padded, 0, 8), tf.int64), [])


def _holds(data: tf.Tensor, at: tf.Tensor | int, mark: bytes) -> tf.Tensor:
    return _part(data, at, len(mark)) == mark


def _part(data: tf.Tensor, at: tf.Tensor | int, size: tf.Tensor | int) -> tf.Tensor:
    return tf.strings.substr(data, tf.minimum(_length(data), at), tf.cast(size, tf.int64))


def _length(data: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(data), tf.int64)
