"""Times the spotter, and measures how late its events come.

python -m benchmarks.spotting [--model=pbn_commands] --talk=FOLDER --commands=FOLDER [speeds delays]

With `pip install openwakeword==0.4.0`, that is timed too.
"""

import importlib.util
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import tensorflow as tf
from absl import flags

import zoo
from benchmarks import harness

MODEL = flags.DEFINE_string("model", "pbn_commands", "The spotter.")
TALK = flags.DEFINE_string("talk", None, "FLAC files at 16 kHz, to time on.")
COMMANDS = flags.DEFINE_string("commands", None, "A folder of clips at 16 kHz for each word.")

RATE, CHUNK = 16_000, 1280
_SECONDS, _ROUNDS, _CLIPS_A_WORD = 20, 9, 60


def speeds() -> None:
    """The contenders take turns, so that all meet the same load."""
    model, seconds = zoo.load(MODEL.value, compile=False), harness.size(_SECONDS, 1)
    sound = np.concatenate([_read(path) for path in sorted(Path(TALK.value).rglob("*.flac"))[:20]])
    chunks, long = np.resize(sound, (seconds * RATE // CHUNK, CHUNK)), np.resize(sound, 10 * seconds * RATE)
    contenders: dict[str, tuple[Callable[[np.ndarray], object], np.ndarray]] = {
        "Spotter": (zoo.Spotter(model).feed, chunks),
        "zoo.spot, whole": (lambda whole: zoo.spot(model, whole), long[None]),
    }
    if importlib.util.find_spec("openwakeword"):
        import openwakeword

        single = openwakeword.Model(wakeword_model_paths=openwakeword.get_pretrained_model_paths()[:1])
        contenders["openWakeWord, one model"] = single.predict, chunks
        contenders["openWakeWord, all its models"] = openwakeword.Model().predict, chunks
    found: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + _ROUNDS):
        for name, (feed, pieces) in contenders.items():
            start = time.process_time()
            for piece in pieces:
                feed(piece)
            found[name].append(pieces.size / RATE / (time.process_time() - start))
    rows = [[name, *np.quantile(rates[1:], [0.5, 0, 1])] for name, rates in found.items()]
    harness.table("Seconds of sound a CPU second", ["", "Median", "Least", "Most"], rows)


def delays() -> None:
    """Seconds from a word's edges to its event's, and to the end of the chunk that brings the event."""
    model = zoo.load(MODEL.value, compile=False)
    spotter, rng = zoo.Spotter(model), np.random.default_rng(0)
    found: dict[str, list[float]] = {"start": [], "end": [], "delay": []}
    for label in model.classes:
        for path in sorted(Path(COMMANDS.value, label).iterdir())[:_CLIPS_A_WORD]:
            clip, before = _read(path), rng.integers(RATE)
            if (edges := _edges(clip)) is None:
                continue
            sound, (start, end) = np.pad(clip, (before, RATE)), edges + before / RATE
            for at in range(0, len(sound), CHUNK):
                for event in spotter.feed(sound[at : at + CHUNK]):
                    if event.label == label:
                        found["start"].append(event.start - start)
                        found["end"].append(event.end - end)
                        # A click after the word must not flatter the delay.
                        found["delay"].append((at + CHUNK) / RATE - min(end, event.end))
            spotter.finish()
    rows = [[name, *np.quantile(seconds, [0.05, 0.5, 0.95])] for name, seconds in found.items()]
    harness.table(f"{len(found['delay'])} events, in seconds", ["", "5%", "Median", "95%"], rows)
    fits = np.abs([found["start"], found["end"]]).max(axis=0) <= 0.1
    shares = [fits.mean(), np.mean(np.array(found["delay"]) <= 0.5)]
    harness.table("Their shares", ["Both edges within 0.1 s", "Delay within 0.5 s"], [shares])


def _read(path: Path) -> np.ndarray:
    return soundfile.read(path, dtype="int16")[0]


def _edges(sound: np.ndarray) -> np.ndarray | None:
    """The first and last 10 ms within 25 dB of the loudest, unless the room's noise comes near that."""
    power = sound[: len(sound) // 160 * 160].reshape(-1, 160).var(axis=1)
    if np.quantile(power, 0.25) > power.max() * 10**-3.5:
        return None
    return (np.flatnonzero(power > power.max() * 10**-2.5)[[0, -1]] + [0, 1]) / 100


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    harness.run({"speeds": speeds, "delays": delays})
