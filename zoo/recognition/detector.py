"""The rule that turns a recogniser's evidence over time into events, as one step of a graph.

A window is scored every 48 ms. A word's score is its evidence, averaged over three windows, and a peak
is a window whose best score tops its neighbours'. A peak is an event if it reaches the threshold, and no
peak in the 0.4 s before it did. Peaks don't depend on the threshold, so one pass serves every threshold.
"""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from zoo.core.errors import InputError
from zoo.kinds.audio.front_end import BANDS
from zoo.kinds.audio.windows import Window

# Frames between two windows.
STRIDE = 3
# Odds of nine to one, for a model whose threshold was never set on background sound.
DEFAULT_THRESHOLD = 2.2
NO_SCORE = -1e30
# Averaging waits for one more window, and so does knowing a peak.
_DELAY = 2
# Windows that are scored together. More would speed up whole files, and slow down live sound.
TILE = 8


class Peaks(NamedTuple):
    """A row for each window, as tensors or arrays."""

    score: Any
    """`NO_SCORE` unless the window is a peak."""
    earlier: Any
    """The score of the highest peak just before, which may be of the same word."""
    label: Any
    start: Any
    """In hops from the start of the recording, like `end`."""
    end: Any

    def are_events(self, threshold: Any) -> Any:
        """Which of the rows are events at this `threshold`."""
        return (self.score >= threshold) & (self.earlier < threshold)

    def rows(self, chosen: Any) -> Peaks:
        """Only the rows that the mask `chosen` picks."""
        return Peaks(*(field[chosen] for field in self))


class State(NamedTuple):
    """What a step needs of the past. Its shapes never change."""

    power: tf.Tensor
    evidence: tf.Tensor
    windows: tf.Tensor
    """How many have been scored."""


def can_spot(model: Any) -> bool:
    """Whether `model` tells spoken words apart."""
    return hasattr(model, "evidence") and len(model.classes) > 1 and Window.of(model.preprocessor) is not None


def threshold_of(model: Any, given: float | None = None) -> float:
    """The threshold that is `given`, or else that of `model`, or else the default."""
    if given is not None and not math.isfinite(given):
        raise InputError(f"`threshold` must be a finite number, not {given}.")
    return float(next(t for t in (given, model.settings.spot_threshold, DEFAULT_THRESHOLD) if t is not None))


class Detector:
    """Finds peaks in mel power.

    Args:
        model: A recogniser of speech.
    """

    def __init__(self, model: Any) -> None:
        window = Window.of(model.preprocessor) if hasattr(model, "evidence") else None
        if window is None or not can_spot(model):
            raise InputError("Spotting takes a `model` that tells spoken words apart, such as pbn_keywords.")
        self.model, self.window = model, window
        # In windows. A longer phrase is recognised for longer, and can't be said again as soon.
        self._rest = max(round(0.55 * (window.frames - window.pause_frames) / STRIDE), 1)
        self.closing_frames = STRIDE * (math.ceil(window.heard / STRIDE) + _DELAY)
        """So much silence after a recording brings out its last peaks."""

    def start(self) -> State:
        """The state before a recording, which is taken to follow silence."""
        power = tf.zeros([self.window.heard + (_DELAY - 1) * STRIDE, BANDS])
        evidence = tf.fill([self._rest + 2 * _DELAY, len(self.model.classes)], NO_SCORE)
        return State(power, evidence, tf.zeros([], tf.int64))

    def step(
        self, state: State, power: tf.Tensor, exact: bool = True, one_tile: bool = False
    ) -> tuple[State, Peaks]:
        """Takes in more of a recording.

        Args:
            state: From `start`, or from the step before.
            power: The next frames, [a multiple of `STRIDE`, bands].
            exact: Whether scores must be the same to the last bit, however many frames a step gets. A
                caller that always passes the same number has no need of it.
            one_tile: Whether there are at most `TILE` rows to return, which saves a loop.

        Returns:
            The next state, and a row for every `STRIDE` frames.
        """
        count = (power.shape[0] or tf.shape(power)[0]) // STRIDE
        power, starts = tf.concat([state.power, power], 0), STRIDE * tf.range(count)
        newest = starts + _DELAY * STRIDE
        scored = (
            self._in_tiles(power, newest, state.windows, one_tile) if exact else self._evidence(power, newest)
        )
        evidence = tf.concat([state.evidence, scored], 0)

        mean = (evidence[:-2] + evidence[1:-1] + evidence[2:]) / 3
        best, label = tf.reduce_max(mean, axis=1), tf.argmax(mean, axis=1, output_type=tf.int32)
        peak = tf.where((best[1:-1] > best[:-2]) & (best[1:-1] >= best[2:]), best[1:-1], NO_SCORE)
        earlier = tf.reduce_max(tf.gather(peak, tf.range(count)[:, None] + tf.range(self._rest)), axis=1)

        heard = starts[:, None] + tf.range(self.window.heard + _DELAY * STRIDE)
        first, last, sounds = self.window.word_edges(tf.gather(tf.reduce_sum(power, axis=1), heard))
        origin = STRIDE * state.windows - state.power.shape[0] + tf.cast(starts, tf.int64)
        # A frame's centre lies half a hop before its number, and the word reaches half a hop beyond that.
        start, end = origin + tf.cast(first - 1, tf.int64), origin + tf.cast(last, tf.int64)
        score = tf.where(sounds, peak[self._rest :], NO_SCORE)
        following = State(power[STRIDE * count :], evidence[count:], state.windows + tf.cast(count, tf.int64))
        return following, Peaks(score, earlier, label[self._rest + 1 : -1], start, end)

    def _evidence(self, power: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
        x = self.window.examples(power, starts)
        evidence = tf.cast(self.model.evidence(self.model.shaped(x)), tf.float32)
        return tf.where(tf.math.is_finite(evidence), evidence, NO_SCORE)

    def _in_tiles(self, power: tf.Tensor, starts: tf.Tensor, before: tf.Tensor, one: bool) -> tf.Tensor:
        """Rounding depends on a batch's size and a row's place in it, so a window's number decides both."""
        count, shift = tf.size(starts), tf.cast(before % TILE, tf.int32)
        rows, first_tile = tf.range(count), (tf.range(TILE) - shift) % TILE

        def scored(first_row: tf.Tensor | int) -> tf.Tensor:
            return self._evidence(power, tf.gather(starts, tf.minimum(first_row + first_tile, count - 1)))

        if one:
            return tf.gather(scored(0), (rows + shift) % TILE)
        tile = tf.TensorSpec([TILE, len(self.model.classes)])
        each = tf.map_fn(scored, tf.range(0, count, TILE), parallel_iterations=1, fn_output_signature=tile)
        return tf.gather_nd(each, tf.stack([rows // TILE, (rows + shift) % TILE], axis=1))
