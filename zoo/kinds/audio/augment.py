"""Changes to log-mel spectrograms [B, frames, bands] that mimic other speakers and microphones."""

import math
from collections.abc import Callable

import tensorflow as tf

from zoo.core import replicas
from zoo.core.products import matmul
from zoo.keyed import Keys
from zoo.kinds.audio.front_end import BANDS, FLOOR, relative_log
from zoo.kinds.augmenter import Augmenter, interpolation

DITHER = 0.17
MAX_SHIFT = 2
# Sound sampled at 8 kHz has nothing in the bands from this one up.
_TELEPHONE_BANDS = 16
PER_ROW = [1, 1]


class SpeechAugmenter(Augmenter):
    """Other paces, voices and rooms, and impostors that are no word."""

    max_shift = 3.0
    """By how many frames a distorted word may lie off centre."""
    impostor_share = 0.25

    def dither(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        return x + keys.fold("dither").uniform(x.shape[1:], -DITHER, DITHER)

    def jitter(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """A shift by whole frames. Interpolating would smooth the texture that a density models."""
        padded = tf.pad(x, [[0, 0], [MAX_SHIFT, MAX_SHIFT], [0, 0]], "REFLECT")
        start = keys.fold("jitter").integers(2 * MAX_SHIFT + 1, [1])
        return tf.gather(
            padded, tf.cast(start, tf.int64) + tf.range(x.shape[1], dtype=tf.int64), batch_dims=1
        )

    def distort(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """Another pace and vocal tract, then another microphone and room, then a lost band."""
        frames, bands = x.shape[1], positions(BANDS)
        x = self.other_voice(x, keys)
        contrast = keys.fold("contrast").uniform(PER_ROW, 0.85, 1.15)
        colour = curve(keys.fold("microphone"), BANDS)[:, None, :]
        envelope = curve(keys.fold("stress"), frames)[:, :, None] / 2
        speech = tf.nn.relu(tf.exp(contrast * x) - FLOOR**contrast) * tf.exp(colour + envelope)
        telephone = keys.fold("telephone").chance(0.08, PER_ROW) & (bands >= _TELEPHONE_BANDS)
        x = relative_log(tf.where(telephone, 0.0, self.surroundings(speech, keys)))
        distance = tf.abs(bands - keys.fold("mask").uniform(PER_ROW, 0, BANDS))
        masked = distance < keys.fold("mask width").uniform(PER_ROW, -0.5, 1.5)
        return tf.where(masked, tf.reduce_mean(x, axis=2, keepdims=True), x)

    def other_voice(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """`x` at another pace, and from another vocal tract."""
        return warp_bands(_warp_frames(x, keys, self.max_shift), _vocal_tract(keys))

    def surroundings(self, speech: tf.Tensor, keys: Keys) -> tf.Tensor:
        """The power that a microphone picks up, where the voice alone has the power `speech`."""
        level = keys.fold("room level").uniform(PER_ROW, -18, -5)
        return speech + tf.exp(level + _noise(keys.fold("room"), speech.shape[1]))

    def add_impostors(self, x: tf.Tensor, labels: tf.Tensor, keys: Keys) -> tuple[tf.Tensor, tf.Tensor]:
        """Words played backwards, with displaced formants or half replaced, and mere sounds."""
        chosen = keys.fold("impostor").chance(self.impostor_share)
        same_word = neighbours(labels, 1) == labels
        impostors = on_rows(chosen, _impostors, keys, x, neighbours(x, 1), same_word)
        return tf.where(chosen[:, None, None], impostors, x), tf.where(chosen, -1, labels)


def on_rows(rows: tf.Tensor, make: Callable[..., tf.Tensor], keys: Keys, *inputs: tf.Tensor) -> tf.Tensor:
    """What `make` gives for `keys` and `inputs`, but computed for the `rows` alone, and 0 in the others."""
    places = tf.where(rows)
    made = make(keys.take(places[:, 0]), *(tf.gather(x, places[:, 0]) for x in inputs))
    shape = [tf.shape(rows, tf.int64)[0], *made.shape[1:]]
    return tf.ensure_shape(tf.scatter_nd(places, made, shape), [rows.shape[0], *made.shape[1:]])


def neighbours(x: tf.Tensor, distance: int) -> tf.Tensor:
    """For each row of `x`, the one at that `distance` before it in the global batch."""
    return tf.ensure_shape(
        tf.gather(tf.roll(replicas.gather(x), distance, axis=0), replicas.rows(x)), x.shape
    )


def _impostors(keys: Keys, x: tf.Tensor, other: tf.Tensor, same_word: tf.Tensor) -> tf.Tensor:
    def either(name: str, chance: float, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return tf.where(keys.fold(name).chance(chance, PER_ROW), a, b)

    direction = tf.sign(keys.fold("direction").uniform([1], -1, 1))
    displacement = direction * keys.fold("displacement").uniform([1], 3, 7)
    displaced = warp_bands(other, positions(BANDS) + displacement)
    garbled = either("garble", 0.5, displaced, other[:, ::-1])
    foreign = tf.where(same_word[:, None, None], garbled, either("foreign", 0.4, garbled, other))
    cut = x.shape[1] * keys.fold("cut").uniform(PER_ROW, 0.41, 0.59)
    fade = tf.sigmoid((positions(x.shape[1])[:, None] - cut) * either("half", 0.5, 1.0, -1.0))
    spliced = fade * x + (1 - fade) * foreign
    wrong_word = either("splice", 0.6, spliced, garbled)
    return either("sound", 0.15, _sound(keys.fold("sounds"), x.shape[1]), wrong_word)


def positions(size: int) -> tf.Tensor:
    """The numbers of `size` frames or bands, as floats."""
    return tf.range(size, dtype=tf.float32)


def curve(keys: Keys, size: int, terms: int = 4) -> tf.Tensor:
    """A smooth random curve [B, size] of about unit height."""
    orders = 1 + positions(terms)[:, None]
    return matmul(keys.normal([terms]), tf.cos(math.pi * orders * (positions(size) + 0.5) / size) / orders)


def _noise(keys: Keys, frames: int) -> tf.Tensor:
    """The log power of steady noise of some colour."""
    return curve(keys.fold("colour"), BANDS)[:, None, :] + keys.uniform([frames, BANDS], -0.9, 0.9)


def _warp_frames(x: tf.Tensor, keys: Keys, max_shift: float) -> tf.Tensor:
    frames = x.shape[1]
    pace = tf.exp(keys.fold("pace").uniform([1], -0.2, 0.2))
    centre = (frames - 1) / 2
    times = (
        centre + keys.fold("shift").uniform([1], -max_shift, max_shift) + (positions(frames) - centre) * pace
    )
    return matmul(interpolation(times + curve(keys.fold("rhythm"), frames), frames), x)


def _vocal_tract(keys: Keys) -> tf.Tensor:
    """Scaling all frequencies shifts the mel bands, and the low, linear ones least."""
    bands = positions(BANDS)
    shift = keys.fold("tract").uniform([1], -1.2, 1.2) * tf.minimum((bands + 2) / 8, 1)
    return bands + shift + curve(keys.fold("formants"), BANDS) / 4


def warp_bands(x: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """`x`, with each band read from its one of `places` [B, bands]."""
    return matmul(x, interpolation(places, BANDS), transpose_b=True)


def _sound(keys: Keys, frames: int) -> tf.Tensor:
    """Noise, tones or both, steady or in a burst, and sometimes silence."""
    lines = keys.fold("lines").chance(0.12, [1, BANDS])
    tones = tf.where(lines, keys.fold("tone level").uniform(PER_ROW, -8, 20), 0.0)
    texture = keys.fold("texture").uniform(PER_ROW, 0, 2) * _noise(keys, frames)
    swell = tf.nn.relu(keys.fold("swell").uniform(PER_ROW, -3, 3))
    envelope = swell * curve(keys.fold("envelope"), frames)[:, :, None]
    distance = tf.abs(positions(frames)[:, None] - frames / 2)
    sounding = distance < frames * keys.fold("length").uniform(PER_ROW, -0.1, 1)
    return relative_log(tf.where(sounding, tf.exp(tones + texture + envelope), 0.0))
