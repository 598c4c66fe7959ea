"""Times the spotter beside openWakeWord 0.4.0, and measures how late its events come.

pip install --target=baseline openwakeword==0.4.0
PYTHONPATH=baseline python -m benchmarks.spotting --model=pbn_commands --talk=FOLDER --commands=FOLDER
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import tensorflow as tf

import zoo

RATE, CHUNK = 16_000, 1280
_SECONDS, _ROUNDS, _CLIPS_A_WORD = 20, 9, 60


def speeds(model: Any, talk: Path) -> dict[str, list[float]]:
    """Seconds of sound a CPU second. The contenders take turns, so that all meet the same load."""
    import openwakeword

    sound = np.concatenate([_read(path) for path in sorted(talk.rglob("*.flac"))[:20]])
    chunks, long = np.resize(sound, (_SECONDS * RATE // CHUNK, CHUNK)), np.resize(sound, 10 * _SECONDS * RATE)
    spotter, usual = zoo.Spotter(model), openwakeword.Model()
    single = openwakeword.Model(wakeword_model_paths=openwakeword.get_pretrained_model_paths()[:1])
    contenders: dict[str, tuple[Callable[[np.ndarray], object], np.ndarray]] = {
        "openWakeWord, all its models": (usual.predict, chunks),
        "openWakeWord, one model": (single.predict, chunks),
        "Spotter": (spotter.feed, chunks),
        "zoo.spot, whole": (lambda whole: zoo.spot(model, whole), long[None]),
    }
    found: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + _ROUNDS):
        for name, (feed, pieces) in contenders.items():
            start = time.process_time()
            for piece in pieces:
                feed(piece)
            found[name].append(pieces.size / RATE / (time.process_time() - start))
    return {name: values[1:] for name, values in found.items()}


def timings(model: Any, commands: Path) -> dict[str, list[float]]:
    """Seconds from a word's edges to its event's, and to the end of the chunk that brings the event."""
    spotter, rng = zoo.Spotter(model), np.random.default_rng(0)
    found: dict[str, list[float]] = {"start": [], "end": [], "delay": []}
    for label in model.classes:
        for path in sorted((commands / label).iterdir())[:_CLIPS_A_WORD]:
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
    return found


def _read(path: Path) -> np.ndarray:
    return soundfile.read(path, dtype="int16")[0]


def _edges(sound: np.ndarray) -> np.ndarray | None:
    """The first and last 10 ms within 25 dB of the loudest, unless the room's noise comes near that."""
    power = sound[: len(sound) // 160 * 160].reshape(-1, 160).var(axis=1)
    if np.quantile(power, 0.25) > power.max() * 10**-3.5:
        return None
    return (np.flatnonzero(power > power.max() * 10**-2.5)[[0, -1]] + [0, 1]) / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="pbn_commands")
    parser.add_argument("--talk", type=Path, help="FLAC files at 16 kHz, to time on.")
    parser.add_argument("--commands", type=Path, help="A folder of clips at 16 kHz for each word.")
    arguments = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    model = zoo.load(arguments.model, compile=False)
    for name, values in speeds(model, arguments.talk).items() if arguments.talk else ():
        print(f"{name}: {np.median(values):.0f} s a CPU second ({min(values):.0f} to {max(values):.0f})")
    if arguments.commands:
        found = timings(model, arguments.commands)
        for name, values in found.items():
            print(f"{name}, s: 5%, median and 95% are {np.quantile(values, [0.05, 0.5, 0.95]).round(2)}")
        fits = np.abs([found["start"], found["end"]]).max(axis=0) <= 0.1
        print(f"Both edges within 0.1 s: {fits.mean():.1%}")
        print(f"Within 0.5 s: {np.mean(np.array(found['delay']) <= 0.5):.1%} of {len(found['delay'])} events")


if __name__ == "__main__":
    main()
