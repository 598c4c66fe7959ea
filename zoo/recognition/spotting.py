"""Finds a recogniser's words in a recording of any length, or in sound as it arrives."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core import products
from zoo.kinds.audio import recordings
from zoo.kinds.audio.decoding import Block
from zoo.kinds.audio.front_end import BANDS, NATIVE_RATE
from zoo.recognition.detector import STRIDE, Detector, Peaks, State, threshold_of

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
        self._finder, self._framer = PeakFinder(model), recordings.Framer(rate)
        self.model, self.threshold, self.rate = model, threshold_of(model, threshold), rate
        self._odd_byte = b""

    def feed(self, sound: ArrayLike | bytes) -> list[Event]:
        """Takes in the next `sound`, and returns the events that have become certain.

        It is an array [samples] or [samples, channels], or bytes of 16-bit little-endian mono samples.
        """
        if isinstance(sound, bytes | bytearray):
            stored = self._odd_byte + sound
            sound, self._odd_byte = np.frombuffer(stored, "<i2", len(stored) // 2), stored[len(stored) & ~1 :]
        found = (self._finder.add(self._framer.add(block)) for block in recordings.as_blocks(sound))
        return [event for peaks in found for event in self._events(peaks)]

    def finish(self) -> list[Event]:
        """Ends the recording, and returns its last events. The next sound starts another, at time 0."""
        events = self._events(self._finder.finish(self._framer.finish()))
        self._framer, self._odd_byte = recordings.Framer(self.rate), b""
        return events

    def _events(self, peaks: Peaks) -> list[Event]:
        peaks = in_seconds(peaks.rows(peaks.are_events(self.threshold)), self._framer)
        labels = [self.model.classes[label] for label in peaks.label]
        return list(map(Event, peaks.start.tolist(), peaks.end.tolist(), labels, peaks.score.tolist()))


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
    """Runs a `Detector` of `model` over mel power that comes in pieces, and keeps what can be an event."""

    def __init__(self, model: Any) -> None:
        self._detector, self._start, self._step = _traced(model)
        self._state, self._waiting = self._start, np.zeros((0, BANDS), np.float32)

    def add(self, power: np.ndarray) -> Peaks:
        """The peaks that the next frames of `power` settle."""
        power = np.concatenate([self._waiting, power], dtype=np.float32)
        whole = len(power) - len(power) % STRIDE
        self._waiting = power[whole:]
        if not whole:
            return NO_PEAKS
        self._state, found = self._step(*self._state, tf.constant(power[:whole]))
        peaks = Peaks(*(field.numpy() for field in found))
        return peaks.rows(peaks.score > peaks.earlier)

    def finish(self, power: np.ndarray) -> Peaks:
        """The same for the last frames of `power`. The next ones start another recording."""
        peaks = self.add(np.pad(power, [(0, self._detector.closing_frames), (0, 0)]))
        self._state, self._waiting = self._start, self._waiting[:0]
        return peaks


def peaks_of(model: Any, sound: Iterable[Block]) -> tuple[Peaks, float]:
    """All peaks of `model` in the blocks of one recording's `sound`, timed in seconds, and its length."""
    finder, framer, found = PeakFinder(model), None, []
    for values, rate in sound:
        framer = framer or recordings.Framer(rate)
        found.append(finder.add(framer.add(values)))
    assert framer is not None
    return in_seconds(joined([*found, finder.finish(framer.finish())]), framer), framer.seconds


def in_seconds(peaks: Peaks, framer: recordings.Framer) -> Peaks:
    """`peaks`, with times in seconds that lie within the sound that `framer` has had."""
    start, end = (np.clip(hops * framer.hop_seconds, 0, framer.seconds).round(3) for hops in peaks[-2:])
    return peaks._replace(start=start, end=end)


def joined(parts: Iterable[Peaks]) -> Peaks:
    """The rows of all `parts`."""
    return Peaks(*map(np.concatenate, zip(NO_PEAKS, *parts, strict=True)))


@functools.lru_cache(maxsize=4)
def _traced(model: Any) -> tuple[Detector, State, Callable[..., tuple[State, Peaks]]]:
    """One trace for all streams and sizes. It reads the model's weights as they are at each call."""
    detector = Detector(model)
    start = detector.start()

    @tf.function(autograph=False)
    def step(*inputs: tf.Tensor) -> tuple[State, Peaks]:
        return detector.step(State(*inputs[:-1]), inputs[-1])

    specs = *map(tf.TensorSpec.from_tensor, start), tf.TensorSpec([None, BANDS])
    with products.for_this_call():
        return detector, start, step.get_concrete_function(*specs)
