"""Writes a generator or an image classifier out of Keras's own layers alone."""

import json
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

from export import checks, versions
from export.signatures import signatures_of
from zoo.classifier import Classifier
from zoo.core.errors import InputError
from zoo.d2gan import Adversarial
from zoo.d2gan.conditions import by_rates
from zoo.d2gan.players import given
from zoo.model import Model


def export_keras(model: Model, export_dir: str | Path) -> Path:
    """Publishes `model` as `export_dir/<next version>/model.keras`, and returns its path.

    A generator maps noise to the data's units, with pixels as floats from 0 to 255. A classifier
    maps such pixels to probabilities, in the order of `classes.txt` beside it.
    """
    if isinstance(model, Adversarial):
        plain = _generator(model)
    elif isinstance(model, Classifier) and len(model.example_shape) == 3:
        plain = _classifier(model)
    else:
        raise InputError(
            "Plain Keras is for generators and image classifiers. Export this model as a "
            "SavedModel, which keras.layers.TFSMLayer opens."
        )
    versions.require_no_saved_models(Path(export_dir), "a Keras file")
    checks.require_finite(model.weights)

    def write(folder: Path) -> None:
        plain.save(folder / "model.keras")
        if isinstance(model, Classifier):
            versions.write_classes(folder, model.classes)
        example = signatures_of(model)["serving_default"].example
        reloaded = keras.saving.load_model(folder / "model.keras")
        checks.require_same({"output": reloaded(example)}, {"output": model(example)}, "model.keras")

    return versions.publish(Path(export_dir), write) / "model.keras"


def _generator(model: Adversarial) -> keras.Model:
    model.require_networks()
    if model.preprocessor.has_missing_cells:
        raise InputError("Plain Keras can't name or type a table's columns. Export a SavedModel, which does.")
    z, network = keras.Input((model.noise_size,)), _clone(model.generator)
    condition = by_rates(z[:, -1], model.conditions.rates.numpy()[None]) if model.conditions else None
    x = network(given(z[:, :-1] if model.conditions else z, condition))
    network.set_weights([average.numpy() for average in model.averages])
    if model.coding:
        return keras.Model(z, model.coding.decode(x, condition, _embedded))
    for layer in _to_data_units(model):
        x = layer(x)
    return keras.Model(z, x)


def _embedded(weight: keras.Variable, indices: keras.KerasTensor) -> keras.KerasTensor:
    table = weight.numpy()[:, None]
    return layers.Embedding(*table.shape, weights=table, trainable=False)(indices)[..., 0]


def _to_data_units(model: Adversarial) -> list[keras.Layer]:
    if columns := model.standardize:
        return [layers.Rescaling(columns.scale.numpy().tolist(), columns.offset.numpy().tolist())]
    _, highest = model.preprocessor.limits or (0, 0)
    return [layers.Rescaling(highest / 2, highest / 2), layers.ReLU(highest)] if highest else []


def _classifier(model: Classifier) -> keras.Model:
    network = _clone(model.network)
    network.set_weights(model.network.get_weights())
    offset, scale = model.standardize.offset.numpy(), model.standardize.scale.numpy()
    head_start = model.calibration.scaled(np.zeros(len(model.classes), np.float32))
    return keras.Sequential(
        [
            keras.Input(model.example_shape),
            layers.Normalization((1, 2, 3), offset.tolist(), np.square(scale).tolist()),
            network,
            layers.Rescaling(1 / float(model.calibration.temperature.numpy()), head_start.numpy().tolist()),
            layers.Softmax(),
        ]
    )


def _clone(network: keras.Model) -> keras.Model:
    def as_plain(config: dict[str, Any]) -> dict[str, Any]:
        name = config.get("registered_name") or ""
        # These differ from Keras's only in how they train.
        if name in ("zoo>Conv2D", "zoo>Conv2DTranspose", "zoo>BatchNormalization"):
            return config | {"module": "keras.layers", "registered_name": None}
        if name.startswith("zoo>"):
            raise InputError(
                "The network holds this package's layers, which plain Keras lacks. Export a SavedModel."
            )
        return config

    return type(network).from_config(json.loads(network.to_json(), object_hook=as_plain)["config"])
