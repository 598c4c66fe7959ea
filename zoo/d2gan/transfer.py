"""Carries a trained network's weights into one of its architecture, for other images and classes."""

from collections.abc import Sequence

import keras
import numpy as np

from zoo.d2gan.condition_classifier import ConditionClassifier
from zoo.model import other_layers


def transfer(
    target: keras.Model, source: keras.Model, classes: Sequence[str], source_classes: Sequence[str]
) -> None:
    """Gives `target`, of these `classes`, what fits it of `source`, which has `source_classes`.

    Stages that only `target` has keep their fresh weights, and so do the codes of new classes.
    """
    (ours, our_codes), (theirs, their_codes) = _weighted_layers(target), _weighted_layers(source)
    if len(ours) != len(theirs):
        named = {layer.name: layer for layer in theirs}
        ours = [layer for layer in ours if layer.name in named]
        theirs = [named[layer.name] for layer in ours]
    if not ours:
        raise other_layers()
    for layer, trained in zip(ours, theirs, strict=True):
        if len(layer.weights) != len(trained.weights):
            raise other_layers()
        pairs = zip(layer.get_weights(), trained.get_weights(), strict=True)
        layer.set_weights([_fitted(*pair) for pair in pairs])
    for layer, trained in zip(our_codes, their_codes, strict=False):
        (codes,), (known,) = layer.get_weights(), trained.get_weights()
        if codes.shape[1] != known.shape[1]:
            continue
        for name in set(classes) & set(source_classes):
            codes[classes.index(name)] = known[source_classes.index(name)]
        layer.set_weights([codes])


def _fitted(fresh: np.ndarray, trained: np.ndarray) -> np.ndarray:
    if fresh.shape == trained.shape:
        return trained
    if not (fresh.ndim == trained.ndim == 2 and fresh.shape[1] == trained.shape[1]):
        raise other_layers()
    # A dense layer may have further inputs after its usual ones, such as a class's code after the noise.
    return np.concatenate([trained, fresh[len(trained) :]])[: len(fresh)]


def _weighted_layers(network: keras.Model) -> tuple[list[keras.Layer], list[keras.Layer]]:
    """Those that all classes share, and those that hold a code for each class."""
    shared: list[keras.Layer] = []
    codes: list[keras.Layer] = []
    for layer in network.layers:
        if isinstance(layer, keras.Model):
            inner = _weighted_layers(layer)
            shared, codes = shared + inner[0], codes + inner[1]
        elif layer.weights:
            is_code = isinstance(layer, keras.layers.Embedding | ConditionClassifier)
            (codes if is_code else shared).append(layer)
    return shared, codes
