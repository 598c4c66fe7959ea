"""Training for real recordings, where words come among bangs, echoes, noise and talk."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from zoo.core import replicas
from zoo.core.products import matmul
from zoo.keyed import Keys
from zoo.kinds.audio.augment import (
    PER_ROW,
    SpeechAugmenter,
    curve,
    neighbours,
    on_rows,
    positions,
    warp_bands,
)
from zoo.kinds.audio.background import Background
from zoo.kinds.audio.front_end import BANDS, FLOOR, PAPER_FRAMES, relative_log, unheard_end
from zoo.kinds.audio.tape import Tape
from zoo.kinds.augmenter import Evidence

# The share of a batch that each sort of negative takes.
_SHARES = {
    "off centre": 0.06,
    "run together": 0.04,
    "mutants": 0.15,
    "phrases": 0.05,
    "words": 0.09,
    "noise": 0.03,
    "hard": 0.17,
}
# In this many frames an echo fades by 4.3 dB, which is a reverberation time of 0.55 s.
_ECHO_FRAMES = 2.5
_LOG_PER_DECIBEL = np.log(10) / 10


class RealWorldAugmenter(SpeechAugmenter):
    """Teaches a model to fire on one of its words in the middle of its window, and on nothing else.

    Args:
        background: Real sound to train against. Without it, all negatives are made from the batch.
        unheard: How many frames at the window's end a spotter does not wait for.
    """

    def __init__(self, background: Background | None = None, unheard: int = 0) -> None:
        self.unheard = unheard
        if unheard:
            # A spotter's windows are three frames apart, and it averages several.
            self.max_shift = 4.5
        self.background = background or Background(PAPER_FRAMES)
        self.held_out = self.background.held_out
        self.impostor_share = 0.08 if self.background.word_like else 0.3

    def among_impostors(
        self, x: tf.Tensor, labels: tf.Tensor, keys: Keys, evidence: Evidence
    ) -> tuple[tf.Tensor, tf.Tensor]:
        words, (x, labels) = x, self.add_impostors(x, labels, keys)
        background, draw, taken = self.background, keys.fold("negative").uniform(), 0.0

        def replace(name: str, make: Callable[..., tf.Tensor], inputs: Callable = lambda _: ()) -> None:
            nonlocal x, labels, taken
            rows = (draw >= taken) & (draw < taken + _SHARES[name])
            negatives = on_rows(rows, make, keys.fold(name), *inputs(rows))
            x, labels = tf.where(rows[:, None, None], negatives, x), tf.where(rows, -1, labels)
            taken += _SHARES[name]

        if self.unheard:
            quick = keys.fold("in a row").chance(0.12)
            x = tf.where(quick[:, None, None], on_rows(quick, _in_a_row, keys, x, neighbours(words, 2)), x)
        replace("off centre", _off_centre, lambda _: [words])
        if talk := background.talk:
            replace("phrases", lambda keys: _phrase(talk.windows(keys), keys))
        else:
            replace("run together", _run_together, lambda _: [words, neighbours(words, -1)])
        if not background.word_like:
            replace("mutants", _mutant, lambda _: [words, neighbours(words, 3)])
        for name, tape in ("words", background.words), ("noise", background.noise):
            if tape:
                replace(name, lambda keys, tape=tape: relative_log(tape.windows(keys)))
        if tape := background.word_like:
            hardest = partial(self._hardest, tape, keys.fold("candidates"), evidence)
            replace("hard", lambda _, x: x, lambda rows: [hardest(rows)])
        x = self.distort(_with_own_room(x, keys), keys)
        return tf.where(keys.fold("early").chance(0.8, PER_ROW), unheard_end(x, self.unheard), x), labels

    def _hardest(self, tape: Tape, keys: Keys, evidence: Evidence, rows: tf.Tensor) -> tf.Tensor:
        """Each row draws a window of `tape`, and the `rows` get those that most pass for a word.

        The windows are in other voices already, since a network soon knows hours of talk by heart.
        """
        x = self.other_voice(relative_log(_with_a_pause(tape.windows(keys), keys)), keys)
        hardness = tf.reduce_max(evidence(unheard_end(x, self.unheard)), axis=1)
        order = tf.cast(tf.argsort(replicas.gather(hardness), direction="DESCENDING"), tf.int64)
        ranks = tf.cast(tf.cumsum(replicas.gather(tf.cast(rows, tf.float32)), exclusive=True), tf.int64)
        chosen = tf.gather(order, tf.gather(ranks, replicas.rows(rows)))
        return tf.ensure_shape(tf.gather(replicas.gather(x), chosen), x.shape)

    def surroundings(self, speech: tf.Tensor, keys: Keys) -> tf.Tensor:
        """The room's echo, a bang now and then, and real noise and distant talk where there are any."""
        # Each has a name, a maker, a chance, and its least and greatest level in decibels.
        sources: list[tuple] = [("echo", _echo, 0.25, -20, -3), ("bang", _bang, 0.12, -10, 22)]
        if noise := self.background.noise:
            sources.append(("noise", partial(_as_loud, noise), 0.6, -28, 2))
        if talk := self.background.talk:
            sources.append(("distant talk", partial(_as_loud, talk), 0.1, -30, -12))
        sound = super().surroundings(speech, keys)
        for name, make, chance, low, high in sources:
            own = keys.fold(name)
            gain = tf.exp(_LOG_PER_DECIBEL * own.fold("decibels").uniform(PER_ROW, low, high))
            sound += gain * on_rows(own.fold("happens").chance(chance), make, own, speech)
        return sound


