"""A spotter of full size as a LiteRT file, and the programs of docs/litert.md without TensorFlow."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import export
import zoo
from tests.export.test_litert import runner
from tests.zoo.data import media

PAGE = (Path(__file__).parents[2] / "docs/litert.md").read_text(encoding="utf-8")
LISTEN, CLASSIFY = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
WITHOUT_TENSORFLOW = "import sys; sys.modules.update(tensorflow=None, keras=None, zoo=None)\n"
SPOTTER, SAMPLES = "pbn-speech-spotter", 18_432
CENTRED = np.pad(media.word(), (SAMPLES - len(media.word())) // 2)


def recording():
    """16-bit words of several pitches and gains over noise, with digital silence at both ends."""
    rng = np.random.default_rng(0)
    words = [np.pad(media.word(rng.uniform(100, 300)) * rng.uniform(0.1, 1), 7000) for _ in range(6)]
    sound = np.concatenate(words)
    return np.pad(np.int16(32768 * (sound + rng.normal(0, 0.002, len(sound)))), 24_000)


@pytest.fixture(scope="module")
def spotter(shelf):
    """It has been saved and loaded, and its threshold lies among the recording's peaks."""
    model = shelf.loaded(SPOTTER)
    scores = [event.score for event in zoo.spot(model, recording(), threshold=-1e6)]
    model.settings = replace(model.settings, spot_threshold=float(np.mean(scores)))
    return model


@pytest.fixture(scope="module")
def path(spotter, tmp_path_factory):
    return export.export_litert(spotter, tmp_path_factory.mktemp("litert") / "device")


def run_program(program, path, sound=b""):
    command = [sys.executable, "-I", "-c", WITHOUT_TENSORFLOW + program, path.parent]
    return subprocess.check_output(command, input=sound, cwd=path.parents[2]).decode()


def test_the_file_is_small(path):
    assert path.stat().st_size < 4e6


def test_clips_get_the_models_answers_however_they_were_recorded(shelf, path):
    word = CENTRED + np.random.default_rng(0).normal(0, 0.003, SAMPLES).astype(np.float32)
    clips = np.stack(
        [word, np.roll(word, 2500), 0 * word, 1e-25 * word, 3e4 * word, np.clip(50 * word, -1, 1), word + 0.5]
    )
    run = runner(path, "from_waveform")
    found, expected = run(waveform=clips), shelf.model(SPOTTER).answer(clips)
    for key, atol in {"probabilities": 1e-4, "in_set_score": 0.02, "log_likelihood": 0.5}.items():
        np.testing.assert_allclose(found[key], expected[key], 1e-3, atol, err_msg=key)
    np.testing.assert_array_equal(found["in_set"], expected["in_set"])
    assert found["converged"].all()

    clips[0, 5], clips[1, 5] = np.nan, np.inf
    spoilt = run(waveform=clips[:2])
    assert not spoilt["converged"].any() and not spoilt["in_set"].any()
    assert all(np.isfinite(output).all() for output in spoilt.values())


def test_the_microphone_loop_finds_the_events_of_zoo_spot(spotter, path):
    expected = zoo.spot(spotter, recording())
    lines = [line.split() for line in run_program(LISTEN, path, recording().tobytes()).splitlines()]
    assert [line[3] for line in lines] == [event.label for event in expected] != []
    numbers = [(event.start, event.end, event.score) for event in expected]
    np.testing.assert_allclose(np.float64([line[:3] for line in lines]), numbers, atol=0.006)


def test_silence_and_broken_samples_give_no_event_at_any_threshold(path):
    run = Interpreter(str(path)).get_signature_runner("spot")
    state = np.zeros(run.get_input_details()["state"]["shape"], np.float32)
    for value in (0, np.nan, np.inf, *[0] * 30):
        heard = run(chunk=np.full((1, 768), value, np.float32), state=state)
        state = heard["state"]
        assert heard["score"] == np.float32(-1e30) and np.isfinite(state).all()


def test_the_program_for_one_clip_answers_for_the_centred_word(shelf, path):
    media.save_audio(path.parents[2] / "word.wav", media.word(), subtype="FLOAT")
    answer = shelf.model(SPOTTER).answer(CENTRED)
    expected = f"{np.argmax(answer['probabilities'])} {bool(answer['in_set'])}\n"
    assert run_program(CLASSIFY, path) == expected
