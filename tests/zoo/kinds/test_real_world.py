"""Training against background sound, and picking the stretch that a model knows."""

import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

import zoo
from tests.zoo.data import media
from zoo.keyed import Keys
from zoo.kinds.audio import background, front_end, picking
from zoo.kinds.audio.background import Background
from zoo.kinds.audio.real_world import RealWorldAugmenter
from zoo.kinds.audio.tape import Tape

KEYS, MINUTE = Keys.for_rows(0, 400), front_end.frames_for(60)


def blob(frames, at, band, level=1.0):
    times, bands = np.ogrid[:frames, :20]
    return np.float32(level * np.exp(-((times - at) ** 2) / 30 - (bands - band) ** 2 / 2))


def knows_band_8(x):
    """High for a window whose middle is loud in that band."""
    return 4 + 2 * x[:, 22, 8:9]


def test_a_tape_cuts_the_windows_around_its_centres():
    recordings = [np.exp(np.random.default_rng(n).normal(size=(n, 20))) for n in (3, 40)]
    cut = Tape(recordings, 9, [np.array([1]), np.array([20])]).windows(KEYS).numpy()
    expected = [np.pad(recordings[0], [(3, 3), (0, 0)]), recordings[1][16:25]]
    same = [np.abs(cut - window / window.max()).max(axis=(1, 2)) < 2e-3 for window in expected]
    assert np.all(same[0] ^ same[1])
    assert 0.4 < same[0].mean() < 0.6


@given(st.lists(st.integers(100, 4 * MINUTE), min_size=1, max_size=4))
def test_the_last_quarter_of_enough_talk_is_held_out_and_never_trained_on(lengths):
    total = sum(lengths)
    held = total // 4 if total // 4 >= MINUTE else 0
    power = np.zeros((total, 20), np.float32)
    power[: total - held, 0] = power[total - held :, 1] = 1
    sound = Background(45, np.split(power, np.cumsum(lengths)[:-1]))
    np.testing.assert_array_equal(np.concatenate([power[:0], *sound.held_out]), power[total - held :])
    assert all(tape.windows(KEYS).numpy()[..., 1].max() < 1e-9 for tape in (sound.talk, sound.word_like))


def test_the_windows_that_the_model_takes_for_a_word_are_trained_against_most():
    others = [blob(45, 22, band) for band in (2, 8, *[15] * 8)]
    x = front_end.relative_log(np.tile(blob(45, 22, 18), (400, 1, 1)))

    def in_band_8(evidence):
        augmenter = RealWorldAugmenter(Background(45, others))
        augmenter.distort = lambda x, _: x
        rows, labels = augmenter.among_impostors(x, tf.zeros(400, tf.int32), KEYS, evidence)
        found = rows.numpy()[:, :, 6:11].max(axis=(1, 2)) > -0.5
        assert np.all(labels.numpy()[found] == -1)
        return found.sum()

    assert in_band_8(knows_band_8) > 20 + in_band_8(lambda x: -knows_band_8(x))


@pytest.mark.parametrize("with_background", [False, True])
def test_training_rows_stay_in_the_front_ends_range_and_half_keep_their_label(with_background):
    sounds = [[blob(60, 30, 3), blob(300, 100, 5), np.zeros((200, 20))], [blob(20, 10, 15)]] * with_background
    x = front_end.relative_log(np.tile(blob(45, 22, 8), (400, 1, 1)))
    augmenter = RealWorldAugmenter(Background(45, *sounds), unheard=4)
    rows, labels = augmenter.among_impostors(x, tf.range(400) % 2, KEYS, knows_band_8)
    assert math.log(front_end.FLOOR) - 1e-3 <= np.min(rows) < np.max(rows) <= 1e-3
    assert 0.4 < np.mean(labels >= 0) < 0.7


@given(st.integers(0, 50), st.integers(25, 100), st.floats(2, 1000), st.integers(0, 70))
@example(0, 74, 2.0, 0)
@example(1, 74, 2.0, 0)
def test_the_known_stretch_beats_a_louder_one_whatever_the_padding(at, distance, level, padding):
    power = blob(160, at, 8) + blob(160, at + distance, 15, level)
    padded = np.pad(power, [(0, padding), (0, 0)])[None]

    def evidence(x):
        return (
            4
            + x[:, 22, 8:9]
            - tf.reduce_max(x[:, :, 8:9], axis=1)
            - 20 * tf.cast(x[:, 22, 8:9] < -8, x.dtype)
        )

    stretch = picking.known_stretch(padded, 45, evidence)[0].numpy()
    # Every third frame is tried, and the first has no frame before it.
    assert abs(stretch[:, 8].argmax() - 22) <= (1 if at else 2)


def test_where_nothing_is_known_the_loudest_stretch_stays():
    power = np.stack([blob(160, 30, 3) + blob(160, 110, 15, 4), np.zeros((160, 20), np.float32)])
    np.testing.assert_array_equal(
        picking.known_stretch(power, 45, knows_band_8), front_end.loudest_stretch(power, 45)
    )


@pytest.mark.parametrize(
    ("words", "seconds", "warns"), [(1, 1, False), (1, 3, False), (3, 3, True), (1, 30, True)]
)
def test_predict_says_when_a_file_is_more_than_a_clip(command, tmp_path, capsys, words, seconds, warns):
    sound = np.tile(np.pad(media.word(), (0, 9600)), words)
    path = media.save_audio(tmp_path / "a.wav", np.pad(sound, (0, seconds * media.RATE - len(sound))))
    assert len(command("predict", "--model=pbn_no_go", path)) == 1
    assert (
        any("a.wav" in line and "zoo spot" in line for line in capsys.readouterr().err.splitlines()) == warns
    )


def test_background_files_are_named_when_bad_and_left_out_when_they_are_the_models_words(
    tmp_path, monkeypatch
):
    model = zoo.PBN.from_preset("speech", classes=["no", "go"])
    media.save_audio(tmp_path / "go" / "a.wav", media.word())
    media.save_audio(tmp_path / "talk.wav", np.tile(media.word(), 10))
    (tmp_path / "broken.wav").write_text("no sound")
    with pytest.raises(zoo.InputError, match=r"broken\.wav"):
        model.train_against(tmp_path)
    model.train_against(tmp_path, skip_bad_files=True)
    assert model.preprocessor.augmenter.background.talk
    assert model.preprocessor.augmenter.background.words is None
    monkeypatch.setattr(background, "MAX_HOURS", 1 / 3600)
    with pytest.raises(zoo.InputError, match=r"talk\.wav.*limit"):
        model.train_against(tmp_path / "talk.wav")
    with pytest.raises(zoo.InputError, match="are for sound"):
        zoo.Classifier.from_preset("mnist").train_against(tmp_path)
