"""`zoo train` with background sound, and from ten clips a word."""

import json

import numpy as np
import pytest

import zoo
from tests.zoo.data import media
from zoo.recognition.detector import DEFAULT_THRESHOLD

PITCHES = {"low": 110, "high": 700}


def say(word, number):
    return media.word(PITCHES[word] * (1 + number / 100), 0.35 + number / 200, 8000)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for word in PITCHES:
        for number in range(10):
            media.save_audio(folder / word / f"{number}.wav", say(word, number), 8000)
    return folder


@pytest.mark.slow
def test_negatives_widen_the_window_and_their_held_out_end_sets_the_threshold(command, clips, tmp_path):
    rng = np.random.default_rng(0)
    syllables = [media.word(rng.uniform(200, 400), 0.25, 8000) for _ in range(20)]
    talk = np.concatenate([syllables[index] for index in rng.integers(20, size=1000)])
    media.save_audio(tmp_path / "talk" / "talk.wav", talk, 8000)
    media.save_audio(tmp_path / "noise" / "hiss.wav", rng.normal(0, 0.1, 16_000))
    background = f"--negatives={tmp_path / 'talk'}", f"--noise={tmp_path / 'noise'}"
    sizes = "--widths=6,8", "--pretrain_steps=300", "--steps=1", "--batch_size=32"
    command(
        "train",
        "pbn",
        "--preset=speech",
        f"--data={clips}",
        f"--model_dir={tmp_path / 'run'}",
        *background,
        *sizes,
    )
    model = zoo.load(tmp_path / "run")
    assert model.example_shape == (70, 20)
    assert model.settings.spot_threshold < DEFAULT_THRESHOLD
    pause = np.zeros(8000, np.float32)
    sound = np.concatenate([talk[:40_000], pause, say("high", 11), pause, say("low", 11), pause])
    events = zoo.spot(model, media.save_audio(tmp_path / "both.wav", sound, 8000))
    assert [event.label for event in events] == ["high", "low"]


def test_ten_clips_take_the_sources_network_and_a_threshold_that_needs_no_examples(command, clips, tmp_path):
    options = f"--data={clips}", "--init_from=pbn_keywords", "--pretrain_steps=300", "--steps=1"
    command("train", "pbn", "--preset=speech", f"--model_dir={tmp_path}", *options)
    model, settings = zoo.load(tmp_path), json.loads((tmp_path / "config.json").read_text())["settings"]
    assert settings["pretrain_steps"] == 300
    assert model.calibration.threshold.numpy() == settings["in_set_threshold"]
    for word in PITCHES:
        assert model.answer(say(word, 4.5), rate=8000)["label"].numpy() == word.encode()
    assert not model.answer(np.random.default_rng(0).normal(size=8000), rate=8000)["in_set"]
