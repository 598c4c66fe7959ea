"""A tiny model of every kind and preset. Each is built, saved and exported once for all tests."""

import functools
import re
from dataclasses import replace

import keras
import numpy as np
import pandas as pd

import export
import zoo
from tests.zoo.data import media
from zoo.classifier.presets import PRESETS as CLASSIFIER_PRESETS
from zoo.core.examples import Examples
from zoo.d2gan.presets import PRESETS as GAN_PRESETS
from zoo.kinds import LogMel, Pixels, Table
from zoo.pbn.presets import PRESETS as PBN_PRESETS

COLUMNS = 6
_PRESETS = {"d2gan": GAN_PRESETS, "pbn": PBN_PRESETS, "classifier": CLASSIFIER_PRESETS}
_RECIPES = [f"{kind}-{name}-{recipe}" for kind, of in _PRESETS.items() for name in of for recipe in of[name]]
EVERY_MODEL = [
    # A spotter is the tuned speech model at a larger size. The tests of LiteRT save, load and export one.
    # These photo presets differ from cifar10 only in their data and their steps.
    *(name for name in _RECIPES if not re.search("-spotter|-stl10-|-imagenet32-|-images-paper", name)),
    *("gan-ring-tuned", "unrolled-ring-tuned", "bank", "mixture"),
]
POINTS, IMAGES = "d2gan-ring-tuned", "d2gan-mnist-tuned"
SPEECH_PBN, IMAGE_PBN, VECTOR_PBN = "pbn-speech-tuned", "pbn-mnist-tuned", "pbn-vectors-tuned"
SPEECH_CLASSIFIER, IMAGE_CLASSIFIER = "classifier-speech-tuned", "classifier-mnist-tuned"
DETECTOR = "detector"
GENERATORS = [POINTS, IMAGES]
PBNS = [SPEECH_PBN, "pbn-speech-paper", IMAGE_PBN, VECTOR_PBN, "bank", "mixture"]
EVERY_KIND = [*GENERATORS, *PBNS, SPEECH_CLASSIFIER, IMAGE_CLASSIFIER]


def inputs_for(model, count, seed=0):
    """Examples in the data's units, or a generator's noise."""
    rng = np.random.default_rng(seed)
    if isinstance(model.preprocessor, LogMel):
        words = np.stack([media.word(pitch) for pitch in rng.uniform(100, 300, count)])
        return model.preprocessor(words + rng.normal(0, 0.003, words.shape).astype(np.float32)).numpy()
    if hasattr(model, "noise_size"):
        return rng.normal(size=(count, model.noise_size)).astype(np.float32)
    if isinstance(model.preprocessor, Pixels):
        return rng.integers(256, size=(count, *model.example_shape)).astype(np.float32)
    return rng.normal(3, 2, (count, *model.example_shape)).astype(np.float32)


def generator(name, recipe="tuned", objective="d2gan", **changes):
    networks = GAN_PRESETS[name][recipe].architecture
    if networks is None:
        return _of_rows(zoo.d2gan.OBJECTIVES[objective].from_preset(name, recipe, width=8, **changes))
    small = {"initial_deviation": None, "width": 2, "generator_widths": (8,), "discriminator_widths": (8,)}
    networks = replace(networks, **{key: value for key, value in small.items() if hasattr(networks, key)})
    return zoo.d2gan.OBJECTIVES[objective].from_preset(name, recipe, architecture=networks, **changes)


def _of_rows(model):
    """These take their networks from their data."""
    x = np.random.default_rng(0).normal(3, 2, (40, 2))
    if model.preprocessor.has_missing_cells:
        frame = pd.DataFrame({"size": x[:, 0], "side": np.where(x[:, 1] > 3, "left", "right")})
        model.preprocessor = Table(label_column="side").learnt_from(frame)
        x = model.preprocessor.examples(frame)
    model.adapt(Examples.of(x))
    return model


def pbn(name="vectors", recipe="tuned", classes=("no", "go"), **changes):
    widths = {"paper": (4, 4), "spotter": (36, 72, 128, 160, 128)}.get(recipe, (4,))
    return zoo.PBN.from_preset(name, recipe, classes, (COLUMNS,), widths=widths, **changes)


def build(name):
    keras.utils.set_random_seed(0)
    if name in ("bank", "mixture"):
        members = [_as_if_trained(pbn(classes=classes)) for classes in ("ab", "cd")]
        network = keras.Sequential([keras.Input((COLUMNS,)), keras.layers.Dense(4)])
        return _as_if_trained(
            zoo.Bank(members, zoo.Classifier(network, "dcba") if name == "mixture" else None)
        )
    if name == DETECTOR:
        return _as_if_trained(zoo.PBN.from_preset("vectors", classes=(), example_shape=(70,), components=8))
    kind, preset, recipe = name.split("-")
    if kind == "pbn" and preset == "table":
        rows = np.random.default_rng(0).normal(3, 2, (40, 2))
        frame = pd.DataFrame({"size": rows[:, 0], "side": np.where(rows[:, 1] > 3, "left", "right")})
        table = Table(keep_label=False).learnt_from(frame)
        return _as_if_trained(zoo.pbn.MixturePBN("ab", (2,), preprocessor=table, components=8))
    if kind == "pbn":
        return _as_if_trained(pbn(preset, recipe))
    if kind == "classifier":
        return _as_if_trained(zoo.Classifier.from_preset(preset, recipe, ("no", "go", "ünd"), widths=(4, 4)))
    model = generator(preset, recipe, kind)
    model.adapt(Examples.of(np.random.default_rng(0).normal(3, 2, (8, *model.example_shape))))
    return _nudged(model)


def _nudged(model):
    """No weight keeps its first value, so one that is lost on the way shows."""
    rng = np.random.default_rng(0)
    for weight in [*model.trainable_weights, *getattr(model, "averages", [])]:
        weight.assign(weight + rng.uniform(0, 0.002, weight.shape))
    return model


def _as_if_trained(model):
    """Fitted to data, with the labels that it gives them itself, but without the cost of a step."""
    x = inputs_for(_nudged(model), 40)
    model.adapt(Examples.of(x, np.arange(len(x)) % len(model.classes)))
    labels = np.argmax(model.probabilities(model.shaped(x)), axis=1)
    labels[: 2 * len(model.classes)] = 2 * [*range(len(model.classes))]
    model.finalize(Examples.of(x, labels))
    return model


class Shelf:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.model, self.saved, self.loaded, self.exported = map(
            functools.cache, (build, self._save, self._load, self._export)
        )

    def _save(self, name):
        self.model(name).save(path := self.folder / f"{name}.keras")
        return path

    def _load(self, name):
        return keras.saving.load_model(self.saved(name), safe_mode=True)

    def _export(self, name):
        return export.export_saved_model(self.loaded(name), self.folder / name)


_shelf_in = functools.cache(Shelf)


def shared_shelf(tmp_path_factory):
    return _shelf_in(tmp_path_factory.getbasetemp() / "shelf")
