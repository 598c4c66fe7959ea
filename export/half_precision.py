"""Halves a PBN's LiteRT file, by storing its density's large matrices as float16.

The converter can round only all constants or none, and the network and the front end should stay exact.
"""

import copy

import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema

from zoo.model import Model
from zoo.pbn.gaussian import GaussianResidual
from zoo.pbn.layers import Projection

# A smaller matrix would save less than 64 kB.
_FEWEST_ELEMENTS = 2**15
# For each layer, the deviation that rounding may add to a log-likelihood.
_MOST_NATS = 0.1
# The first version of DEQUANTIZE that reads float16.
_DEQUANTIZE_VERSION = 3


def roundable_matrices(model: Model) -> list[np.ndarray]:
    """The large matrices P of `model`'s Gaussian layers that float16 is exact enough for.

    A layer's term is −½|Px|², and x = Lu with u standard normal. Rounding P by Δ moves the term by about
    (PLu)·(ΔLu), whose deviation is at most √2 times the Frobenius norm of ΔL.
    """
    matrices = []
    for layer in model._flatten_layers():
        if isinstance(layer, Projection) and layer._residual_is_cheaper():
            exact = GaussianResidual(layer.matrix(), layer.reference).projector.numpy()
            rounding = exact.astype(np.float16) - exact
            nats = np.sqrt(2) * np.linalg.norm(layer.reference.transform_weights(tf.transpose(rounding)))
            if exact.size >= _FEWEST_ELEMENTS and nats <= _MOST_NATS:
                matrices.append(exact)
    return matrices


def halve(model: schema.ModelT, matrices: list[np.ndarray]) -> None:
    """Stores the `matrices` of the LiteRT `model` as float16. LiteRT widens them once, as it loads them."""
    wanted = {matrix.tobytes() for matrix in matrices}
    held = {index: buffer.data for index, buffer in enumerate(model.buffers) if buffer.data is not None}
    chosen = {index for index, data in held.items() if data.tobytes() in wanted}
    if not chosen:
        return
    for index in chosen:
        model.buffers[index].data = held[index].view(np.float32).astype(np.float16).view(np.uint8)
    code = schema.BuiltinOperator.DEQUANTIZE
    model.operatorCodes.append(schema.OperatorCodeT(code, None, _DEQUANTIZE_VERSION, code))
    for graph in model.subgraphs:
        for index, tensor in enumerate(list(graph.tensors)):
            if tensor.buffer in chosen:
                stored = copy.copy(tensor)
                stored.type, stored.name, tensor.buffer = schema.TensorType.FLOAT16, tensor.name + b"_half", 0
                graph.tensors.append(stored)
                widen = schema.OperatorT(len(model.operatorCodes) - 1, [len(graph.tensors) - 1], [index])
                graph.operators.insert(0, widen)
