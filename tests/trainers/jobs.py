"""Tiny training jobs on generated data, with settings of their own so that presets may change."""

import io
import json
import zipfile
from dataclasses import replace

import h5py
import keras
import numpy as np
import pytest
from absl import flags

from trainers import loop, options
from trainers.job import Trainer
from trainers.run_folder import RunFolder
from zoo.classifier import Classifier
from zoo.classifier.presets import ClassifierPreset
from zoo.core.examples import Examples
from zoo.d2gan import OBJECTIVES, Adversarial
from zoo.d2gan.networks import FullyConnected
from zoo.d2gan.photo_networks import SkipConvNet
from zoo.d2gan.presets import GANPreset
from zoo.data.dataset import Dataset
from zoo.data.spec import DataSpec
from zoo.kinds import Vectors
from zoo.kinds.audio.background import Background
from zoo.kinds.audio.real_world import RealWorldAugmenter
from zoo.model import Model
from zoo.pbn import PBN
from zoo.pbn.settings import PBNPreset

CLASSES = ("low", "high")
_RUN = {"batch_size": 8, "steps": 4, "steps_per_call": 2, "eval_every": 0, "cosine_decay": True}
_POINTS = GANPreset(**_RUN, architecture=FullyConnected(4, None, (8,), (8,)), instance_noise=0.1)
_IMAGES = replace(
    _POINTS,
    architecture=SkipConvNet(4, None, 2),
    kind="images",
    channels=3,
    image_size=16,
    fresh_noise=False,
    mirror=True,
    augment=True,
    tolerated_kl=-100.0,
)
_AUGMENTED = {**_RUN, "augment": True, "one_against_all": True, "l2": 1e-3}
_PBN = PBNPreset(**_AUGMENTED, pretrain_steps=2, dropout=(0.1,), class_loss_per_c=0.1, c=5.0)

# name -> (the model's kind, its preset, the shape of an example)
JOBS = {
    "d2gan_points": (
        "d2gan",
        replace(_POINTS, architecture=None, row_width=8, weight_decay=0.1, xla=True),
        (2,),
    ),
    "d2gan_images": ("d2gan", _IMAGES, (16, 16, 3)),
    "gan": ("gan", _POINTS, (2,)),
    "unrolled": ("unrolled", _POINTS, (2,)),
    "pbn_vectors": ("pbn", replace(_PBN, kind="vectors", standardize="columns", widths=(4,)), (6,)),
    "pbn_speech": (
        "pbn",
        replace(
            _PBN,
            kind="audio",
            standardize="natural",
            input_activation="knee",
            widths=(2, 4),
            convolutions=(((9,), (9,)),),
        ),
        (45, 20),
    ),
    "pbn_images": (
        "pbn",
        replace(_PBN, kind="images", standardize="natural", input_prior="uniform", widths=(4,)),
        (28, 28, 1),
    ),
    "classifier": ("classifier", ClassifierPreset(**_AUGMENTED, kind="images", widths=(2, 3)), (28, 28, 1)),
}
# One for each trainer, with all that makes its step hard to repeat.
TRAINERS = ("d2gan_images", "pbn_speech", "classifier")
CONVOLUTIONAL = ("d2gan_images", "classifier")


class Tiny(Trainer):
    """Its validation score peaks at step 4."""

    def __init__(self, name, values=None, **settings):
        kind, preset, self.shape = JOBS[name]
        super().__init__(kind, values)
        self.tiny, self.overrides = preset, settings

    def preset(self):
        return replace(self.tiny, **self.overrides)

    def source(self, settings):
        return _Generated(
            "generated", self.name not in OBJECTIVES, seed=self.overrides.get("seed", 0), classes=self.shape
        )

    def build(self, preset, dataset, start):
        if self.name in OBJECTIVES:
            return OBJECTIVES[self.name].from_settings(preset, dataset.preprocessor)
        return {"pbn": PBN, "classifier": Classifier}[self.name](
            **preset.arguments(CLASSES, dataset.preprocessor)
        )

    def equip(self, model):
        if self.tiny.kind == "audio":
            rng = np.random.default_rng(0)
            word, talk, noise = (rng.exponential(size=(frames, 20)) ** 4 for frames in (60, 400, 100))
            model.preprocessor.augmenter = RealWorldAugmenter(Background(45, [word, talk], [noise]), 4)

    def monitors(self, dataset):
        return (
            lambda model: {"score": -float(abs(int(model.step.numpy()) - 4))},
            lambda model: np.full((4, 4, 3), model.step.numpy(), np.uint8),
        )

    def _given(self):
        return {name: value for name, value in self.overrides.items() if name != "architecture"}

    def job(self, folder):
        self.values["steps"].present = self.values["eval_every"].present = 1
        return super().job(folder)


