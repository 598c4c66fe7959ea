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
from trainers.data_spec import DataSpec
from zoo.classifier import Classifier
from zoo.classifier.presets import ClassifierPreset
from zoo.d2gan import OBJECTIVES
from zoo.d2gan.networks import DCGAN, FullyConnected, Sharp
from zoo.d2gan.presets import GANPreset
from zoo.data.examples import Dataset, Examples
from zoo.pbn import PBN
from zoo.pbn.presets import PBNPreset

CLASSES = ("low", "high")
_RUN = {"batch_size": 8, "steps": 4, "steps_per_call": 2, "eval_every": 0, "cosine_decay": True}
_POINTS = GANPreset(**_RUN, architecture=FullyConnected(4, None, (8,), (8,)), instance_noise=0.1)
_SHARP = Sharp(4, cells=4, steepness=2.0, sinusoids=4, discriminator_widths=(8,))
_IMAGES = replace(_POINTS, architecture=DCGAN(4, None, 2, 3), pixels=True, image_size=16, augment=True)
_AUGMENTED = {**_RUN, "augment": True, "one_against_all": True, "l2": 1e-3}
_PBN = PBNPreset(**_AUGMENTED, pretrain_steps=2, dropout=(0.1,), class_loss_per_c=0.1, c=5.0)

# name -> (the model's kind, its preset, the shape of an example)
JOBS = {
    "d2gan_points": ("d2gan", replace(_POINTS, architecture=_SHARP, xla=True), (2,)),
    "d2gan_images": ("d2gan", _IMAGES, (16, 16, 3)),
    "gan": ("gan", _POINTS, (2,)),
    "unrolled": ("unrolled", _POINTS, (2,)),
    "pbn_vectors": ("pbn", replace(_PBN, kind="vectors", standardize="columns", widths=(4,)), (6,)),
    "pbn_speech": (
        "pbn",
        replace(
            _PBN,
            kind="audio",
            standardize="log_mel",
            input_activation="knee",
            widths=(2, 4),
            convolutions=(((9,), (9,)),),
        ),
        (45, 20),
    ),
    "pbn_images": ("pbn", replace(_PBN, kind="images", standardize="pixels", widths=(4,)), (28, 28, 1)),
    "classifier": ("classifier", ClassifierPreset(**_AUGMENTED, kind="images", widths=(2, 3)), (28, 28, 1)),
}
# One for each trainer, with all that makes its step hard to repeat.
TRAINERS = ("d2gan_images", "pbn_speech", "classifier")
CONVOLUTIONAL = ("d2gan_images", "classifier")


class _Job(loop.Job):
    def compiled_model(self, precision="float32"):
        """With its usual epsilon, Adam makes whole steps of the rounding noise in a zero gradient."""
        model = super().compiled_model(precision)
        for optimizer in vars(model).values():
            if isinstance(optimizer, keras.Optimizer):
                optimizer.epsilon = 1e-2
        return model


def job(name, **settings):
    """Its validation score peaks at step 4."""
    kind, preset, shape = JOBS[name]
    preset = replace(preset, **settings)
    parts = [_examples(count, shape, kind not in OBJECTIVES) for count in (44, 20, 10)]

    def build():
        if kind in OBJECTIVES:
            return OBJECTIVES[kind].from_settings(preset)
        return {"pbn": PBN, "classifier": Classifier}[kind](**preset.arguments(CLASSES, shape))

    return _Job(
        kind=kind,
        preset=preset,
        spec=DataSpec("generated"),
        dataset=Dataset(*parts, CLASSES, None),
        build=build,
        finalize_on=parts[1],
        validate=lambda model: {"score": -float(abs(int(model.step.numpy()) - 4))},
        picture=lambda model: np.full((4, 4, 3), model.step.numpy(), np.uint8),
    )


def _examples(count, shape, labelled):
    rng, labels = np.random.default_rng(count), np.arange(count) % 2
    x = rng.normal(size=(count, *shape)) + labels.reshape(-1, *[1] * len(shape))
    if len(shape) == 3:
        x = np.clip(110 + 35 * x, 0, 255).astype(np.uint8)
    else:
        x = (x - 4 * (len(shape) == 2)).astype(np.float32)
    return Examples.of(x, labels if labelled else None)


def train(job, folder, *arguments):
    values = flags.FlagValues()
    options.define_training(options.Definer(values), "")
    values(["train", "--preset=tiny", f"--model_dir={folder}", *arguments])
    loop.train(values, lambda: job)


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