def _with_a_pause(talk: tf.Tensor, keys: Keys) -> tf.Tensor:
    """Half of the windows of `talk` begin or end a sentence, which is where a spotter most often errs."""
    side, times = tf.sign(keys.fold("pause side").uniform(PER_ROW, -1, 1)), positions(talk.shape[1])[:, None]
    fade = tf.sigmoid(keys.fold("pause").uniform(PER_ROW, 8, 22) - side * (times - talk.shape[1] / 2))
    return talk * tf.where(keys.fold("paused").chance(0.5, PER_ROW), fade, 1.0)


def _off_centre(keys: Keys, x: tf.Tensor) -> tf.Tensor:
    return _shifted(x, keys, 0.25 * x.shape[1], 0.55 * x.shape[1])


def _in_a_row(keys: Keys, x: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """`x`, with the `other` word a short pause before or after it."""
    return tf.maximum(x, _shifted(other, keys, 0.53 * x.shape[1], 0.7 * x.shape[1]))


def _shifted(x: tf.Tensor, keys: Keys, least: float, most: float) -> tf.Tensor:
    """`x`, earlier or later by from `least` to `most` frames, with silence in what that leaves empty."""
    frames = x.shape[1]
    shift = tf.sign(keys.fold("side").uniform([1], -1, 1)) * keys.uniform([1], least, most)
    places = tf.clip_by_value(tf.round(positions(frames) + shift) + 1, 0, frames + 1)
    padded = tf.pad(x, [[0, 0], [1, 1], [0, 0]], constant_values=np.log(FLOOR))
    return tf.gather(padded, tf.cast(places, tf.int64), batch_dims=1)


def _run_together(keys: Keys, x: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """Parts of two words, as a window holds them in running talk."""
    return tf.maximum(_off_centre(keys, x), _off_centre(keys.fold("other"), other))


def _mutant(keys: Keys, x: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """A word that rhymes with `x` or begins like it: one of its sounds is a bent one of the `other` word."""
    frames, distance = x.shape[1], keys.fold("place").uniform(PER_ROW, -9, 9)
    bent = warp_bands(_shifted(other, keys, 0, 10), positions(BANDS) + 2 * curve(keys.fold("vowel"), BANDS))
    reach = keys.fold("reach").uniform(PER_ROW, 5, 10)
    return x + (bent - x) * tf.sigmoid(reach - tf.abs(positions(frames)[:, None] - frames / 2 - distance))


def _phrase(talk: tf.Tensor, keys: Keys) -> tf.Tensor:
    """A syllable or two of `talk` between pauses, which is an unknown word of endless variety."""
    frames = talk.shape[1]
    reach = keys.fold("phrase length").uniform(PER_ROW, 7, 0.3 * frames)
    return relative_log(talk * tf.sigmoid(1.5 * (reach - tf.abs(positions(frames)[:, None] - frames / 2))))


def _with_own_room(x: tf.Tensor, keys: Keys) -> tf.Tensor:
    """Half the time, a clip's noise goes on past its ends. Else digital silence would give a word away."""
    silent = tf.cast(tf.reduce_max(x, axis=2, keepdims=True) < np.log(FLOOR) + 0.01, x.dtype)
    # The frames at a clip's very ends are partly silent, and would make the room seem too quiet.
    edge = silent + tf.roll(silent, 3, axis=1) + tf.roll(silent, -3, axis=1) > 0
    room = tf.reduce_min(tf.where(edge, 0.0, x), axis=1, keepdims=True)
    filled = edge & keys.fold("own room").chance(0.5, PER_ROW) & (room < -4)
    return tf.where(
        filled, tf.maximum(x, room + keys.fold("own noise").uniform([x.shape[1], 1], 0.3, 1.2)), x
    )


def _echo(_: Keys, speech: tf.Tensor) -> tf.Tensor:
    frames = speech.shape[1]
    delays = positions(frames)[:, None] - positions(frames)
    decay = tf.where(delays > 0, tf.exp(-tf.abs(delays) / _ECHO_FRAMES), 0.0)
    return matmul(tf.broadcast_to(decay, [tf.shape(speech)[0], frames, frames]), speech)


def _bang(keys: Keys, speech: tf.Tensor) -> tf.Tensor:
    """A slam, clap or click before or after the word, whose loudest cell is as loud as the word's."""
    frames, side = speech.shape[1], tf.sign(keys.fold("side").uniform(PER_ROW, -1, 1.5))
    onset = frames / 2 - 3 + side * keys.fold("onset").uniform(PER_ROW, 12, frames / 2 + 6)
    since = positions(frames)[:, None] - onset
    envelope = tf.minimum(4 * since, -since / tf.exp(keys.fold("decay").uniform(PER_ROW, -0.7, 1.8)))
    tilt = keys.fold("tilt").uniform(PER_ROW, -0.5, 0.2) * positions(BANDS)
    colour = tilt + curve(keys.fold("colour"), BANDS)[:, None, :]
    colour -= tf.reduce_max(colour, axis=2, keepdims=True)
    return tf.exp(envelope) * (tf.exp(colour) * tf.reduce_max(speech, axis=[1, 2], keepdims=True))


def _as_loud(tape: Tape, keys: Keys, speech: tf.Tensor) -> tf.Tensor:
    """Sound from `tape` through some microphone, with the mean power of `speech`."""
    sound = tape.windows(keys) * tf.exp(curve(keys.fold("colour"), BANDS))[:, None, :]
    return sound * (_mean(speech) / _mean(sound))


def _mean(power: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(power, axis=[1, 2], keepdims=True)
