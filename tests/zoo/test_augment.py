import math

import numpy as np
import tensorflow as tf

from zoo.keyed import Keys
from zoo.kinds.audio.augment import SpeechAugmenter
from zoo.kinds.audio.front_end import FLOOR
from zoo.kinds.images.augment import ImageAugmenter
from zoo.kinds.images.diff_augment import diff_augment

KEYS = Keys.for_rows(0, 400)


def spectrograms():
    """One blob, at frame 20 and band 8."""
    frames, bands = np.ogrid[:45, :20]
    power = np.exp(-((frames - 20) ** 2) / 8 - (bands - 8) ** 2 / 2)
    return tf.constant(np.tile(np.log(power + FLOOR), (400, 1, 1)), tf.float32)


def peaks(x):
    return np.array(np.unravel_index(np.reshape(x, (len(x), -1)).argmax(axis=1), x.shape[1:]))


def test_jitter_shifts_by_whole_frames_only():
    frames, bands = peaks(SpeechAugmenter().jitter(spectrograms(), KEYS))
    assert set(frames) == {18, 19, 20, 21, 22}
    assert set(bands) == {8}


def test_distorted_speech_stays_in_the_front_ends_range_and_near_its_place():
    x = SpeechAugmenter().distort(spectrograms(), KEYS).numpy()
    assert math.log(FLOOR) - 1e-3 <= x.min() < x.max() <= 1e-3
    frames, bands = peaks(x)
    assert 1 < frames.std() < 4
    assert 0.3 < bands.std() < 2


def test_impostors_lose_their_label_and_other_rows_are_untouched():
    x, labels = spectrograms(), tf.range(400) % 2
    mixed, new_labels = SpeechAugmenter().add_impostors(x, labels, KEYS)
    changed = np.abs(mixed - x).max(axis=(1, 2)) > 0
    np.testing.assert_array_equal(
        np.asarray(new_labels)[~changed & (new_labels >= 0)], labels[new_labels >= 0]
    )
    assert 0.18 < np.mean(new_labels < 0) < 0.32
    assert np.isfinite(mixed).all()


def test_dithered_pixels_round_back_to_their_level():
    x = tf.tile(tf.reshape(tf.range(256.0), [1, 16, 16, 1]), [400, 1, 1, 1])
    np.testing.assert_array_equal(np.round(ImageAugmenter().dither(x, KEYS)), x)


def test_a_distorted_digit_moves_by_a_few_pixels():
    x = np.zeros((400, 28, 28, 1), np.float32)
    x[:, 13:15, 13:15] = 255
    rows, columns, _ = peaks(ImageAugmenter().distort(tf.constant(x), KEYS))
    assert 1 <= np.abs(np.r_[rows, columns] - 13.5).max() <= 4


def test_the_generator_gets_a_gradient_through_diff_augment():
    images = KEYS.uniform([8, 8, 3], -1, 1)
    with tf.GradientTape() as tape:
        tape.watch(images)
        total = tf.reduce_sum(diff_augment(images, KEYS.fold(1)) ** 2)
    assert np.mean(tape.gradient(total, images) != 0) > 0.9
