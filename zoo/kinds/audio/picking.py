"""Finds the stretch of a clip that a model knows, which need not be the loudest."""

import tensorflow as tf

from zoo.kinds.audio import front_end
from zoo.kinds.augmenter import Evidence

# The loudest stretch stays, unless the model has this much more evidence for another.
_HEAD_START = 2.0
# With this much evidence for the loudest stretch, no other is tried.
_SURE = 2.5
_STRIDE, _HALF_A_WORD = 3, 12
# A frame with less than this share of the loudest one's amplitude is not the middle of the word.
_FAINTEST = 0.01


def known_stretch(power: tf.Tensor, frames: int, evidence: Evidence) -> tf.Tensor:
    """The `frames` frames of each clip's `power` [B, T, bands] for which a model has most `evidence`.

    A clip in which the model knows no word gives its loudest stretch. Silence at its end changes nothing.
    """
    padded = tf.pad(power, [[0, 0], [frames // 2, frames // 2], [0, 0]])
    loudest, times = front_end.loudest_frame(power, frames), tf.range(tf.shape(power)[1])

    def windows(rows: tf.Tensor, middles: tf.Tensor) -> tf.Tensor:
        places = (rows * tf.shape(padded)[1] + middles)[:, None] + tf.range(frames)
        return tf.gather(tf.reshape(padded, [-1, front_end.BANDS]), places)

    def known(rows: tf.Tensor, middles: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(evidence(front_end.relative_log(windows(rows, middles))), axis=1)

    clips = tf.range(tf.shape(power)[0])
    of_loudest, amplitude = known(clips, loudest), tf.reduce_sum(tf.sqrt(power), axis=2)
    audible = amplitude > _FAINTEST * tf.reduce_max(amplitude, axis=1, keepdims=True)
    # Where the loudest sound is the word itself, more tries would only give an unknown word more chances.
    peak = tf.argmax(amplitude, axis=1, output_type=tf.int32)
    elsewhere = (tf.abs(times - peak[:, None]) > _HALF_A_WORD) | (
        tf.abs(times - loudest[:, None]) > frames // 4
    )
    tried = audible & elsewhere & ((times - loudest[:, None]) % _STRIDE == 0) & (of_loudest < _SURE)[:, None]
    # The loudest can't beat itself. It keeps the batch from being empty, which a convolution can't take.
    tried |= times == tf.minimum(loudest, tf.size(times) - 1)[:, None]
    places = tf.cast(tf.where(tried), tf.int32)
    needed = tf.gather(tf.nn.relu(of_loudest + _HEAD_START), places[:, 0])
    lead = tf.scatter_nd(places, known(places[:, 0], places[:, 1]) - needed, tf.shape(tried))
    best = tf.argmax(lead, axis=1, output_type=tf.int32)
    return windows(clips, tf.where(tf.reduce_max(lead, axis=1) > 0, best, loudest))
