"""Training for real recordings, where words come among bangs, echoes, noise and talk."""

import numpy as np
import tensorflow as tf

from zoo.core import replicas
from zoo.core.products import matmul
from zoo.keyed import Keys
from zoo.kinds.audio.augment import PER_ROW, SpeechAugmenter, curve, positions
from zoo.kinds.audio.background import Background
from zoo.kinds.audio.front_end import BANDS, FLOOR, PAPER_FRAMES, relative_log
from zoo.kinds.audio.tape import Tape
from zoo.kinds.augmenter import Evidence

# The share of a batch that each sort of negative takes.
SHARES = {
    "off centre": 0.07,
    "run together": 0.04,
    "words": 0.12,
    "talk": 0.14,
    "phrases": 0.05,
    "noise": 0.03,
}
# How many windows each row of a batch adds to those among which the hardest are sought.
CANDIDATES = {"words": 1, "talk": 2}
# In this many frames an echo fades by 4.3 dB, which is a reverberation time of 0.55 s.
_ECHO_FRAMES = 2.5
_LOG_PER_DECIBEL = np.log(10) / 10
SNR = (0.0, 30.0)
NOISE_CHANCE = 0.6


class RealWorldAugmenter(SpeechAugmenter):
    """Teaches a model to fire on one of its words in the middle of its window, and on nothing else.

    Args:
        background: Real sound to train against. Without it, all negatives are made from the batch.
    """

    # A spotter's windows are three frames apart, and it averages several.
    max_shift = 4.5

    def __init__(self, background: Background | None = None) -> None:
        self.background = background or Background(PAPER_FRAMES)
        self.held_out = self.background.held_out
        self.impostor_share = 0.08 if self.background.words or self.background.talk else 0.18

    def among_impostors(
        self, x: tf.Tensor, labels: tf.Tensor, keys: Keys, evidence: Evidence
    ) -> tuple[tf.Tensor, tf.Tensor]:
        frames, background = x.shape[1], self.background
        words, (x, labels) = x, self.add_impostors(x, labels, keys)
        draw, taken = keys.fold("negative").uniform(), 0.0

        def share(name: str) -> tf.Tensor:
            nonlocal taken
            taken += SHARES[name]
            return (draw >= taken - SHARES[name]) & (draw < taken)

        beside = _shifted(words, keys.fold("beside"), 0.25 * frames, 0.6 * frames)
        negatives = [(share("off centre"), beside)]
        if background.talk:
            negatives.append((share("phrases"), _phrase(background.talk.windows(keys.fold("phrase")), keys)))
        else:
            negatives.append((share("run together"), tf.maximum(beside, _of_neighbour(words, keys))))
        for name, tape in ("words", background.words), ("talk", background.talk):
            if tape:
                rows = share(name)
                negatives.append((rows, _hardest(tape, rows, keys.fold(name), CANDIDATES[name], evidence)))
        if background.noise:
            negatives.append(
                (share("noise"), relative_log(background.noise.windows(keys.fold("mere noise"))))
            )
        for rows, negative in negatives:
            x, labels = tf.where(rows[:, None, None], negative, x), tf.where(rows, -1, labels)
        return self.distort(_with_own_room(x, keys), keys), labels

    def surroundings(self, speech: tf.Tensor, keys: Keys) -> tf.Tensor:
        """The room's echo, a bang now and then, and real noise and distant talk where there are any."""
        frames, level = speech.shape[1], _mean(speech)
        delays = positions(frames)[:, None] - positions(frames)
        decay = tf.where(delays > 0, tf.exp(-tf.abs(delays) / _ECHO_FRAMES), 0.0)
        echo = matmul(tf.broadcast_to(decay, [tf.shape(speech)[0], frames, frames]), speech)
        sound = super().surroundings(speech, keys) + _gain(keys.fold("echo"), 0.25, -20, -3) * echo
        sound += _bang(keys.fold("bang"), frames) * tf.reduce_max(speech, axis=[1, 2], keepdims=True)
        for name, tape, chance, low, high in [
            ("noise", self.background.noise, NOISE_CHANCE, -SNR[1], -SNR[0]),
            ("distant talk", self.background.talk, 0.1, -30, -12),
        ]:
            if tape:
                noise = tape.windows(keys.fold(f"added {name}"))
                noise *= tf.exp(curve(keys.fold(f"colour of {name}"), BANDS))[:, None, :]
                sound += noise * (
                    _gain(keys.fold(f"level of {name}"), chance, low, high) * level / _mean(noise)
                )
        return sound


