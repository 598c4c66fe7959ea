"""The sound that a spotter must ignore: other words, running talk and noise."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np

from zoo.core.errors import InputError
from zoo.kinds.audio import front_end
from zoo.kinds.audio.recordings import power_blocks
from zoo.kinds.audio.tape import Tape

log = logging.getLogger(__name__)

MAX_HOURS = 100
# A recording of more than this many windows is running talk, and a shorter one is a word.
_WINDOWS_OF_A_WORD = 2
_HELD_OUT_SHARE = 0.25
_LEAST_HELD_OUT, _MOST_HELD_OUT = front_end.frames_for(60), front_end.frames_for(3600)


class Background:
    """Tapes to train with. One that has no recordings is None.

    Args:
        frames: The length of the model's window.
        negatives: Mel power [frames, bands] of each recording of other words or talk.
        noise: The same for noise.
    """

    def __init__(
        self, frames: int, negatives: Sequence[np.ndarray] = (), noise: Sequence[np.ndarray] = ()
    ) -> None:
        negatives, noise = ([power for power in group if power.any()] for group in (negatives, noise))
        longest = _WINDOWS_OF_A_WORD * frames
        words = [power for power in negatives if len(power) <= longest]
        talk, self.held_out = _split([power for power in negatives if len(power) > longest])
        middles = [_middle_of_word(power) for power in words]
        self.words = Tape(words, frames, middles) if words else None
        likely = [*middles, *(_word_like_frames(power, frames) for power in (*talk, *noise))]
        self.word_like = Tape([*words, *talk, *noise], frames, likely) if negatives else None
        self.talk, self.noise = (
            Tape(group, frames, [np.flatnonzero(power.any(axis=1)) for power in group]) if group else None
            for group in (talk, noise)
        )


def read_all(paths: Iterable[str], skip_bad_files: bool) -> list[np.ndarray]:
    """The mel power of the file at each of `paths`. With `skip_bad_files`, unreadable ones are left out."""
    recordings, room = [], front_end.frames_for(3600 * MAX_HOURS)
    for path in list(paths):
        blocks = []
        try:
            for block in power_blocks(path):
                blocks.append(block)
                if (room := room - len(block)) < 0:
                    break
        except InputError as error:
            if not skip_bad_files:
                raise InputError(f"{error} `skip_bad_files` leaves such files out.") from error
            log.warning("Left out: %s", error)
            continue
        if room < 0:
            raise InputError(f"With {path}, `negatives` or `noise` is past the limit of {MAX_HOURS} hours.")
        recordings.append(np.concatenate(blocks))
    return recordings


def _split(talk: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The talk to train on, and its end, which is held out. Files in order of name keep speakers apart."""
    ends = np.cumsum([len(power) for power in talk])
    total = ends[-1] if talk else 0
    held_out = min(int(_HELD_OUT_SHARE * total), _MOST_HELD_OUT)
    cut = total - (held_out if held_out >= _LEAST_HELD_OUT else 0)
    halves = [
        np.split(power, [max(cut - end + len(power), 0)]) for power, end in zip(talk, ends, strict=True)
    ]
    return [first for first, _ in halves if first.any()], [last for _, last in halves if len(last)]


def _middle_of_word(power: np.ndarray) -> np.ndarray:
    """The frames of `power` around which most sound lies."""
    loudness = _smoothed(np.sqrt(power).sum(axis=1), np.hanning(front_end.PAPER_FRAMES))
    return np.flatnonzero(loudness >= 0.97 * loudness.max())


def _word_like_frames(power: np.ndarray, frames: int) -> np.ndarray:
    """Frames of `power`, drawn the more often the more of their window's sound lies in its middle.

    Most windows of talk are no danger, so this makes the search for hard ones several times as fruitful.
    """
    loudness = np.sqrt(power / power.max()).sum(axis=1)
    share = _smoothed(loudness, np.hanning(2 * frames // 3)) / (_smoothed(loudness, np.ones(frames)) + 1e-6)
    weights = np.cumsum(share**4)
    return np.searchsorted(weights, np.linspace(0, weights[-1], len(power), endpoint=False), "right")


def _smoothed(values: np.ndarray, taper: np.ndarray) -> np.ndarray:
    return np.convolve(values, taper)[len(taper) // 2 :][: len(values)]
