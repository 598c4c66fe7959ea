"""What an export must pass before it is published."""

from collections.abc import Iterable, Mapping

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core.errors import InputError

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
# A Keras layer that is random at inference counts its seed up in a variable.
_ASSIGNMENTS = {"AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp", "RngReadAndSkip"}


def require_finite(weights: Iterable[keras.Variable]) -> None:
    """Refuses a model with NaN or infinity among its `weights`."""
    if not all(np.isfinite(weight.numpy()).all() for weight in weights):
        raise InputError("The model has NaN or infinite weights, so it was not published. Train it again.")


def require_servable(graph: tf.Graph, name: str) -> None:
    """Refuses the `graph` of signature `name` if it would fail or repeat itself in a server."""
    definition = graph.as_graph_def()
    nested = [node for function in definition.library.function for node in function.node_def]
    for node in (*definition.node, *nested):
        if node.op in _PYTHON_OPS:
            fault = "calls Python"
        elif "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b:
            fault = "needs XLA (jit_compile=True)"
        elif node.op in _ASSIGNMENTS or "seed2" in node.attr:
            fault = "is random or changes its state outside training"
        else:
            continue
        raise InputError(
            f"The model can't be served: in {name}, {node.name} {fault}. Replace the layer that holds it."
        )


def require_same(exported: Mapping[str, ArrayLike], expected: Mapping[str, ArrayLike], name: str) -> None:
    """Refuses signature `name` unless its `exported` outputs are the `expected` ones, up to rounding."""
    # A PNG differs if one pixel rounds the other way; its pixels are compared as "sample".
    for key in sorted(expected.keys() - {"png_bytes"}):
        found, wanted = np.asarray(exported[key]), np.asarray(expected[key])
        if key == "state_bytes":
            # It holds floats, which may round otherwise. They are compared as "highest_score".
            same = list(map(len, found)) == list(map(len, wanted))
        elif wanted.dtype == np.uint8:
            same = np.allclose(found, wanted.astype(float), rtol=0, atol=1)
        elif wanted.dtype.kind == "f":
            same = np.allclose(found, wanted, rtol=1e-3, atol=1e-3)
        else:
            same = np.array_equal(found, wanted)
        if not same:
            raise InputError(
                f"The export's {name} gives another {key} than the model, so it was not published. "
                "Is a layer random outside training, or is its config incomplete?"
            )
