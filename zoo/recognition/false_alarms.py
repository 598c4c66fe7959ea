"""The spotting threshold that gives a wanted rate of false alarms."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import ndimage

from zoo.core.errors import InputError
from zoo.kinds.audio import front_end

# So many of the highest peaks make the tail.
_TAIL = 30


class OperatingPoint(NamedTuple):
    """A threshold, and what it rests on."""

    threshold: float
    hours: float
    """How long the background lasts."""
    false_alarms: int
    """How many events the background gives at the threshold."""
    extrapolated: bool
    """Whether the background was too short to count so rare an event."""


def threshold_for(model: Any, backgrounds: Iterable[np.ndarray], per_hour: float) -> OperatingPoint:
    """The threshold at which sound like the backgrounds gives at most so many false alarms an hour.

    Args:
        model: A recogniser of speech.
        backgrounds: Recordings without any of its words, each as mel power [frames, bands].
        per_hour: How many false alarms an hour may have, of all words together.
    """
    frames, tracks, hours = model.example_shape[0], [np.zeros(0)], 0.0
    evidence = model.graph(getattr(model, "evidence", model.logits))
    for power in backgrounds:
        hours += len(power) * front_end.HOP_SECONDS / 3600
        windows = tf.signal.frame(np.pad(power, [(frames // 2,) * 2, (0, 0)]), frames, 3, axis=0)
        each = [evidence(front_end.relative_log(windows[i : i + 512])) for i in range(0, len(windows), 512)]
        best = ndimage.uniform_filter1d(np.concatenate(each), 3, axis=0).max(axis=1)
        tracks.append(best[best == ndimage.maximum_filter1d(best, 21)])
    peaks = np.sort(np.concatenate(tracks))[::-1]
    if len(peaks) < 3:
        raise InputError("`negatives` holds too little sound to set a threshold by.")
    allowed, count = per_hour * hours, min(_TAIL, len(peaks) - 1)
    threshold = peaks[min(math.floor(allowed), len(peaks) - 1)] + 1e-3
    if allowed < count:
        excess = np.sum(peaks[:count] - peaks[count])
        threshold = max(threshold, peaks[count] + excess * ((count / allowed) ** (1 / count) - 1))
    return OperatingPoint(float(threshold), hours, int(np.sum(peaks >= threshold)), allowed < count)
