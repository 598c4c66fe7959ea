"""Writes a SavedModel with warm-up requests, and checks it before anyone can serve it."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from export import versions
from export.signatures import Outputs, Signature, signatures_of
from zoo.errors import InputError
from zoo.model import Model

WARM_UP_FILE = "assets.extra/tf_serving_warmup_requests"


def export_saved_model(model: Model, export_dir: str | Path) -> Path:
    """Publishes `export_dir/<next version>/`, and returns its path."""
    model.check_weights()
    signatures = signatures_of(model)

    def write(folder: Path) -> None:
        functions = {name: _frozen(model, signature) for name, signature in signatures.items()}
        tf.saved_model.save(tf.Module(), str(folder), functions)
        _write_warm_up(folder / WARM_UP_FILE, signatures)
        reloaded = tf.saved_model.load(str(folder))
        for name, signature in signatures.items():
            served = reloaded.signatures[name](signature.example)
            require_same(served, tf.function(signature.function, autograph=False)(signature.example), name)

    return versions.publish(Path(export_dir), write)


def _frozen(model: Model, signature: Signature) -> tf.types.experimental.ConcreteFunction:
    """The signature with constants for weights, so the export holds only those that it uses."""
    constants = [(weight, tf.constant(weight.numpy())) for weight in model.variables]

    def serve(batch: tf.Tensor) -> Outputs:
        with keras.StatelessScope(constants):
            return signature.function(batch)

    return tf.function(serve, autograph=False).get_concrete_function(signature.spec)


def _write_warm_up(path: Path, signatures: dict[str, Signature]) -> None:
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for name, signature in signatures.items():
            record = prediction_log_pb2.PredictionLog()
            request = record.predict_log.request
            request.model_spec.signature_name = name
            request.inputs[signature.input_name].CopyFrom(tf.make_tensor_proto(signature.example.numpy()))
            writer.write(record.SerializeToString())


def require_same(exported: Outputs, expected: Outputs, name: str) -> None:
    # A PNG differs if one pixel rounds the other way; its pixels are compared as "sample".
    for key in expected.keys() - {"png_bytes"}:
        found, wanted = np.asarray(exported[key]), np.asarray(expected[key])
        if wanted.dtype.kind in "fu":
            slack = 1 if wanted.dtype == np.uint8 else 1e-3 * max(1, np.abs(wanted).max())
            same = bool(np.all(np.abs(found.astype(float) - wanted) <= slack))
        else:
            same = np.array_equal(found, wanted)
        if not same:
            raise InputError(
                f"The export's {name} gives another {key} than the model, so it was not published. "
                "Does a network hold NaN weights, or a layer that is random outside training?"
            )
