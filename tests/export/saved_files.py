"""Reads the files of a version folder, as a server does."""

import functools

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2


@functools.cache
def meta_graph(folder):
    return saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]


def signatures(folder):
    return {name: one for name, one in meta_graph(folder).signature_def.items() if not name.startswith("__")}


def nodes(folder):
    graph = meta_graph(folder).graph_def
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def weights(folder):
    reader = tf.train.load_checkpoint(str(folder / "variables/variables"))
    return [reader.get_tensor(name) for name in reader.get_variable_to_shape_map() if name[0] != "_"]


def warm_up(folder):
    """Signature -> input -> batch."""
    records = tf.data.TFRecordDataset(str(folder / "assets.extra/tf_serving_warmup_requests"))
    requests = [prediction_log_pb2.PredictionLog.FromString(r.numpy()).predict_log.request for r in records]
    return dict(map(functools.partial(read_request, folder), requests))


def read_request(folder, request):
    """A PredictRequest's signature and batches, if the inputs have the right names and types."""
    name = request.model_spec.signature_name or "serving_default"
    wanted = {key: spec.dtype for key, spec in signatures(folder)[name].inputs.items()}
    assert {key: given.dtype for key, given in request.inputs.items()} == wanted
    return name, {key: tf.make_ndarray(given) for key, given in request.inputs.items()}


def as_bytes(*files):
    return np.array(files, object)
