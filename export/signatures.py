"""What each kind of model serves. Every input and output has the batch as its first axis."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from export import decoding
from zoo.d2gan import Adversarial
from zoo.data.log_mel import NATIVE_RATE, LogMel
from zoo.data.pixels import Pixels
from zoo.keyed import Keys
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

    @property
    def spec(self) -> tf.TensorSpec:
        row = [None] if self.any_length else self.example.shape[1:]
        return tf.TensorSpec([None, *row], self.example.dtype, self.input_name)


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
        return _with_png({"sample": model(_finite(z))})

    def from_seed(seed: tf.Tensor) -> Outputs:
        return _with_png({"sample": model.from_seed(seed)})

    noise = model.noise(Keys.for_rows(0, _EXAMPLE_ROWS))
    return {
        "serving_default": Signature(from_noise, "z", noise),
        "from_seed": Signature(from_seed, "seed", tf.range(_EXAMPLE_ROWS, dtype=tf.int64)),
    }


def _of_recognizer(model: Recognizer) -> dict[str, Signature]:
    preprocessor, keys = model.preprocessor, Keys.for_rows(0, _EXAMPLE_ROWS)

    def answer(x: tf.Tensor) -> Outputs:
        return model.answer_batch(model.as_batch(x))

    def after(decode: Callable) -> Callable[[tf.Tensor], Outputs]:
        return lambda data: answer(decode(data, preprocessor))

    if isinstance(preprocessor, LogMel):
        sound = keys.uniform([NATIVE_RATE], -0.5, 0.5) * np.hanning(NATIVE_RATE) ** 4
        wavs = tf.stack([tf.audio.encode_wav(row[:, None], NATIVE_RATE) for row in sound])
        return {
            "serving_default": Signature(answer, "inputs", preprocessor(sound)),
            "from_waveform": Signature(lambda x: answer(preprocessor(x)), "waveform", sound, any_length=True),
            "from_wav": Signature(after(decoding.wav_features), "wav_bytes", wavs),
        }
    if isinstance(preprocessor, Pixels):
        images = tf.cast(keys.integers(256, model.example_shape), tf.uint8)
        return {
            "serving_default": Signature(answer, "inputs", images),
            "from_image": Signature(after(decoding.image_pixels), "image_bytes", tf.io.encode_png(images)),
        }
    return {"serving_default": Signature(answer, "inputs", keys.uniform(model.example_shape))}


def _of_pbn(model: GenerativeRecognizer, inputs: tf.Tensor) -> dict[str, Signature]:
    def reconstruct(x: tf.Tensor) -> Outputs:
        """[B, layers, ...]: one request can't choose a layer, since batching forbids scalars."""
        each = [model.reconstruct_batch(model.as_batch(x), layer + 1) for layer in range(model.depth)]
        return {
            "reconstruction": tf.stack([where_rows(found, rows, 0) for rows, found in each], axis=1),
            "converged": tf.stack([found for _, found in each], axis=1),
        }

    seeds = tf.range(_EXAMPLE_ROWS, dtype=tf.int64)
    return {
        "reconstruct": Signature(reconstruct, "inputs", inputs),
        "from_seed": Signature(lambda seed: _with_png(model.from_seed(seed)), "seed", seeds),
    }


def _with_png(outputs: Outputs) -> Outputs:
    sample = outputs["sample"]
    if sample.dtype != tf.uint8:
        return outputs | {"sample": _finite(sample)}
    if sample.shape.rank != 4:
        return outputs
    # One image at a time, since the operation takes batches only in recent runtimes.
    return outputs | {"png_bytes": tf.map_fn(tf.io.encode_png, sample, fn_output_signature=tf.string)}


def _finite(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.math.is_finite(x), x, 0)
