"""Reads a user's Keras classifier as a PBN."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers

from zoo.core.errors import InputError
from zoo.pbn import activations
from zoo.pbn.layers import Conv, Dense, Projection
from zoo.pbn.references import REFERENCES_FOR

_NO_EFFECT = (layers.InputLayer, layers.Dropout, layers.GaussianNoise, layers.Flatten)
_BIJECTIONS = ("softplus", "sigmoid")
_FINE_TUNING = {"steps": 2000, "learning_rate": 1e-3, "class_loss_per_c": 1.0}


@dataclass
class _Stage:
    """A weighted layer, and what the layers after it do to its output."""

    layer: keras.Layer
    kernel: np.ndarray
    bias: np.ndarray
    activation: str = "linear"


def to_pbn[AnyPBN: keras.Model](
    build: Callable[..., AnyPBN],
    classifier: keras.Model,
    classes: Sequence[str] | None,
    settings: dict[str, Any],
) -> AnyPBN:
    """What `PBN.from_classifier` does with its `classifier`, `classes` and `settings`. `build` is the PBN."""
    stages, offset, scale = _read(classifier)
    stages[-1].activation = "linear"
    projections, prior = [], "gaussian"
    for stage in stages:
        projections.append(_projection(stage, prior, classifier.dtype))
        prior = activations.get(stage.activation).prior.name
    if classes is None:
        classes = [str(index) for index in range(len(stages[-1].bias))]
    settings = {"dtype": classifier.dtype, **_FINE_TUNING, **settings}
    pbn = build(projections, classes, classifier.input_shape[1:], "given", **settings)
    pbn.standardize.set(offset, scale)
    for stage, projection in zip(stages, projections, strict=True):
        projection.kernel.assign(stage.kernel.reshape(projection.kernel.shape))
        projection.bias.assign(stage.bias)
    pbn.check_weights()
    return pbn


def _read(classifier: keras.Model) -> tuple[list[_Stage], np.ndarray, np.ndarray]:
    """The stages, and the offset and scale that layers ahead of them apply to the input."""
    stages: list[_Stage] = []
    offset, scale = np.zeros(()), np.ones(())
    for layer in _chain(classifier):
        if isinstance(layer, layers.Dense | layers.Conv1D | layers.Conv2D):
            if stages and stages[-1].activation not in ("linear", *_BIJECTIONS):
                raise _refusal(stages[-1].layer, _not_invertible(stages[-1].activation))
            bias = layer.bias.numpy() if layer.use_bias else np.zeros(layer.kernel.shape[-1])
            stages.append(_Stage(layer, layer.kernel.numpy(), bias, layer.activation.__name__))
        elif isinstance(layer, layers.Rescaling | layers.Normalization) and not stages:
            factor, shift = _affine(layer)
            scale = scale / factor
            offset = offset - shift * scale
        elif isinstance(layer, layers.BatchNormalization) and _awaits_activation(stages, layer):
            factor, shift = _affine(layer)
            stages[-1].kernel = stages[-1].kernel * factor
            stages[-1].bias = stages[-1].bias * factor + shift
        elif isinstance(layer, layers.Activation | layers.Softmax) and _awaits_activation(stages):
            stages[-1].activation = layer.get_config().get("activation", "softmax")
        elif not isinstance(layer, _NO_EFFECT):
            raise _refusal(
                layer,
                f"a {type(layer).__name__} has no counterpart in that place. A PBN is a chain of "
                f"shrinking dense or convolutional layers, with {' or '.join(_BIJECTIONS)} between",
            )
    if not stages:
        raise InputError(f"{classifier.name} has no dense or convolutional layer.")
    if stages[-1].activation not in ("linear", "softmax", "log_softmax", "sigmoid"):
        raise _refusal(stages[-1].layer, "the last layer must give logits or probabilities")
    if len(stages[-1].bias) == 1:
        raise _refusal(stages[-1].layer, "a PBN needs an output for each class, so two at least")
    return stages, offset, scale


def _chain(model: keras.Model) -> list[keras.Layer]:
    if not hasattr(model, "input_shape") or isinstance(model.input_shape, list):
        raise InputError(f"{model.name} must be a built Sequential or functional model of one input.")
    chain: list[keras.Layer] = []
    for layer in model.layers:
        chain += _chain(layer) if isinstance(layer, keras.Model) else [layer]
    # Operations written outside a layer, such as `x * 2`, are missing from `model.layers`.
    for operation in getattr(model, "operations", []):
        if not isinstance(operation, keras.Layer):
            raise _refusal(operation, "it is a bare operation, not a layer")
    return chain


def _awaits_activation(stages: list[_Stage], per_channel: keras.Layer | None = None) -> bool:
    if not stages or stages[-1].activation != "linear":
        return False
    return per_channel is None or per_channel.moving_mean.shape == stages[-1].bias.shape


def _affine(layer: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    """The factor and shift of a layer that acts on each element as factor·x + shift."""
    if isinstance(layer, layers.Rescaling):
        return np.asarray(layer.scale), np.asarray(layer.offset)
    if isinstance(layer, layers.Normalization):
        factor = 1 / np.maximum(np.sqrt(layer.variance[0]), keras.config.epsilon())
        return factor, -np.asarray(layer.mean[0]) * factor
    gamma, beta = (layer.gamma if layer.scale else 1), (layer.beta if layer.center else 0)
    factor = np.asarray(gamma) / np.sqrt(layer.moving_variance.numpy() + layer.epsilon)
    return factor, np.asarray(beta) - layer.moving_mean.numpy() * factor


def _projection(stage: _Stage, prior: str, dtype: str) -> Projection:
    layer = stage.layer
    options = {"prior": prior, "reference": REFERENCES_FOR[prior][-1], "name": layer.name, "dtype": dtype}
    if isinstance(layer, layers.Dense):
        if len(layer.output.shape) != 2:
            raise _refusal(layer, "its input must be flattened first")
        return Dense(layer.units, stage.activation, **options)
    plain = (layer.padding, layer.groups, max(layer.dilation_rate), layer.data_format)
    if plain != ("valid", 1, 1, "channels_last"):
        raise _refusal(layer, "a convolution must be channels-last, without padding, groups or dilation")
    return Conv(layer.filters, layer.kernel_size, layer.strides, stage.activation, **options)


def _not_invertible(activation: str) -> str:
    return f"its activation is {activation}, and must be linear, {' or '.join(_BIJECTIONS)}"


def _refusal(layer: keras.Operation, reason: str) -> InputError:
    return InputError(f"Layer {layer.name} can't be part of a PBN: {reason}.")
