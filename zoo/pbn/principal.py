"""A start for the weights from which a PBN can go backwards: principal components, layer by layer.

Trained from random weights as a classifier, units drift far down the flat side of their activation. Its
inverse there is about −1/x, so the way back magnifies every error.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from zoo.pbn.layers import Projection

# Logits of this size are seldom so near zero that the output prior punishes them.
_LOGIT = 30.0
# The deviation of the one direction that the logits share. It must seldom give two of them the same sign.
_SHARED_DEVIATION = 0.5
_RIDGE = 0.1
# Around this bias the activation is nearly straight, and the prior above it is nearly a unit Gaussian.
_LEVEL = 3.0
# Outputs are nearly white. Their deviations still fall, so that the next layer can tell which matter most.
_FIRST_DEVIATION, _LAST_DEVIATION = 1.2, 1.0
# A linear layer's geometric mean gain. One value for all models keeps their likelihoods comparable.
_LINEAR_GAIN = 0.25


def start_from_components(projections: Sequence[Projection], x: tf.Tensor, labels: np.ndarray) -> None:
    """Sets each of `projections` from its inputs for the batch `x`, whose classes are `labels`.

    A layer keeps the directions that vary most. Once its input is nearly white, those that tell the classes
    apart come first. Before that, they would lean on faint directions, and spoil the way back.
    """
    top, is_white = projections[-1], False
    targets = _LOGIT * (2 * np.eye(top.outputs_size)[labels] - 1)
    for layer in projections:
        inputs, units = layer.patches(x).numpy().astype(np.float64), layer.bias.shape[0]
        mean = inputs.mean(axis=0)
        centred = inputs - mean
        covariance = centred.T @ centred / len(centred)
        # Few or constant examples leave directions empty, which whitening would stretch without bound.
        shrinkage = max(1e-4, 1 - len(inputs) / (2 * units))
        covariance += shrinkage * np.mean(np.diag(covariance)) * np.eye(len(covariance))
        # The way back knows nothing of the mean, unless its direction is among those that are kept.
        if is_white or layer is top:
            ridge = _RIDGE * np.mean(np.diag(covariance)) * np.eye(len(covariance))
            telling = np.linalg.solve(covariance + ridge, centred.T @ targets / len(centred))
            axes = _axes(covariance, np.column_stack([telling[:, 1:], mean]))[:, :units]
        else:
            axes = np.linalg.eigh(covariance + np.outer(mean, mean))[1][:, ::-1][:, :units]
        whitened = np.linalg.solve(np.linalg.cholesky(axes.T @ covariance @ axes), axes.T).T
        if layer is top:
            # The regression's outputs add up to a constant, so one more direction gives them full rank.
            _assign(layer, telling + _SHARED_DEVIATION * whitened[:, -1:], mean, targets.mean(axis=0))
        elif layer.activation_name == "linear":
            _assign(layer, axes, 0 * mean, 0.0)
            _assign(layer, axes * _LINEAR_GAIN / _mean_gain(layer), 0 * mean, 0.0)
        else:
            _assign(layer, whitened * np.linspace(_FIRST_DEVIATION, _LAST_DEVIATION, units), mean, _LEVEL)
            is_white = True
        x = layer(x)


def _assign(layer: Projection, kernel: np.ndarray, centre: np.ndarray, level: np.ndarray | float) -> None:
    """Gives `layer` that `kernel`, and the bias with which the input `centre` comes out at `level`."""
    layer.kernel.assign(kernel.reshape(layer.kernel.shape))
    layer.bias.assign(level - centre @ kernel)


def _mean_gain(layer: Projection) -> float:
    """The geometric mean of the singular values. Where a convolution's windows overlap, it is far from 1."""
    return np.exp(np.log(np.linalg.svdvals(layer.matrix().numpy().astype(np.float64))).mean())


def _axes(covariance: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Orthonormal columns: they span `first`, and go on with the principal axes of what is left."""
    given = np.linalg.qr(first)[0]
    others = np.eye(len(covariance)) - given @ given.T
    return np.hstack([given, np.linalg.eigh(others @ covariance @ others)[1][:, ::-1]])