def _hardest(tape: Tape, rows: tf.Tensor, keys: Keys, candidates: int, evidence: Evidence) -> tf.Tensor:
    """Windows of `tape`. The `rows` get those that the model most takes for a word, of the global batch's."""
    starts = tape.starts(keys, candidates)
    hardness = tf.reduce_max(evidence(relative_log(tape.cut(starts))), axis=1)
    order = tf.argsort(replicas.gather(hardness), direction="DESCENDING", stable=True)
    ranks = tf.cumsum(replicas.gather(tf.cast(rows, tf.int64)), exclusive=True)
    chosen = tf.gather(order, tf.gather(ranks, replicas.rows(rows)))
    return relative_log(tape.cut(tf.gather(tf.reshape(replicas.gather(starts), [-1]), chosen)))


def _shifted(x: tf.Tensor, keys: Keys, least: float, most: float) -> tf.Tensor:
    """`x`, earlier or later by from `least` to `most` frames, with silence in what that leaves empty."""
    shift = tf.sign(keys.fold("side").uniform([1], -1, 1)) * keys.uniform([1], least, most)
    places = tf.clip_by_value(tf.round(positions(x.shape[1]) + shift) + 1, 0, x.shape[1] + 1)
    padded = tf.pad(x, [[0, 0], [1, 1], [0, 0]], constant_values=np.log(FLOOR))
    return tf.gather(padded, tf.cast(places, tf.int64), batch_dims=1)


def _of_neighbour(x: tf.Tensor, keys: Keys) -> tf.Tensor:
    """The next row's word, off centre."""
    other = tf.gather(tf.roll(replicas.gather(x), -1, axis=0), replicas.rows(x))
    return _shifted(other, keys.fold("neighbour"), 0.25 * x.shape[1], 0.5 * x.shape[1])


def _phrase(talk: tf.Tensor, keys: Keys) -> tf.Tensor:
    """A syllable or two of `talk` between pauses, which is an unknown word of endless variety."""
    frames = talk.shape[1]
    reach = keys.fold("phrase length").uniform(PER_ROW, 7, 0.3 * frames)
    return relative_log(talk * tf.sigmoid(1.5 * (reach - tf.abs(positions(frames)[:, None] - frames / 2))))


def _with_own_room(x: tf.Tensor, keys: Keys) -> tf.Tensor:
    """Half the time, a clip's noise goes on past its ends. Else digital silence would give a word away."""
    silent = tf.reduce_max(x, axis=2, keepdims=True) < np.log(FLOOR) + 0.01
    # The frames at a clip's very ends are partly silent, and would make the room seem too quiet.
    edge = silent | tf.roll(silent, 3, axis=1) | tf.roll(silent, -3, axis=1)
    room = tf.reduce_min(tf.where(edge, 0.0, x), axis=1, keepdims=True)
    filled = edge & keys.fold("own room").chance(0.5, PER_ROW) & (room < -4)
    return tf.where(
        filled, tf.maximum(x, room + keys.fold("own noise").uniform([x.shape[1], 1], 0.3, 1.2)), x
    )


def _bang(keys: Keys, frames: int) -> tf.Tensor:
    """The power of a slam, clap or click before or after the word, relative to the word's loudest cell."""
    side = tf.sign(keys.fold("side").uniform(PER_ROW, -1, 1.5))
    onset = frames / 2 - 3 + side * keys.fold("onset").uniform(PER_ROW, 12, frames / 2 + 6)
    since = positions(frames)[:, None] - onset
    envelope = tf.minimum(4 * since, -since / tf.exp(keys.fold("decay").uniform(PER_ROW, -0.7, 1.5)))
    tilt = keys.fold("tilt").uniform(PER_ROW, -0.5, 0.2) * positions(BANDS)
    colour = tilt + curve(keys.fold("colour"), BANDS)[:, None, :]
    colour -= tf.reduce_max(colour, axis=2, keepdims=True)
    return tf.exp(envelope) * (tf.exp(colour) * _gain(keys, 0.12, -10, 22))


def _gain(keys: Keys, chance: float, low: float, high: float) -> tf.Tensor:
    """With that `chance` a factor of power from `low` to `high` decibels, and else 0."""
    factor = tf.exp(_LOG_PER_DECIBEL * keys.fold("decibels").uniform(PER_ROW, low, high))
    return tf.where(keys.fold("happens").chance(chance, PER_ROW), factor, 0.0)


def _mean(power: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(power, axis=[1, 2], keepdims=True)
