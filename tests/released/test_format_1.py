"""What release 0.1.0 stored opens, resumes, evaluates and exports with the answers that it gave."""

import json
import shutil
import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import export
import zoo

ARCHIVE = Path(__file__).with_name("format_1.tar.xz")
with tarfile.open(ARCHIVE) as tar:
    EXPECTED = json.load(tar.extractfile("./expected.json"))
# These were trained on other images than digits, so they are judged as digits only without their runs.
NOT_DIGITS = ("d2gan_mnist", "d2gan_mnist1k")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    with tarfile.open(ARCHIVE) as tar:
        tar.extractall(folder, filter="data")
    for config in folder.glob("*/config.json"):
        config.write_text(config.read_text().replace("FOLDER", str(folder)))
    return folder


def having(key):
    return [name for name, entry in EXPECTED.items() if key in entry]


def assert_close(found, expected):
    found = np.asarray(found)
    np.testing.assert_allclose(1.0 * found, expected, rtol=2e-3, atol=1 if found.dtype == np.uint8 else 2e-3)


def assert_answers(model, expected):
    if "sample" in expected:
        assert_close(model.sample(2, seed=1), expected["sample"])
    if "answer" in expected:
        answer = model.answer(np.array(expected["inputs"]))
        for key, value in expected["answer"].items():
            assert_close(answer[key], value)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_whole_and_answers_as_it_did(stored, name, tmp_path):
    model = zoo.load(stored / name)
    assert not model.compiled or int(model.optimizer.iterations.numpy()) == int(model.step.numpy()) > 0
    model.save(tmp_path / "again.keras")
    assert_answers(keras.saving.load_model(tmp_path / "again.keras"), EXPECTED[name])


@pytest.mark.slow_cases("pbn_speech", "pbn_paper", "d2gan_images", "d2gan_mnist", "d2gan_mnist1k", "unrolled")
@pytest.mark.parametrize("name", having("resumed"))
def test_a_run_resumes_as_it_would_have_although_its_preset_has_changed(stored, name, command, tmp_path):
    run = shutil.copytree(stored / name, tmp_path / "run")
    flags = EXPECTED[name]["flags"].replace("DATA", str(stored / "data")).split()
    command("train", *flags, "--checkpoint_every=4", "--steps=4", f"--model_dir={run}")
    assert_answers(zoo.load(max(run.glob("checkpoints/*"))), EXPECTED[name]["resumed"])


@pytest.mark.parametrize("name", having("evaluate"))
def test_a_run_is_evaluated_on_the_split_that_it_had(stored, name, command, tmp_path):
    model = shutil.copy(stored / name / "model.keras", tmp_path) if name in NOT_DIGITS else stored / name
    (figures,) = command("evaluate", f"--model={model}", "--count=200")
    expected = dict(EXPECTED[name]["evaluate"])
    assert figures.get("classes") == expected.pop("classes", None)
    for key, value in expected.items():
        assert_close(figures[key], value)


@pytest.mark.slow_cases("pbn_speech", "mixture")
@pytest.mark.parametrize(
    "name", ["d2gan_ring", "own_pixels.keras", "classifier_images", "pbn_speech", "mixture"]
)
def test_its_export_serves_the_same_answers(stored, name, tmp_path):
    served = tf.saved_model.load(str(export.export_saved_model(zoo.load(stored / name), tmp_path))).signatures
    expected = EXPECTED[name]
    if "sample" in expected:
        assert_close(served["from_seed"](tf.constant([2**32, 2**32 + 1]))["sample"], expected["sample"])
    if "answer" in expected:
        answer = served["serving_default"](tf.constant(expected["inputs"], tf.float32))
        for key, value in expected["answer"].items():
            assert_close(answer[key], value)


@pytest.mark.slow_cases("d2gan_mnist1k")
@pytest.mark.parametrize("name", ["d2gan_images", "d2gan_mnist1k"])
def test_a_generator_starts_a_new_run_although_its_presets_networks_have_changed(
    stored, name, command, tmp_path
):
    flags = EXPECTED[name]["flags"].replace("DATA", str(stored / "data")).split()
    command("train", *flags, f"--init_from={stored / name}", "--steps=1", f"--model_dir={tmp_path}")
    found, expected = (zoo.load(run).generator.trainable_weights for run in (tmp_path, stored / name))
    for weight, trained in zip(found, expected, strict=True):
        np.testing.assert_allclose(weight.numpy(), trained.numpy(), atol=0.01)
