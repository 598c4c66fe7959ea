"""Mixes noise into recordings at a stated signal-to-noise ratio, sample by sample."""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import scipy

from zoo.core.errors import InputError
from zoo.kinds.audio import decoding, recordings
from zoo.kinds.audio.decoding import Block

# Of all files together, which bounds the memory.
_MOST_SECONDS = 1800
# Digital silence, and what a codec leaves of it, lies below this share of a file's highest sample.
_SILENT = 1e-4
_SAMPLES_PER_PIECE = 256


class Noise:
    """Sounds played in a loop, all equally loud, and without the digital silence that pads them.

    Args:
        paths: Their files. Of a long one, only the start is used.
        snr: By how many decibels a recording's mean power is to exceed that of the noise under it.
        seed: Decides where in the loop each recording starts.
    """

    def __init__(self, paths: Sequence[str], snr: float, seed: int = 0) -> None:
        if not -100 <= snr <= 100:
            raise InputError(f"`snr` must be from -100 to 100 dB, not {snr}.")
        self.snr, self._rng = snr, np.random.default_rng(seed)
        sounds = (_sounding(path, _MOST_SECONDS / len(paths)) for path in paths)
        self._sounds = [(samples, rate) for samples, rate in sounds if len(samples)]
        if not self._sounds:
            raise InputError("`noise` holds nothing but silence.")
        self._loop = functools.lru_cache(maxsize=2)(self._at_rate)

    def under(self, path: str, pause_seconds: float = 0) -> Iterator[Block]:
        """The file at `path` with noise, which starts `pause_seconds` before it and ends as long after."""
        place, own, added, samples, length = self._rng.random(), 0.0, 0.0, 0, 0
        for values, _ in recordings.sound_blocks(path):
            own, samples = own + np.square(values, dtype=float).mean(axis=1).sum(), samples + len(values)
        for _, noise, _ in self._beside(path, pause_seconds, place):
            added, length = added + np.square(noise, dtype=float).sum(), length + len(noise)
        gain = math.sqrt(own / samples / max(added / length, 1e-30) / 10 ** (self.snr / 10))
        for values, noise, rate in self._beside(path, pause_seconds, place):
            yield values + gain * noise[:, None], rate

    def _beside(self, path: str, pause: float, place: float) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        done = 0
        for values, rate in _with_pauses(path, pause):
            loop = self._loop(rate)
            start, done = int(place * len(loop)) + done, done + len(values)
            yield values, loop[np.arange(start, start + len(values)) % len(loop)], rate

    def _at_rate(self, rate: int) -> np.ndarray:
        each = (scipy.signal.resample_poly(samples, rate, own_rate) for samples, own_rate in self._sounds)
        return np.concatenate([samples / max(samples.std(), 1e-30) for samples in each], dtype=np.float32)


def _with_pauses(path: str, seconds: float) -> Iterator[Block]:
    pause = None
    for values, rate in recordings.sound_blocks(path):
        if pause is None:
            yield (pause := (np.zeros((round(seconds * rate), values.shape[1]), np.float32), rate))
        yield values, rate
    assert pause is not None
    yield pause


def _sounding(path: str, seconds: float) -> Block:
    """The first channel of a file's first `seconds`, without silent pieces."""
    blocks, count = [], 0
    with closing(decoding.audio_blocks(path)) as stream:
        for values, rate in stream:
            blocks.append(values[:, 0])
            if (count := count + len(values)) >= seconds * rate:
                break
    samples = np.concatenate(blocks)[: math.ceil(seconds * rate)]
    pieces = np.pad(samples, (0, -len(samples) % _SAMPLES_PER_PIECE)).reshape(-1, _SAMPLES_PER_PIECE)
    return pieces[np.ptp(pieces, axis=1) > _SILENT * np.abs(samples).max()].ravel(), rate
