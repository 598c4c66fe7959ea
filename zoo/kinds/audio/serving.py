"""From the sound in a request to log-mel examples, with a row of NaN where a row has no answer."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from zoo.core.rows import finite_rows, where_rows
from zoo.kinds.audio.decoding import MAX_RATE, MAX_SECONDS, MIN_RATE, TAGS
from zoo.kinds.audio.front_end import NATIVE_RATE
from zoo.kinds.base import Preprocessor
from zoo.kinds.file_bytes import File, each_file, example_if
from zoo.kinds.files import VALUES_PER_BATCH

# Over all channels. Two minutes of stereo at 48 kHz fit.
MAX_SAMPLES = 12_000_000
MAX_CHANNELS = 64
_PCM, _FLOAT, _A_LAW, _MU_LAW, _EXTENSIBLE = 1, 3, 6, 7, 0xFFFE
# A program that writes to a pipe can't know the length, and puts 0 or a number above this one.
_UNKNOWN_LENGTH = 0x7FFF0000
# Recorded sound does not stay on one value for this many samples, unless it is silence.
_LONGEST_PLATEAU = 64


def wav_features(files: tf.Tensor, preprocessor: Preprocessor) -> tf.Tensor:
    """The examples that `zoo predict` makes of WAV files.

    Args:
        files: string [B].
        preprocessor: The model's own.

    Returns:
        float32 [B, frames, bands]. A file that is empty, foreign, cut off or past a limit gives NaN.
    """
    return each_file(lambda file: _wav_example(file, preprocessor), files, preprocessor.example_shape)


def waveform_features(waveforms: tf.Tensor, preprocessor: Preprocessor) -> tf.Tensor:
    """The examples of mono clips at 16 kHz, whatever a server has padded them with.

    Args:
        waveforms: float32 [B, samples].
        preprocessor: The model's own.

    Returns:
        float32 [B, frames, bands]. A row that is empty, not finite or too long gives NaN.
    """
    lengths, shape = unpadded_lengths(waveforms), preprocessor.example_shape
    # A row of nothing but NaN looks like padding.
    usable = (tf.shape(waveforms)[1] > 0) & finite_rows(waveforms[:, :1])
    usable &= lengths <= MAX_SECONDS * NATIVE_RATE

    def together() -> tf.Tensor:
        clips = tf.where(tf.sequence_mask(lengths, tf.shape(waveforms)[1]), waveforms, 0)
        # NaN goes around the front end, whose search for the word could fail the whole batch.
        good = usable & finite_rows(clips)
        return where_rows(good, preprocessor(where_rows(good, clips, 0)), np.nan)

    def one(row: tf.Tensor) -> tf.Tensor:
        clip = waveforms[row, : lengths[row]][None]
        return example_if(usable[row] & finite_rows(clip)[0], lambda: preprocessor(clip)[0], shape)

    def apart() -> tf.Tensor:
        """So that a long row costs its neighbours neither time nor memory."""
        rows = tf.range(tf.shape(waveforms)[0])
        return tf.map_fn(one, rows, parallel_iterations=1, fn_output_signature=tf.TensorSpec(shape))

    return tf.cond(tf.size(waveforms, tf.int64) <= VALUES_PER_BATCH, together, apart)


def unpadded_lengths(waveforms: tf.Tensor) -> tf.Tensor:
    """TF Serving pads all rows of a request with that request's very first value.

    So a padded request starts at a row that ends on its own first value, and goes on while the
    rows end on that value too. The front end puts silence in the place of what is cut off here.
    """
    # As bits, a NaN equals itself.
    bits = tf.bitcast(waveforms, tf.int32)
    first, last = tf.reduce_sum(bits[:, :1], axis=1), tf.reduce_sum(bits[:, -1:], axis=1)
    rows, width = tf.range(tf.shape(bits)[0]), tf.shape(bits)[1]
    differs = tf.cast(bits != last[:, None], tf.int32)
    lengths = tf.maximum(tf.reduce_max(differs * tf.range(1, width + 1), axis=1), 0)
    # Neighbours that end on one value form a run, and each run may hold the start of a request.
    run = tf.cumsum(tf.cast(last != tf.roll(last, 1, axis=0), tf.int32))
    count = tf.size(rows)
    start = tf.math.unsorted_segment_min(tf.where(first == last, rows, count), run, count + 1)
    repeats_a_first = tf.reduce_any(last[:, None] == first, axis=1) & (width - lengths > _LONGEST_PLATEAU)
    return tf.where((rows >= tf.gather(start, run)) | repeats_a_first | (last == 0), lengths, width)


def _wav_example(file: File, preprocessor: Preprocessor) -> tf.Tensor:
    """`tf.audio.decode_wav` takes only plain 16-bit PCM, and fails the batch on anything else."""
    big_endian, is_rf64 = file.holds(0, b"RIFX"), file.holds(0, b"RF64")

    def number(at: tf.Tensor, size: int) -> tf.Tensor:
        return file.integer(at, size, big_endian)

    def following(at: tf.Tensor) -> tf.Tensor:
        size = number(at + 4, 4)
        return tf.where(file.holds(at, b"data"), file.size, at + 8 + size + size % 2)

    is_wav = (file.holds(0, b"RIFF") | big_endian | is_rf64) & file.holds(8, b"WAVE")
    chunks = file.chunks(12, is_wav, following)
    header, sound = (file.first(chunks, file.holds(chunks, name)) + 8 for name in (b"fmt ", b"data"))
    fields = (0, 2), (2, 2), (4, 4), (12, 2)
    tag, channels, rate, frame_size = (number(header + at, size) for at, size in fields)
    encoding = tf.where(tag == _EXTENSIBLE, number(header + 24, 4) % 2**16, tag)
    # A sample may have fewer bits than its bytes hold. That changes only the gain, which does not count.
    width, present = frame_size // tf.maximum(channels, 1), file.size - sound
    declared = tf.where(is_rf64, number(28, 6), number(sound - 4, 4))
    unknown = ((declared == 0) & ~tf.reduce_any([file.holds(sound, name) for name in TAGS])) | (
        declared >= _UNKNOWN_LENGTH
    )
    size = tf.where(unknown, present, declared)
    frames = tf.minimum(size, present) // tf.maximum(frame_size, 1)
    known = tf.stack([(encoding == code) & (width == bytes_each) for code, bytes_each in _READERS])

    def example() -> tf.Tensor:
        stored = tf.reshape(tf.io.decode_raw(file.part(sound, frames * frame_size), tf.uint8), [-1, width])
        stored = tf.cond(big_endian, lambda: stored[:, ::-1], lambda: stored)
        readers = [partial(read, stored) for read in _READERS.values()]
        samples = tf.switch_case(tf.argmax(known, output_type=tf.int32), readers)
        clip = tf.reshape(samples, [1, frames, channels])
        return example_if(
            finite_rows(clip)[0], lambda: preprocessor(clip, rate)[0], preprocessor.example_shape
        )

    whole = (frames > 0) & (size - present <= frame_size) & (width * channels == frame_size)
    small = (frames <= MAX_SECONDS * rate) & (frames * channels <= MAX_SAMPLES) & (channels <= MAX_CHANNELS)
    usable = tf.reduce_any(known) & whole & small & (rate >= MIN_RATE) & (rate <= MAX_RATE)
    return example_if(usable, example, preprocessor.example_shape)


def _integers(stored: tf.Tensor) -> tf.Tensor:
    highest = tf.pad(stored, [[0, 0], [tf.maximum(4 - tf.shape(stored)[1], 0), 0]])[:, -4:]
    return _cast(tf.int32, highest) / 2**31


def _cast(dtype: tf.DType, stored: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.bitcast(tf.reshape(stored, [-1, dtype.size]), dtype), tf.float32)


def _looked_up(table: np.ndarray, stored: tf.Tensor) -> tf.Tensor:
    return tf.gather(table.astype(np.float32), tf.cast(stored[:, 0], tf.int32))


def _g711_tables() -> dict[int, np.ndarray]:
    """The value of each byte of telephone sound: a sign, three bits of exponent and four of mantissa."""
    a, mu = np.arange(256) ^ 0x55, np.arange(256) ^ 0xFF
    a_exponent = a >> 4 & 7
    a_law = (16 * (a & 15) + 8 + 256 * (a_exponent > 0)) << np.maximum(a_exponent - 1, 0)
    mu_law = ((8 * (mu & 15) + 132) << (mu >> 4 & 7)) - 132
    return {
        _A_LAW: np.where(a & 128, a_law, -a_law) / 2**15,
        _MU_LAW: np.where(mu & 128, -mu_law, mu_law) / 2**15,
    }


# By encoding and bytes per sample: what takes a row of little-endian bytes for each sample to floats.
_READERS: dict[tuple[int, int], Callable[[tf.Tensor], tf.Tensor]] = {
    (_PCM, 1): partial(_looked_up, np.arange(256) / 128 - 1),
    **{(_PCM, width): _integers for width in (2, 3, 4, 8)},
    **{(_FLOAT, dtype.size): partial(_cast, dtype) for dtype in (tf.float32, tf.float64)},
    **{(code, 1): partial(_looked_up, table) for code, table in _g711_tables().items()},
}
