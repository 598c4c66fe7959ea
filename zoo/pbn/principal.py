"""A start for the weights from which a PBN can go backwards: principal components, layer by layer.

Trained from random weights as a classifier, units drift far down the flat side of their activation. Its
inverse there is about −1/x, so the way back magnifies every error.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from zoo.pbn.layers import Projection

# The output prior likes logits of about this size.
_LOGIT = 8.0
_RIDGE = 0.1
# Outputs are nearly white. Their deviations still fall, so that the next layer can tell which matter most.
_FIRST_DEVIATION, _LAST_DEVIATION = 0.6, 0.3


def start_from_components(projections: Sequence[Projection], x: tf.Tensor, labels: np.ndarray) -> None:
    """Sets each of `projections` from its inputs for the batch `x`, whose classes are `labels`.

    A layer keeps the directions that vary most. Once its input is nearly white, those that tell the classes
    apart come first. Before that, they would lean on faint directions, and spoil the way back.
    """
    top, is_white = projections[-1], False
    targets = _LOGIT * (2 * np.eye(top.outputs_size)[labels] - 1)
    for layer in projections:
        inputs, units = layer.patches(x).numpy().astype(np.float64), layer.bias.shape[0]
        centred = inputs - inputs.mean(axis=0)
        covariance = centred.T @ centred / len(centred)
        # This keeps few or constant examples from making a direction infinitely long.
        covariance += 1e-4 * np.mean(np.diag(covariance)) * np.eye(len(covariance))
        telling = np.zeros((len(covariance), top.outputs_size))
        if is_white or layer is top:
            ridge = _RIDGE * np.mean(np.diag(covariance)) * np.eye(len(covariance))
            telling = np.linalg.solve(covariance + ridge, centred.T @ targets / len(centred))
        # The way back fills in zero for what a Gaussian layer drops, so the mean counts as variation there.
        moments = covariance + (not is_white) * np.outer(inputs.mean(axis=0), inputs.mean(axis=0))
        axes = _axes(moments, telling[:, 1:] if telling.any() else telling[:, :0])[:, :units]
        whitened = np.linalg.solve(np.linalg.cholesky(axes.T @ covariance @ axes), axes.T).T
        if layer is top:
            # The regression's outputs add up to a constant, so one more direction gives them full rank.
            kernel, level = telling + whitened[:, -1:], targets.mean(axis=0)
        elif layer.activation_name == "linear":
            kernel, level = axes * np.linalg.norm(whitened[:, -1]), None
        else:
            kernel, level = whitened * np.linspace(_FIRST_DEVIATION, _LAST_DEVIATION, units), 0.0
            is_white = True
        layer.kernel.assign(kernel.reshape(layer.kernel.shape))
        layer.bias.assign(np.zeros(units) if level is None else level - inputs.mean(axis=0) @ kernel)
        x = layer(x)


def _axes(covariance: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Orthonormal columns: they span `first`, and go on with the principal axes of what is left."""
    given = np.linalg.qr(first)[0]
    others = np.eye(len(covariance)) - given @ given.T
    return np.hstack([given, np.linalg.eigh(others @ covariance @ others)[1][:, ::-1]])
