import keras
import numpy as np
import pytest
import scipy.signal
import soxr

from tests.zoo.data.media import RATE, word
from zoo.kinds import LogMel
from zoo.kinds.audio.front_end import FLOOR, LOWEST_HERTZ

WINDOW, HOP = 768, 256
CLIP = np.pad(word(), 4 * HOP)


def features(waveform, rate=RATE):
    return LogMel()(waveform[None].astype(np.float32), rate=rate).numpy()[0]


def test_matches_scipys_spectrogram_under_triangles_on_the_mel_scale():
    def to_mel(hertz):
        return 2595 * np.log10(1 + hertz / 700)

    transform = scipy.signal.ShortTimeFFT.from_window("hann", RATE, WINDOW, WINDOW - HOP)
    power = transform.spectrogram(np.pad(CLIP, 45 * HOP), k_offset=WINDOW // 2)
    edges = np.linspace(to_mel(LOWEST_HERTZ), to_mel(RATE / 2), 22)
    triangles = [np.interp(to_mel(transform.f), edges[band : band + 3], [0, 1, 0]) for band in range(20)]
    mel = (triangles @ power).T
    expected = np.log(mel / mel.max() + FLOOR)

    ours = features(CLIP)
    start = expected.max(axis=1).argmax() - ours.max(axis=1).argmax()
    np.testing.assert_allclose(ours, expected[start : start + 45], atol=1e-3)


def test_the_word_is_centred():
    assert abs(np.exp(features(CLIP)).sum(axis=1).argmax() - 22) <= 2


@pytest.mark.parametrize("gain", [1e-20, 1e-3, -1, 32768, 1e20])
def test_gain_changes_nothing(gain):
    np.testing.assert_allclose(features(gain * CLIP), features(CLIP), atol=1e-3)


@pytest.mark.parametrize("rate", [22_050, 32_000, 44_100, 48_000, 96_000])
def test_rate_changes_little(rate):
    difference = features(soxr.resample(CLIP, RATE, rate), rate) - features(CLIP)
    assert np.abs(difference).mean() < 0.02


def test_8_khz_loses_only_the_top_bands():
    narrow = features(soxr.resample(CLIP, RATE, 8000), 8000)
    np.testing.assert_allclose(narrow[:, :14], features(CLIP)[:, :14], atol=0.05)
    np.testing.assert_allclose(narrow[:, 16:], np.log(FLOOR), atol=0.05)


@pytest.mark.parametrize("gains", [(1, 0), (0, 1), (1, 1), (1, -1)])
def test_stereo_gives_the_result_of_mono(gains):
    np.testing.assert_allclose(features(CLIP[:, None] * gains), features(CLIP), atol=1e-3)


@pytest.mark.parametrize("length", [1, 700, 3000, 6400])
def test_trailing_zeros_change_nothing(length):
    cut = np.random.default_rng(0).normal(size=length) * np.arange(1, length + 1)
    np.testing.assert_allclose(features(np.pad(cut, (0, 20_001))), features(cut), atol=1e-3)


@pytest.mark.parametrize("hops", [0, 77, 250])
def test_the_word_is_found_anywhere(hops):
    long = np.pad(CLIP, (hops * HOP, (250 - hops) * HOP))
    np.testing.assert_allclose(features(long), features(CLIP), atol=1e-3)


def test_the_word_is_found_in_noise_and_between_frames():
    long = np.pad(CLIP, (40_100, 20_000))
    long += np.random.default_rng(0).normal(0, 1e-4, len(long))
    assert np.abs(features(long) - features(CLIP)).mean() < 0.3


def test_a_loud_click_does_not_draw_the_window_from_the_word():
    long = np.pad(CLIP / 10, (0, 120 * HOP))
    long[-5000] = 1
    np.testing.assert_allclose(features(long), features(CLIP), atol=1e-2)


def test_silence_is_the_floor():
    np.testing.assert_allclose(features(np.zeros(RATE)), np.log(FLOOR), rtol=1e-5)


def test_rows_do_not_affect_each_other():
    batch = LogMel()(np.stack([CLIP, 1000 * CLIP[::-1]])).numpy()
    np.testing.assert_allclose(batch[0], features(CLIP), atol=1e-3)


def test_config_round_trip():
    layer = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(LogMel(60)))
    assert layer(CLIP[None]).shape == (1, 60, 20)
