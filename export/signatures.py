"""What each kind of model serves.

Every input and output has the batch as its first axis, and every output is finite. A row that
has no answer is not `converged`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from export import decoding
from zoo.d2gan import Adversarial
from zoo.data.log_mel import NATIVE_RATE, LogMel
from zoo.data.pixels import Pixels
from zoo.frozen import weights_frozen
from zoo.keyed import Keys, row_seeds
from zoo.model import Model
from zoo.pbn.generative import GenerativeRecognizer, where_rows
from zoo.recognizer import Recognizer

Outputs = dict[str, tf.Tensor]
_EXAMPLE_ROWS = 2


@dataclass(frozen=True)
class Signature:
    function: Callable[[tf.Tensor], Outputs]
    input_name: str
    example: tf.Tensor
    """A batch, for checking the export and for warming the server up."""
    any_length: bool = False

    def trace(self) -> tf.types.experimental.ConcreteFunction:
        row = [None] if self.any_length else self.example.shape[1:]
        spec = tf.TensorSpec([None, *row], self.example.dtype, self.input_name)
        return tf.function(self.function, autograph=False).get_concrete_function(spec)


def signatures_of(model: Model) -> dict[str, Signature]:
    if isinstance(model, Adversarial):
        return _of_generator(model)
    assert isinstance(model, Recognizer)
    signatures = _of_recognizer(model)
    if isinstance(model, GenerativeRecognizer):
        signatures |= _of_pbn(model, signatures["serving_default"].example)
    return signatures


def _of_generator(model: Adversarial) -> dict[str, Signature]:
    def from_noise(z: tf.Tensor) -> Outputs:
        x = model.averaged(z)
        return _sample(model.to_data_units(x), _is_finite(z) & _is_finite(x))

    def from_seed(seed: tf.Tensor) -> Outputs:
        x = model.from_seed(seed)
        return _sample(x, _is_finite(x))

    return {
        "serving_default": Signature(from_noise, "z", model.noise(Keys.for_rows(0, _EXAMPLE_ROWS))),
        "from_seed": Signature(from_seed, "seed", row_seeds(0, _EXAMPLE_ROWS)),
    }


def _of_recognizer(model: Recognizer) -> dict[str, Signature]:
    preprocessor, keys = model.preprocessor, Keys.for_rows(0, _EXAMPLE_ROWS)

    # A function of its own, so that it is traced and stored once for all signatures.
    @tf.function(input_signature=[tf.TensorSpec([None, *model.example_shape])], autograph=False)
    def answer(x: tf.Tensor) -> Outputs:
        with weights_frozen():
            outputs = model.answer_batch(model.as_batch(x))
        if isinstance(model, GenerativeRecognizer):
            return outputs
        # A ReLU can turn NaN into zero, and so into a confident answer.
        finite, even = _is_finite(x), 1 / len(model.classes)
        probabilities = where_rows(finite, outputs["probabilities"], even)
        return outputs | {"probabilities": probabilities, "converged": finite}

    def after(prepare: Callable) -> Callable[[tf.Tensor], Outputs]:
        return lambda batch: answer(tf.cast(prepare(batch, preprocessor), tf.float32))

    inputs, raw = keys.uniform(model.example_shape), {}
    if isinstance(preprocessor, LogMel):
        sound = keys.uniform([NATIVE_RATE], -0.5, 0.5) * np.hanning(NATIVE_RATE) ** 4
        wavs = tf.stack([tf.audio.encode_wav(row[:, None], NATIVE_RATE) for row in sound])
        inputs = preprocessor(sound)
        raw["from_waveform"] = Signature(after(_waveform_features), "waveform", sound, any_length=True)
        raw["from_wav"] = Signature(after(decoding.wav_features), "wav_bytes", wavs)
    elif isinstance(preprocessor, Pixels):
        inputs = tf.round(255 * inputs)
        pngs = tf.io.encode_png(tf.cast(inputs, tf.uint8))
        raw["from_image"] = Signature(after(decoding.image_pixels), "image_bytes", pngs)
    return {"serving_default": Signature(lambda x: answer(x), "inputs", inputs), **raw}


def _of_pbn(model: GenerativeRecognizer, inputs: tf.Tensor) -> dict[str, Signature]:
    def reconstruct(x: tf.Tensor) -> Outputs:
        """[B, layers, ...]: one request can't choose a layer, since batching forbids scalars."""
        each = [model.reconstruct_batch(model.as_batch(x), layer + 1) for layer in range(model.depth)]
        found = [found & _is_finite(x) & _is_finite(rows) for rows, found in each]
        rebuilt = [where_rows(good, layer.x, 0) for good, layer in zip(found, each, strict=True)]
        return {"reconstruction": tf.stack(rebuilt, axis=1), "converged": tf.stack(found, axis=1)}

    def from_seed(seed: tf.Tensor) -> Outputs:
        drawn = model.from_seed(seed)
        return drawn | _sample(drawn["sample"], drawn["converged"] & _is_finite(drawn["sample"]))

    return {
        "reconstruct": Signature(reconstruct, "inputs", inputs),
        "from_seed": Signature(from_seed, "seed", row_seeds(0, _EXAMPLE_ROWS)),
    }


def _waveform_features(waveform: tf.Tensor, preprocessor: LogMel) -> tf.Tensor:
    """NaN goes around the front end, whose search for the word could fail the whole batch."""
    finite = _is_finite(waveform)
    return where_rows(finite, preprocessor(where_rows(finite, waveform, 0)), np.nan)


def _sample(x: tf.Tensor, converged: tf.Tensor) -> Outputs:
    x = where_rows(converged, x, tf.zeros_like(x))
    outputs = {"sample": x, "converged": converged}
    if x.dtype == tf.uint8 and x.shape.rank in (3, 4):
        images = x if x.shape.rank == 4 else x[..., None]
        if images.shape[-1] <= 4:
            # One image at a time, since the operation takes batches only in recent runtimes.
            outputs["png_bytes"] = tf.map_fn(tf.io.encode_png, images, fn_output_signature=tf.string)
    return outputs


def _is_finite(x: tf.Tensor) -> tf.Tensor:
    """For each row."""
    return tf.reduce_all(tf.math.is_finite(tf.cast(x, tf.float32)), list(range(1, x.shape.rank)))
