"""Writes a LiteRT file of built-in ops alone, and checks it before anyone can ship it."""

import re
import tempfile
import warnings
from pathlib import Path

import flatbuffers
import keras
import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.python.convert_phase import ConverterError
from tensorflow.lite.tools import flatbuffer_utils

from export import builtin_ops, checks, half_precision, versions
from export.litert_signatures import Offer, offers_of
from zoo.core import lone_rows, products
from zoo.core.errors import InputError
from zoo.kinds.base import Signature
from zoo.model import Model

# How many times the usual absolute error these may have. A likelihood is a sum of thousands of terms.
_SLACK = {"log_likelihood": 1000, "class_log_likelihood": 1000, "in_set_score": 50, "probabilities": 5}


@products.without_tf32()
def export_litert(model: Model, export_dir: str | Path) -> Path:
    """Publishes `model` as `export_dir/<next version>/model.tflite`, and returns its path.

    If the model has classes, `classes.txt` beside it names them in the order of the outputs.
    """
    versions.require_no_saved_models(Path(export_dir), "a LiteRT file")
    checks.require_finite(model.weights)
    model.check_weights()
    offers = offers_of(model)
    # The converter can't freeze every op that reads a variable, so the weights go in as constants.
    with keras.StatelessScope([(weight, weight.numpy()) for weight in model.weights]):
        functions = {name: _trace(offer.signature, name) for name, offer in offers.items()}
    content = flatbuffer_utils.convert_bytearray_to_object(_converted(functions))
    half_precision.halve(content, half_precision.roundable_matrices(model))

    def write(folder: Path) -> None:
        (folder / "model.tflite").write_bytes(_packed(content))
        versions.write_classes(folder, model.classes)
        _check(folder / "model.tflite", offers)

    return versions.publish(Path(export_dir), write) / "model.tflite"


def _trace(signature: Signature, name: str) -> tf.types.experimental.ConcreteFunction:
    specs = [tf.TensorSpec([1, *x.shape[1:]], x.dtype, key) for key, x in signature.inputs.items()]
    with builtin_ops.substituted(), lone_rows.unpaired():
        function = tf.function(signature.function, autograph=False).get_concrete_function(*specs)
    checks.require_servable(function.graph, name)
    return function


def _converted(functions: dict[str, tf.types.experimental.ConcreteFunction]) -> bytes:
    """Only by way of a SavedModel does the converter keep the signatures' names."""
    holder = tf.Module()
    holder.weights = list({id(v): v for function in functions.values() for v in function.variables}.values())
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(holder, folder, functions)
        try:
            return tf.lite.TFLiteConverter.from_saved_model(folder, list(functions)).convert()
        except ConverterError as error:
            lacking = sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))
            raise InputError(
                f"LiteRT has no built-in op for {', '.join(lacking) or 'a part of this model'}. Replace the "
                "layer that uses it, keep the model in float32, or export a SavedModel."
            ) from error


def _packed(content: schema.ModelT) -> bytes:
    """TensorFlow's own writer leaves constants unaligned, and LiteRT then warns and copies them."""

    class Aligning(flatbuffers.Builder):
        def CreateNumpyVector(self, x: np.ndarray) -> int:
            self.Prep(16, x.nbytes)
            return super().CreateNumpyVector(x)

    builder = Aligning()
    builder.Finish(content.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _check(path: Path, offers: dict[str, Offer]) -> None:
    # TensorFlow's own copy of the runtime spares a dependency, but announces its successor.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        interpreter = tf.lite.Interpreter(model_content=path.read_bytes())
    for name, (signature, expected) in offers.items():
        run = interpreter.get_signature_runner(name)
        for row in range(len(signature.example)):
            found = run(**{key: x[row : row + 1].numpy() for key, x in signature.inputs.items()})
            wanted = {key: value[row : row + 1].numpy() for key, value in expected.items()}
            checks.require_same(_with_slack(found), _with_slack(wanted), name)


def _with_slack(outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {key: value / _SLACK[key] if key in _SLACK else value for key, value in outputs.items()}
