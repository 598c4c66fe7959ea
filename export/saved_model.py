"""Writes a SavedModel with warm-up requests, and checks it before anyone can serve it."""

from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from export import checks, versions
from export.signatures import signatures_of, trace
from export.spotting_signatures import spotting_signatures
from zoo.core import products
from zoo.kinds.base import Signature
from zoo.model import Model

WARM_UP_FILE = "assets.extra/tf_serving_warmup_requests"


@products.for_any_device()
def export_saved_model(model: Model, export_dir: str | Path) -> Path:
    """Publishes `model` as the next numbered version in `export_dir`, and returns its path."""
    checks.require_finite(model.weights)
    model.check_weights()
    signatures = signatures_of(model) | spotting_signatures(model)
    functions = {name: trace(signature) for name, signature in signatures.items()}
    for name, function in functions.items():
        checks.require_servable(function.graph, name)

    # Tracking the model itself would bring along its optimizers and the weights that only train.
    served = tf.Module()
    served.weights = list({id(v): v for function in functions.values() for v in function.variables}.values())

    def write(folder: Path) -> None:
        tf.saved_model.save(served, str(folder), functions)
        _write_warm_up(folder / WARM_UP_FILE, signatures)
        reloaded = tf.saved_model.load(str(folder))
        for name, signature in signatures.items():
            # In reverse order, to expose a row whose result depends on its place in the batch.
            answers = reloaded.signatures[name](**{key: x[::-1] for key, x in signature.inputs.items()})
            in_order = {key: output[::-1] for key, output in answers.items()}
            checks.require_same(in_order, functions[name](*signature.inputs.values()), name)

    return versions.publish(Path(export_dir), write)


def _write_warm_up(path: Path, signatures: dict[str, Signature]) -> None:
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for name, signature in signatures.items():
            record = prediction_log_pb2.PredictionLog()
            request = record.predict_log.request
            request.model_spec.signature_name = name
            for key, batch in signature.inputs.items():
                request.inputs[key].CopyFrom(tf.make_tensor_proto(batch.numpy()))
            writer.write(record.SerializeToString())
