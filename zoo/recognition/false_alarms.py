"""The spotting threshold that gives a wanted rate of false alarms."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from zoo.core.errors import InputError
from zoo.kinds.audio import front_end
from zoo.recognition.detector import Peaks
from zoo.recognition.spotting import joined, peaks_in_power

# So many of the highest peaks make the tail.
_TAIL = 30
# Fewer peaks than this say nothing about a tail. Talk has about one a second.
_FEWEST_PEAKS = 10
# Keeps a threshold clear of the peak below it, which another machine may round otherwise.
_MARGIN = 1e-3


class OperatingPoint(NamedTuple):
    """A threshold, and what it rests on."""

    threshold: float
    hours: float
    """How long the background lasts."""
    false_alarms: int
    """How many events the background gives at the threshold."""
    extrapolated: bool
    """Whether the background was too short to hold even one event at the wanted rate."""


def threshold_for(model: Any, backgrounds: Iterable[np.ndarray], per_hour: float) -> OperatingPoint:
    """The threshold at which sound like the backgrounds gives at most so many false alarms an hour.

    Args:
        model: A recogniser of speech.
        backgrounds: Recordings without any of its words, each as mel power [frames, bands].
        per_hour: How many false alarms an hour may have, of all words together.
    """
    found: list[Peaks] = []
    frames = 0
    for power in backgrounds:
        found += peaks_in_power(model, power)
        frames += len(power)
    return operating_point(joined(found), frames * front_end.HOP_SECONDS / 3600, per_hour)


def operating_point(peaks: Peaks, hours: float, per_hour: float) -> OperatingPoint:
    """The same from the `peaks` in so many `hours` of background, for that many false alarms `per_hour`."""
    if not 0 < per_hour < math.inf:
        raise InputError(f"`false_alarms_per_hour` must be above 0, not {per_hour}.")
    scores, allowed = np.sort(peaks.score)[::-1], per_hour * hours
    if len(scores) < _FEWEST_PEAKS:
        raise InputError("`negatives` holds too little sound to set a threshold by. Add minutes of talk.")
    # At a threshold, the events are the peaks that reach it, less those whose earlier peak does too.
    hidden = np.searchsorted(np.sort(-peaks.earlier), -scores, side="right")
    too_many = np.arange(1, len(scores) + 1) - hidden > allowed
    threshold = float(scores[too_many.argmax()] + _MARGIN if too_many.any() else scores[-1])
    threshold = max(
        threshold, _from_tail(scores[peaks.earlier[np.argsort(-peaks.score)] < threshold], allowed)
    )
    return OperatingPoint(threshold, hours, int(peaks.are_events(threshold).sum()), allowed < 1)


def _from_tail(scores: np.ndarray, allowed: float) -> float:
    """What as long a background would top `allowed` times on average, if its tail is exponential.

    A few of the highest `scores` are too noisy to count by, and say nothing of rarer events. The k highest
    exceed the next by a sum S, and a new one then exceeds it by x with probability (1 + x / S)^−k. That
    allows for the error in the tail's scale. It can't allow for speakers or rooms that the background lacks.
    """
    count = min(_TAIL, len(scores) // 3)
    if allowed >= count:
        return -math.inf
    excess = np.sum(scores[:count] - scores[count], dtype=float)
    return float(scores[count] + excess * (((count + 1) / allowed) ** (1 / count) - 1))
