"""A speech model's LiteRT file: its size, its distance from the model, and the speed of the manual's loop.

python -m benchmarks.litert --clips=FOLDER --recording=FILE [--model=pbn_commands]

The sound must be at 16 kHz. With `pip install openwakeword==0.4.0`, that is timed too.
"""

import contextlib
import importlib.util
import io
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import soundfile
from absl import app, flags
from ai_edge_litert.interpreter import Interpreter

import export
import zoo
from benchmarks import harness

MODEL = flags.DEFINE_string("model", "pbn_commands", "A recogniser of speech, with a likelihood.")
CLIPS = flags.DEFINE_string("clips", None, "A folder of words as WAV files, at any depth.", required=True)
RECORDING = flags.DEFINE_string("recording", None, "A minute or more of sound.", required=True)
RATE, CHUNK, MOST_CLIPS, REPEATS = 16_000, 1280, 2000, 5


class Microphone(io.BytesIO):
    """Gives at most 80 ms at a time."""

    def readinto(self, buffer: memoryview) -> int:
        return super().readinto(buffer[: 2 * CHUNK])


def listen(path: Path, sound: np.ndarray) -> None:
    page = (Path(__file__).parents[1] / "docs/litert.md").read_text(encoding="utf-8")
    stdin = io.TextIOWrapper(io.BufferedReader(Microphone(sound.tobytes())))
    with (
        mock.patch.multiple(sys, stdin=stdin, argv=["listen.py", path.parent]),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})


def speeds(path: Path, sound: np.ndarray) -> None:
    """Ours includes loading the file. openWakeWord's does not, and listens for one word."""
    loops: dict[str, Callable[[], object]] = {"listen.py": lambda: listen(path, sound)}
    if importlib.util.find_spec("openwakeword"):
        import openwakeword

        theirs = openwakeword.Model(openwakeword.get_pretrained_model_paths()[:1])
        chunks = sound[: len(sound) // CHUNK * CHUNK].reshape(-1, CHUNK)
        loops["openWakeWord"] = lambda: [theirs.predict(chunk) for chunk in chunks]
    rates: dict[str, list[float]] = {name: [] for name in loops}
    for name, loop in REPEATS * [*loops.items()]:
        start = time.process_time()
        loop()
        rates[name].append(len(sound) / RATE / (time.process_time() - start))
    rows = [
        [name, f"{median(each):.0f} ({min(each):.0f} to {max(each):.0f})"] for name, each in rates.items()
    ]
    harness.table(f"Median (and range) of {REPEATS}", ["Loop", "Seconds of sound a CPU second"], rows)


def distances(model: zoo.PBN, path: Path, files: list[Path]) -> None:
    run = Interpreter(str(path), num_threads=1).get_signature_runner("from_waveform")
    length = run.get_input_details()["waveform"]["shape"][1]
    words = (soundfile.read(file, dtype="float32")[0] for file in files)
    clips = np.stack([np.pad(word, length)[(len(word) + length) // 2 :][:length] for word in words])
    start, answers = time.process_time(), [run(waveform=clip[None]) for clip in clips]
    milliseconds = 1e3 * (time.process_time() - start) / len(clips)
    found, expected = (
        {key: np.concatenate([a[key] for a in answers]) for key in answers[0]},
        model.answer(clips),
    )
    rows = []
    for key in ("probabilities", "in_set_score", "log_likelihood", "in_set"):
        gaps = np.abs(np.float64(found[key]) - np.float64(expected[key])).reshape(len(clips), -1).max(axis=1)
        rows.append([key, *(f"{gap:.2g}" for gap in (gaps.mean(), np.quantile(gaps, 0.99), gaps.max()))])
    title = f"{path.stat().st_size / 1e6:.2f} MB; {len(clips)} clips at {milliseconds:.2f} ms each"
    harness.table(title, ["Distance from the model", "Mean", "99th percentile", "Largest"], rows)


def main(_: list[str]) -> None:
    model, files = zoo.load(MODEL.value, compile=False), sorted(Path(CLIPS.value).rglob("*.wav"))
    with tempfile.TemporaryDirectory() as folder:
        path = export.export_litert(model, folder)
        distances(model, path, files[:: len(files) // MOST_CLIPS + 1])
        speeds(path, soundfile.read(RECORDING.value, dtype="int16")[0])


if __name__ == "__main__":
    app.run(main)
