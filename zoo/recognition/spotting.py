"""Finds a recogniser's words in a recording of any length, or in sound as it arrives."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core import products
from zoo.kinds.audio import front_end, recordings
from zoo.kinds.audio.decoding import Block
from zoo.kinds.audio.front_end import BANDS, NATIVE_RATE
from zoo.recognition.detector import STRIDE, TILE, Detector, Peaks, State, threshold_of

_FRAMES_AT_ONCE = 1024 * STRIDE
NO_PEAKS = Peaks(*(np.zeros(0, dtype) for dtype in ("float32", "float32", "int32", "int64", "int64")))


class Event(NamedTuple):
    """A word that was heard, from `start` to `end` in seconds. `score` is its log-odds against all else."""

    start: float
    end: float
    label: str
    score: float


class Spotter:
    """Finds words in sound as it arrives, in constant memory. How the sound is cut up changes nothing.

    Args:
        model: A recogniser of speech.
        threshold: The score that a word must reach. By default, the model's own.
        rate: The sampling rate, in hertz.

    Example:
        >>> spotter = zoo.Spotter(zoo.load("pbn_keywords"))
        >>> for chunk in microphone:
        ...     for event in spotter.feed(chunk):
        ...         print(event.label)
    """

    def __init__(self, model: Any, threshold: float | None = None, rate: int = NATIVE_RATE) -> None:
        self._finder = PeakFinder(model, rate)
        self.model, self.threshold, self.rate = model, threshold_of(model, threshold), rate
        self._odd_byte = b""

    def feed(self, sound: ArrayLike | bytes) -> list[Event]:
        """Takes in the next `sound`, and returns the events that have become certain.

        It is an array [samples] or [samples, channels], or bytes of 16-bit little-endian mono samples.
        """
        if isinstance(sound, bytes | bytearray):
            stored = self._odd_byte + sound
            sound, self._odd_byte = np.frombuffer(stored, "<i2", len(stored) // 2), stored[len(stored) & ~1 :]
        found = (self._finder.add(block, self.threshold) for block in recordings.as_blocks(sound))
        return [event for peaks in found for event in self._events(peaks)]

    def finish(self) -> list[Event]:
        """Ends the recording, and returns its last events. The next sound starts another, at time 0."""
        events = self._events(self._finder.finish())
        self._finder, self._odd_byte = PeakFinder(self.model, self.rate), b""
        return events

    def _events(self, peaks: Peaks) -> list[Event]:
        if peaks is NO_PEAKS:
            return []
        peaks = peaks.rows(peaks.are_events(self.threshold))
        labels = [self.model.classes[label] for label in peaks.label]
        return list(
            map(Event, peaks.start.tolist(), peaks.end.tolist(), labels, peaks.score.tolist(), strict=True)
        )


def spot(
    model: Any,
    recording: str | os.PathLike | ArrayLike,
    threshold: float | None = None,
    rate: int = NATIVE_RATE,
) -> list[Event]:
    """The words in a whole recording, in order.

    Args:
        model: A recogniser of speech.
        recording: A sound file of any length, or what `Spotter.feed` takes.
        threshold: The score that a word must reach. By default, the model's own.
        rate: The sampling rate of an array, in hertz. A file has its own.

    Example:
        >>> zoo.spot(zoo.load("pbn_keywords"), "kitchen.flac")
        [Event(start=3.152, end=3.52, label='go', score=4.6)]
    """
    if isinstance(recording, str | os.PathLike):
        return list(events_in_file(model, os.fspath(recording), threshold))
    spotter = Spotter(model, threshold, rate)
    return spotter.feed(recording) + spotter.finish()


def events_in_file(model: Any, path: str, threshold: float | None = None) -> Iterator[Event]:
    """What `spot` finds with `model` and `threshold` in the file at `path`, while it is being read."""
    spotter = None
    for values, rate in recordings.sound_blocks(path):
        spotter = spotter or Spotter(model, threshold, rate)
        yield from spotter.feed(values)
    assert spotter is not None
    yield from spotter.finish()


class PeakFinder:
    """Runs a `Detector` of `model` over one recording at `rate` hertz, and keeps what can be an event."""

    def __init__(self, model: Any, rate: int) -> None:
        self._detector, self._state = _detector(model)
        self.framer = recordings.Framer(rate, STRIDE)

    def add(self, samples: np.ndarray, lowest: float = -math.inf) -> Peaks:
        """The peaks that the next `samples` settle, timed in seconds. Those below `lowest` may be lost."""
        return self._peaks(*self.framer.add(samples), lowest)

    def finish(self) -> Peaks:
        """The recording's last peaks."""
        return self._peaks(*self.framer.finish(self._detector.closing_frames), -math.inf)

    def _peaks(self, stretch: np.ndarray, frames: int, lowest: float) -> Peaks:
        if not frames:
            return NO_PEAKS
        framer = self.framer
        step = _traced(self._detector, (framer.window, framer.hop), frames <= TILE * STRIDE)
        self._state, found = step(*self._state, tf.constant(stretch))
        if found.score.numpy().max() < lowest:
            return NO_PEAKS
        peaks = _possible_events(found)
        start, end = (np.clip(hops * framer.hop / framer.rate, 0, framer.seconds) for hops in peaks[-2:])
        return peaks._replace(start=start.round(3), end=end.round(3))