class _Generated(DataSpec):
    """`classes` holds the shape of an example."""

    def load(self, preprocessor, resize=False, record=None, earlier=None):
        parts = [_examples(count, self.classes, self.labelled) for count in (44, 20, 10)]
        return Dataset(*parts, CLASSES, preprocessor if preprocessor.example_shape else Vectors(self.classes))


def flag_values(folder, *arguments):
    values = flags.FlagValues()
    options.define_training(options.Definer(values), "")
    values(["train", "--preset=tiny", f"--model_dir={folder}", *arguments])
    return values


def job(name, **settings):
    """A new run that has no folder."""
    return Tiny(name, flag_values("nowhere"), **settings).job(RunFolder("nowhere"))


def steady_adam():
    """With its usual epsilon, Adam makes whole steps of the rounding noise in a zero gradient."""
    usual = Model.compile, Adversarial._adam

    def compile(model, *arguments, **options):
        usual[0](model, *arguments, **options)
        model.optimizer.epsilon = 1e-2

    def adam(model, *rates):
        return keras.optimizers.Adam.from_config(usual[1](model, *rates).get_config() | {"epsilon": 1e-2})

    Model.compile, Adversarial._adam = compile, adam


def _examples(count, shape, labelled):
    rng, labels = np.random.default_rng(count), np.arange(count) % 2
    x = rng.normal(size=(count, *shape)) + labels.reshape(-1, *[1] * len(shape))
    if len(shape) == 3:
        x = np.clip(110 + 35 * x, 0, 255).astype(np.uint8)
    else:
        x = (x - 4 * (len(shape) == 2)).astype(np.float32)
    return Examples.of(x, labels if labelled else None)


def train(name, folder, *arguments, **settings):
    loop.train(Tiny(name, flag_values(folder, *arguments), **settings))


def arrays(keras_file):
    """Every weight and optimizer slot in a .keras file, read without Keras."""
    with (
        zipfile.ZipFile(keras_file) as archive,
        h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as h5,
    ):
        names = []
        h5.visit(names.append)
        return {name: h5[name][()] for name in names if isinstance(h5[name], h5py.Dataset)}


def step_of(keras_file):
    return int(arrays(keras_file)["vars/0"])


def checkpoints(folder):
    return sorted(folder.glob("checkpoints/*.keras"))


def lines(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def files(folder):
    """Each file's content and time of writing."""
    found = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


def assert_same_weights(folder, expected):
    np.testing.assert_equal(arrays(checkpoints(folder)[-1]), arrays(checkpoints(expected)[-1]))
    np.testing.assert_equal(arrays(folder / "model.keras"), arrays(expected / "model.keras"))


def assert_same_run(folder, expected):
    assert_same_weights(folder, expected)
    assert (folder / "metrics.jsonl").read_text() == (expected / "metrics.jsonl").read_text()
    assert not list(folder.rglob(".partial-*"))


def assert_same_within_rounding(folder, expected):
    for line, expected_line in zip(lines(folder), lines(expected), strict=True):
        assert line == pytest.approx(expected_line, rel=1e-4, abs=1e-5)
    found = arrays(checkpoints(folder)[-1])
    for name, values in arrays(checkpoints(expected)[-1]).items():
        rounding = 1e-4 if "optimizer" in name else 1e-5
        tolerance = 1e-6 + rounding * np.abs(values).max()
        np.testing.assert_allclose(found[name], values, rtol=0, atol=tolerance, err_msg=name)
