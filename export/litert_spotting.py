"""`zoo spot` as a signature that takes the next 48 ms of sound, and hands its state back to the caller."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from export.generator_signatures import Outputs
from zoo.core.rows import concatenate
from zoo.keyed import Keys
from zoo.kinds.audio import device, front_end
from zoo.kinds.audio.device import HOP, WINDOW
from zoo.kinds.base import Signature
from zoo.recognition.detector import STRIDE, Detector, State, threshold_of
from zoo.recognition.recognizer import Recognizer

CHUNK = STRIDE * HOP


def spotting(model: Recognizer, keys: Keys) -> tuple[Signature, Outputs]:
    """The signature of `model`, and what the ordinary front end answers in a sound for each of `keys`."""
    detector, threshold = Detector(model), threshold_of(model)
    start = detector.start()
    # The first part tells a state from the zeros that a caller begins with.
    parts = [tf.ones([1]), tf.zeros([WINDOW - HOP]), start.power, start.evidence]
    first = _joined(parts).numpy()

    def step(to_power: Callable[[tf.Tensor], tf.Tensor], chunk: tf.Tensor, state: tf.Tensor) -> Outputs:
        flat = tf.split(tf.where(state[:, :1] > 0, state, first)[0], [np.prod(part.shape) for part in parts])
        begun, overlap, power, evidence = map(tf.reshape, flat, [part.shape for part in parts], strict=True)
        sound = tf.concat([overlap, tf.where(tf.math.is_finite(chunk), chunk, 0)[0]], 0)
        # With no windows counted, times run from this chunk, and no counter can overflow.
        after, peaks = detector.step(
            State(power, evidence, tf.zeros([], tf.int64)), to_power(sound), exact=False
        )
        return {
            "event": peaks.are_events(threshold)[-1:],
            "label": peaks.label[-1:],
            "start": tf.cast(peaks.start[-1:], tf.float32) * front_end.HOP_SECONDS,
            "end": tf.cast(peaks.end[-1:], tf.float32) * front_end.HOP_SECONDS,
            "score": peaks.score[-1:],
            "earlier": peaks.earlier[-1:],
            "threshold": tf.constant([threshold]),
            "evidence": after.evidence[-1:],
            "state": _joined([begun, sound[HOP - WINDOW :], after.power, after.evidence]),
        }

    usual = partial(step, lambda sound: front_end.whole_frames_power(sound[None, None], WINDOW, HOP)[0])
    # The last chunk comes while the sound is still loud.
    sounds = device.sounds(keys, 30 * CHUNK)[:, : 20 * CHUNK]
    before, chunks = sounds[:, :-CHUNK], sounds[:, -CHUNK:]
    states = tf.concat([usual(sound[None], 0 * first)["state"] for sound in before], 0)
    answers = [usual(chunk[None], state[None]) for chunk, state in zip(chunks, states, strict=True)]
    signature = Signature(partial(step, device.frames_power), "chunk", chunks, more_inputs={"state": states})
    return signature, concatenate(answers)


def _joined(parts: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(part, [1, -1]) for part in parts], 1)
