"""Signatures that find timed words: in whole recordings, and in a stream whose state the client keeps."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from export.generator_signatures import EXAMPLE_ROWS, Outputs
from zoo.keyed import Keys
from zoo.kinds.audio import front_end
from zoo.kinds.audio.front_end import BANDS, HOP_SECONDS, LEADING_HOPS, NATIVE_RATE, WINDOW_SECONDS
from zoo.kinds.audio.serving import unpadded_lengths
from zoo.kinds.base import Signature
from zoo.recognition.detector import NO_SCORE, STRIDE, Detector, State, can_spot, threshold_of

_WINDOW, _HOP = round(WINDOW_SECONDS * NATIVE_RATE), round(HOP_SECONDS * NATIVE_RATE)
_LEAD = LEADING_HOPS * _HOP
_FRAMES_AT_ONCE = 1024
_EVENT = {"start": tf.float64, "end": tf.float64, "label": tf.string, "score": tf.float32}


def spotting_signatures(model: Any) -> dict[str, Signature]:
    """`spot` and `spot_stream`, if `model` tells spoken words apart."""
    if not can_spot(model):
        return {}
    served = _Served(model)
    # Each is a burst of noise at another time, which has peaks for an export's check to compare.
    envelopes = [np.roll(np.hanning(NATIVE_RATE) ** 8, 1000 * row) for row in range(EXAMPLE_ROWS)]
    sound = Keys.for_rows(0, EXAMPLE_ROWS).uniform([NATIVE_RATE], -0.5, 0.5) * np.array(envelopes)
    pcm = tf.constant([(2**15 * row).astype("<i2").tobytes() for row in sound.numpy()])
    rest = {"state_bytes": tf.fill([EXAMPLE_ROWS], ""), "last": tf.range(EXAMPLE_ROWS) % 2 == 0}
    return {
        "spot": Signature(served.spot, "waveform", sound, any_length=True),
        "spot_stream": Signature(served.spot_stream, "pcm_bytes", pcm, more_inputs=rest),
    }


class _Served:
    """A stream's state is the detector's, as raw bytes, and then the sound that fills no step yet."""

    def __init__(self, model: Any) -> None:
        self._detector, self._threshold = Detector(model), threshold_of(model)
        self._start = self._detector.start()
        self._sizes = [part.numpy().nbytes for part in self._start]
        specs = (
            State(*map(tf.TensorSpec.from_tensor, self._start)),
            tf.TensorSpec([None]),
            tf.TensorSpec([], tf.bool),
        )
        # A function of its own, so that it is traced and stored once for both signatures.
        self._advance = tf.function(self._advanced, input_signature=specs, autograph=False)

    def spot(self, waveforms: tf.Tensor) -> Outputs:
        lengths = unpadded_lengths(waveforms)

        def one(row: tf.Tensor) -> Outputs:
            samples = waveforms[row, : lengths[row]]
            # A row of nothing but NaN looks like padding.
            good = (tf.shape(waveforms)[1] > 0) & _finite(samples) & _finite(waveforms[row, :1])
            samples = tf.pad(tf.where(good, samples, 0), [[_LEAD, 0]])
            return self._advance(self._start, samples, True)[1] | {"converged": good}

        return _each_row(one, waveforms, {})

    def spot_stream(self, pcm: tf.Tensor, states: tf.Tensor, last: tf.Tensor) -> Outputs:
        fresh = b"".join(part.numpy().tobytes() for part in self._start) + bytes(2 * _LEAD)

        def one(row: tf.Tensor) -> Outputs:
            stored = tf.where(states[row] == "", fresh, states[row])
            good = self._is_state(stored, fresh)
            stored = tf.where(good, tf.strings.join([stored, pcm[row]]), fresh)
            state, sound = self._unpacked(stored), tf.strings.substr(stored, sum(self._sizes), -1)
            whole = tf.strings.substr(sound, 0, tf.strings.length(sound) // 2 * 2)
            samples = tf.cast(tf.io.decode_raw(whole, tf.int16), tf.float32) / 2**15
            following, outputs = self._advance(state, samples, last[row])
            goes_on = good & ~last[row]
            used = tf.where(
                goes_on, 2 * STRIDE * _HOP * tf.cast(following.windows - state.windows, tf.int32), 0
            )
            packed = tf.strings.join([*map(_as_bytes, following), tf.strings.substr(sound, used, -1)])
            return outputs | {"converged": good, "state_bytes": tf.where(goes_on, packed, "")}

        return _each_row(one, pcm, {"state_bytes": tf.TensorSpec([], tf.string)})

    def _advanced(self, state: State, samples: tf.Tensor, last: tf.Tensor) -> tuple[State, Outputs]:
        """The events in all whole steps of `samples`, which start where `state` stands."""
        before = STRIDE * _HOP * state.windows - _LEAD
        seconds = tf.cast(before + tf.size(samples, tf.int64), tf.float64) / NATIVE_RATE
        samples = tf.pad(samples, [[0, tf.where(last, _WINDOW + _HOP * self._detector.closing_frames, 0)]])
        frames = (tf.size(samples) - _WINDOW + _HOP) // (STRIDE * _HOP) * STRIDE
        state, peaks = self._detector.step(state, _power(samples, frames))
        events = peaks.rows(peaks.are_events(self._threshold))
        start, end = (
            tf.clip_by_value(tf.cast(hops, tf.float64) * HOP_SECONDS, 0, seconds) for hops in events[-2:]
        )
        return state, {
            "start": start,
            "end": end,
            "label": tf.gather(list(self._detector.model.classes), events.label),
            "score": events.score,
            "highest_score": tf.maximum(tf.reduce_max(peaks.score), NO_SCORE),
        }

    def _is_state(self, stored: tf.Tensor, fresh: bytes) -> tf.Tensor:
        waiting = tf.strings.length(stored) - len(fresh)
        fits = (waiting >= 0) & (waiting < 2 * STRIDE * _HOP)
        state = self._unpacked(tf.where(fits, stored, fresh))
        counted = (state.windows >= 0) & (state.windows < 2**40)
        return fits & counted & _finite(state.power) & _finite(state.evidence)

    def _unpacked(self, stored: tf.Tensor) -> State:
        pieces = tf.unstack(
            tf.strings.substr(stored, np.cumsum([0, *self._sizes[:-1]]), np.array(self._sizes))
        )
        pairs = zip(pieces, self._start, strict=True)
        return State(*(tf.reshape(tf.io.decode_raw(piece, like.dtype), like.shape) for piece, like in pairs))


def _power(samples: tf.Tensor, frames: tf.Tensor) -> tf.Tensor:
    """The first `frames` frames of `samples`, a piece at a time, since spectra are large."""

    def more(power: tf.Tensor) -> list[tf.Tensor]:
        first = tf.shape(power)[0]
        piece = samples[first * _HOP : (tf.minimum(first + _FRAMES_AT_ONCE, frames) - 1) * _HOP + _WINDOW]
        return [tf.concat([power, front_end.whole_frames_power(piece[None, None], _WINDOW, _HOP)[0]], 0)]

    shapes = [tf.TensorShape([None, BANDS])]
    return tf.while_loop(lambda power: tf.shape(power)[0] < frames, more, [tf.zeros([0, BANDS])], shapes)[0]


def _each_row(
    one: Callable[[tf.Tensor], Outputs], batch: tf.Tensor, more: dict[str, tf.TensorSpec]
) -> Outputs:
    """Applies `one` to each row's number, and pads the rows' events to one length of at least 1."""
    specs = {name: tf.RaggedTensorSpec([None], dtype, 0) for name, dtype in _EVENT.items()}
    specs |= {"highest_score": tf.TensorSpec([]), "converged": tf.TensorSpec([], tf.bool), **more}
    found = tf.map_fn(one, tf.range(tf.shape(batch)[0]), parallel_iterations=1, fn_output_signature=specs)
    count = found["score"].row_lengths()
    shape = [tf.size(count, tf.int64), tf.maximum(tf.reduce_max(count), 1)]
    return found | {name: found[name].to_tensor(shape=shape) for name in _EVENT} | {"count": count}


def _finite(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(tf.math.is_finite(x))


def _as_bytes(x: tf.Tensor) -> tf.Tensor:
    """The reverse of `tf.io.decode_raw`. A serialised tensor ends with its raw values."""
    raw = tf.reshape(tf.bitcast(x, tf.uint8), [-1])
    return tf.strings.substr(tf.io.serialize_tensor(raw), -tf.size(raw), -1)
