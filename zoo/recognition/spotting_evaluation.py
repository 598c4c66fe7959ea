"""Measures a spotter on recordings: misses against false alarms an hour, at any threshold."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from zoo.core import pictures
from zoo.core.errors import InputError
from zoo.data.recordings import Recording
from zoo.kinds.audio.noise import Noise
from zoo.kinds.audio.recordings import sound_blocks
from zoo.recognition.detector import NO_SCORE, Peaks, threshold_of
from zoo.recognition.spotting import joined, peaks_of

log = logging.getLogger(__name__)

# An event belongs to a word if its middle lies within so many seconds of it.
TOLERANCE = 0.5
# Noise goes on for this long on both sides of a clip.
PAUSE_SECONDS = 1.0
_BACKGROUND, _OTHER_WORD = -1, -1
_POINTS, _MOST_PER_HOUR = 40, 1000


@dataclass(frozen=True, eq=False)
class Hearing:
    """All that a model heard in a set of recordings, from which the figures at any threshold follow.

    Args:
        model: The recogniser.
        peaks: Those of all recordings.
        words: For each peak, the index of the word that it belongs to, or −1 in the background.
        labels: For each word, the index of its class, or −1 for a clip of another word.
        hours: How long the background lasts.
    """

    model: Any
    peaks: Peaks
    words: np.ndarray
    labels: np.ndarray
    hours: float

    @property
    def background(self) -> Peaks:
        """The peaks that belong to no word."""
        return self.peaks.rows(self.words == _BACKGROUND)

    def best_scores(self) -> np.ndarray:
        """The highest score at each command that has a peak, whatever the model took it for."""
        best = np.full(len(self.labels) + 1, NO_SCORE)
        np.maximum.at(best, self.words, self.peaks.score)
        return best[:-1][(self.labels != _OTHER_WORD) & (best[:-1] > NO_SCORE)]

    def figures(self, threshold: float | None = None) -> dict[str, Any]:
        """What happens at `threshold`, or else at the model's own. What can't be measured is left out."""
        threshold = threshold_of(self.model, threshold)
        (right, wrong), commands = self._events_at_words(threshold), self.labels != _OTHER_WORD
        figures: dict[str, Any] = {"threshold": threshold, "commands": (count := int(commands.sum()))}
        if count:
            found, mistaken = int(np.count_nonzero(right)), int(wrong[commands].sum())
            figures |= {
                "recall": found / count,
                "recall_interval": list(
                    map(float, scipy.stats.binomtest(found, count).proportion_ci(method="wilson"))
                ),
                "missed": count - found,
                "wrong": mistaken,
                "repeated": int(right.sum()) - found,
                "wrong_or_repeated_per_command": (mistaken + int(right.sum()) - found) / count,
                "recall_per_class": {
                    self.model.classes[label]: float(np.mean(right[self.labels == label] > 0))
                    for label in np.unique(self.labels[commands])
                },
            }
        if not commands.all():
            figures["other_words"] = int(np.sum(~commands))
            figures["other_words_let_in"] = float(np.mean(wrong[~commands] > 0))
        if self.hours:
            alarms = int(self.background.are_events(threshold).sum())
            # The exact 95% interval of a Poisson count.
            ends = (
                scipy.stats.gamma.ppf(0.025, alarms) if alarms else 0,
                scipy.stats.gamma.ppf(0.975, alarms + 1),
            )
            figures |= {
                "hours": self.hours,
                "false_alarms": alarms,
                "false_alarms_per_hour": alarms / self.hours,
                "false_alarms_per_hour_interval": [float(end / self.hours) for end in ends],
            }
        return figures

    def curve(self) -> list[dict[str, float]]:
        """Thresholds from no false alarm to many, each with its false alarms an hour and share of misses."""
        background, commands = self.background, np.sum(self.labels != _OTHER_WORD)
        if not (self.hours and commands):
            return []
        scores = np.sort(background.score)[::-1][: max(math.ceil(_MOST_PER_HOUR * self.hours), _POINTS)]
        ranks = (
            np.unique(np.geomspace(1, len(scores), _POINTS).round().astype(int)) - 1 if len(scores) else []
        )
        thresholds = np.unique(
            [*np.floor(1000 * scores[ranks] + 1, dtype=float) / 1000, threshold_of(self.model)]
        )
        return [
            {
                "threshold": threshold,
                "false_alarms_per_hour": float(background.are_events(threshold).sum() / self.hours),
                "miss_rate": float(1 - np.count_nonzero(self._events_at_words(threshold)[0]) / commands),
            }
            for threshold in thresholds[::-1].tolist()
        ]

    def _events_at_words(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """For each word, how many events have its label, and how many another."""
        events = self.peaks.are_events(threshold) & (self.words != _BACKGROUND)
        words, count = self.words[events], len(self.labels)
        right = self.peaks.label[events] == self.labels[words]
        return np.bincount(words[right], minlength=count), np.bincount(words[~right], minlength=count)


def listen(
    model: Any, recordings: Iterable[Recording], noise: Noise | None = None, skip_bad_files: bool = False
) -> Hearing:
    """Runs the spotter over each recording by itself.

    Args:
        model: A recogniser of speech.
        recordings: Clips, recordings with timed words, and ones without any. All but the clips and the
            words' own seconds is background.
        noise: What to mix into them all.
        skip_bad_files: Whether to leave out what can't be read.
    """
    found, words, seconds = [], [np.zeros(0, int)], 0.0
    labels: list[int] = []
    for recording in recordings:
        path, pause = recording.path, PAUSE_SECONDS * recording.is_clip
        try:
            peaks, length = peaks_of(model, noise.under(path, pause) if noise else sound_blocks(path))
        except InputError as error:
            if not skip_bad_files:
                raise
            log.warning("Left out: %s", error)
            continue
        spans = np.reshape([word[1:] for word in recording.words], [-1, 2])
        if np.any(spans[:, 0] >= length):
            raise InputError(
                f"{path} lasts {length:g} s, but a word in it is to start at {spans[:, 0].max():g}. "
                "Times are in seconds."
            )
        own = [
            model.classes.index(w.label) if w.label in model.classes else _OTHER_WORD for w in recording.words
        ]
        nearest = _nearest_words(peaks, spans, np.array(own, int))
        words.append(np.where(nearest == _BACKGROUND, _BACKGROUND, len(labels) + nearest))
        found.append(peaks)
        labels += own
        seconds += max(length - float(np.diff(np.minimum(spans, length)).sum()), 0)
    return Hearing(model, joined(found), np.concatenate(words), np.array(labels, int), seconds / 3600)


def picture(curve: Sequence[Mapping[str, float]], figures: Mapping[str, Any]) -> np.ndarray:
    """Draws a `curve` of misses against false alarms, and marks the point that `figures` describe."""
    figure = pictures.new_figure(6, 4)
    axes = figure.subplots()
    alarms, misses = np.transpose(
        [[each["false_alarms_per_hour"], 100 * each["miss_rate"]] for each in curve]
    )
    axes.plot(alarms, misses, drawstyle="steps-post")
    point = figures["false_alarms_per_hour"], 100 * (1 - figures["recall"])
    axes.plot(*point, "o", clip_on=False, label=f"threshold {figures['threshold']:.2f}")
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlim=(0, None), ylim=(0, None), xlabel="false alarms an hour", ylabel="commands missed (%)")
    axes.set_title(f"{figures['commands']} commands, and {figures['hours']:.2g} hours of background", size=10)
    axes.grid(alpha=0.3)
    axes.legend()
    return pictures.render(figure)


def _nearest_words(peaks: Peaks, spans: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The word that each peak belongs to. Of several within reach, one of its own label comes first."""
    if not len(spans):
        return np.full(len(peaks.score), _BACKGROUND)
    middles, order = (peaks.start + peaks.end)[:, None] / 2, np.argsort(spans[:, 0])
    near = order[np.clip(np.searchsorted(spans[order, 0], middles) + np.arange(-2, 2), 0, len(spans) - 1)]
    distances = np.maximum(spans[near, 0] - middles, middles - spans[near, 1]).clip(0)
    costs = np.where(distances > TOLERANCE, np.inf, distances + (labels[near] != peaks.label[:, None]))
    nearest = near[np.arange(len(near)), costs.argmin(axis=1)]
    return np.where(np.isfinite(costs.min(axis=1)), nearest, _BACKGROUND)