def peaks_of(model: Any, sound: Iterable[Block]) -> tuple[Peaks, float]:
    """All peaks of `model` in the blocks of one recording's `sound`, timed in seconds, and its length."""
    finder, found = None, []
    for values, rate in sound:
        finder = finder or PeakFinder(model, rate)
        found.append(finder.add(values))
    assert finder is not None
    return joined([*found, finder.finish()]), finder.framer.seconds


def peaks_in_power(model: Any, power: np.ndarray) -> Iterator[Peaks]:
    """The same for a recording's mel `power` [frames, bands], in pieces and timed in hops."""
    detector, state = _detector(model)
    power = np.pad(power, [(0, detector.closing_frames + -len(power) % STRIDE), (0, 0)])
    for start in range(0, len(power), _FRAMES_AT_ONCE):
        piece = tf.constant(power[start : start + _FRAMES_AT_ONCE], tf.float32)
        state, found = _traced(detector, None, False)(*state, piece)
        yield _possible_events(found)


def joined(parts: Iterable[Peaks]) -> Peaks:
    """The rows of all `parts`."""
    return Peaks(*map(np.concatenate, zip(NO_PEAKS, *parts, strict=True)))


def _possible_events(found: Peaks) -> Peaks:
    peaks = Peaks(*(field.numpy() for field in found))
    return peaks.rows(peaks.score > peaks.earlier)


@functools.lru_cache(maxsize=8)
def _detector(model: Any) -> tuple[Detector, State]:
    detector = Detector(model)
    return detector, detector.start()


@functools.lru_cache(maxsize=32)
def _traced(
    detector: Detector, frame_sizes: tuple[int, int] | None, one_tile: bool
) -> Callable[..., tuple[State, Peaks]]:
    """A step from samples, or from power if there are no `frame_sizes`. All streams share it.

    A call costs more than a chunk's arithmetic, so the front end is in the same graph.
    """

    @tf.function(autograph=False)
    def step(*inputs: tf.Tensor) -> tuple[State, Peaks]:
        *state, sound = inputs
        with products.for_any_device():
            power = front_end.whole_frames_power(sound, *frame_sizes)[0] if frame_sizes else sound
        return detector.step(State(*state), power, one_tile=one_tile)

    sound = tf.TensorSpec([1, None, None] if frame_sizes else [None, BANDS])
    with products.for_this_call():
        return step.get_concrete_function(*map(tf.TensorSpec.from_tensor, detector.start()), sound)
