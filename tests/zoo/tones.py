"""A recogniser of two whistles whose weights are set by hand, and recordings of them at known times."""

import functools

import keras
import numpy as np

import zoo
from zoo.kinds import LogMel

RATE, SECONDS = 16_000, 0.35
# These lie at the centres of mel bands 4 and 12. The third is not one of the model's words.
HERTZ = {"low": 640, "high": 2730, "other": 1400}


def whistle(label, rate=RATE):
    t = np.arange(round(SECONDS * rate)) / rate
    return 0.3 * np.sin(2 * np.pi * HERTZ[label] * t) * np.sin(np.pi * t / SECONDS) ** 0.5


def recording(words, seconds, rate=RATE, hiss=0.0, seed=0):
    """`words` are (label, start)."""
    sound = np.random.default_rng(seed).normal(0, hiss, round(seconds * rate))
    for label, start in words:
        own = sound[round(start * rate) :][: round(SECONDS * rate)]
        own += whistle(label, rate)[: len(own)]
    return sound.astype(np.float32)


def pcm(sound):
    return np.round(sound * 2**15).astype("<i2").tobytes()


@functools.cache
def model(pause_frames=0):
    """A class's logit is how far its band stands out, under a taper about the window's centre."""
    kind = LogMel(45 + pause_frames, pause_frames=pause_frames)
    taper = np.pad(np.hanning(31), (kind.frames // 2 - 15, (kind.frames - 1) // 2 - 15))
    kernel = (taper / taper.sum())[:, None, None] * (np.eye(20)[:, [4, 12]] - 1 / 20)
    top = keras.layers.Dense(2)
    network = keras.Sequential([keras.Input(kind.example_shape), keras.layers.Flatten(), top])
    top.set_weights([kernel.reshape(-1, 2), np.full(2, -2.0)])
    return zoo.Classifier(network, ["low", "high"], preprocessor=kind, standardize="given")
