"""What a run leaves behind, what it refuses, and how it ends when it diverges."""

import io
import json
import shutil
from contextlib import redirect_stdout

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import zoo
from tests.trainers import jobs
from trainers import devices
from trainers.run_folder import RunFolder
from zoo.core.errors import InputError
from zoo.core.schedule import FINAL_SHARE
from zoo.d2gan.networks import FullyConnected


def train(folder, *arguments, name="gan", **settings):
    """Returns the line that is printed."""
    with redirect_stdout(io.StringIO()) as printed:
        budget = {"steps": 6, "eval_every": 2} if name == "gan" else {}
        jobs.train(name, folder, *arguments, **budget | settings)
    return json.loads(printed.getvalue())


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, train(folder)


@pytest.fixture
def finished(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "run")


def test_the_best_model_on_validation_is_kept_and_reported(first_run):
    folder, printed = first_run
    assert [line["validation_score"] for line in jobs.lines(folder)] == [-2, 0, -2]
    assert printed == {"model": str(folder / "model.keras"), **jobs.lines(folder)[1]}
    assert int(zoo.load(folder).step.numpy()) == 4
    assert [jobs.step_of(path) for path in jobs.checkpoints(folder)] == [4, 6]


def test_without_evaluation_the_last_model_is_kept(tmp_path):
    assert train(tmp_path, "--checkpoint_every=4", eval_every=0)["step"] == 6
    assert jobs.step_of(tmp_path / "model.keras") == 6
    assert not any("validation_score" in line for line in jobs.lines(tmp_path))


def test_tensorboard_and_the_pictures_show_each_step_once_after_a_resume(finished):
    jobs.checkpoints(finished)[-1].unlink()
    train(finished)
    board = EventAccumulator(str(finished / "tensorboard")).Reload()
    shown = {event.step: event.value for event in board.Scalars("generator_loss")}
    assert shown == pytest.approx({line["step"]: line["generator_loss"] for line in jobs.lines(finished)})
    images = [Image.open(io.BytesIO(event.encoded_image_string)) for event in board.Images("samples")]
    assert [np.max(image) for image in images] == [2, 4, 6]
    assert [np.max(Image.open(path)) for path in sorted(finished.glob("samples/*"))] == [2, 4, 6]


def test_rerunning_a_finished_run_changes_nothing(first_run):
    folder, printed = first_run
    before = jobs.files(folder)
    assert train(folder) == printed
    assert jobs.files(folder) == before


def test_a_lost_model_is_replaced_by_the_last_one(finished):
    (finished / "model.keras").unlink()
    assert train(finished)["step"] == jobs.step_of(finished / "model.keras") == 6


def test_raising_steps_extends_a_run_on_the_new_schedule(finished):
    """Adam moves a weight by the rate times a function of its moments, which gives the rate away."""
    before = zoo.load(jobs.checkpoints(finished)[-1]).generator.weights[0].numpy()
    train(finished, "--checkpoint_every=7", steps=14)
    assert [line["step"] for line in jobs.lines(finished)] == [2, 4, 6, 7, 8, 10, 12, 14]
    assert RunFolder(finished).read_config()["settings"]["steps"] == 14

    after = zoo.load(finished / "checkpoints/step_000000007.keras")
    adam, move = after.optimizer, before - after.generator.weights[0].numpy()
    direction = adam._momentums[0].numpy() / (np.sqrt(adam._velocities[0].numpy()) + adam.epsilon)
    direction *= np.sqrt(1 - adam.beta_2**7) / (1 - adam.beta_1**7)
    halfway_down = after.settings.learning_rate * (1 + FINAL_SHARE) / 2
    assert np.linalg.norm(move) / np.linalg.norm(direction) == pytest.approx(halfway_down, rel=0.05)


def test_lowering_steps_below_the_checkpoint_is_refused(finished):
    with pytest.raises(InputError, match="at step 6 already"):
        train(finished, steps=4)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"batch_size": 4}, "batch_size is 8 there and 4 here"),
        ({"seed": 3}, "seed is 0 there and 3 here"),
    ],
)
def test_other_settings_are_refused_by_name(change, reason, finished):
    before = jobs.files(finished)
    with pytest.raises(InputError, match=reason):
        train(finished, **change)
    assert jobs.files(finished) == before


def test_a_run_goes_on_with_its_own_networks_when_the_preset_has_others(finished):
    train(finished, steps=8, architecture=FullyConnected(4, None, (9,), (8,)))
    assert zoo.load(jobs.checkpoints(finished)[-1]).generator.weights[0].shape == (4, 8)


def test_a_flag_that_is_left_out_later_is_a_change(tmp_path):
    train(tmp_path, learning_rate=0.01)
    with pytest.raises(InputError, match=r"learning_rate is 0\.01 there and left out here"):
        train(tmp_path)


def test_a_folder_in_use_is_refused(tmp_path):
    with RunFolder(tmp_path).claimed(), pytest.raises(InputError, match="Another run is using"):
        train(tmp_path)


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("run/config.json", '{"format_version": 99}', "format version 99"),
        ("run/config.json", "[1, 2]", "not the config of a run"),
        ("run/model.keras", "someone's model", "holds results but no config.json"),
        ("run", "", "is a file"),
    ],
)
def test_a_folder_that_cannot_be_ours_is_refused(file, text, reason, tmp_path):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(text)
    with pytest.raises(InputError, match=reason):
        train(tmp_path / "run")
    assert (tmp_path / file).read_text() == text


def test_an_attempt_that_left_no_results_does_not_block_a_corrected_command(tmp_path):
    with pytest.raises(FloatingPointError):
        train(tmp_path, learning_rate=1e38)
    assert (tmp_path / "config.json").exists()
    train(tmp_path, learning_rate=0.01)
    assert RunFolder(tmp_path).read_config()["settings"]["learning_rate"] == 0.01


def poisoned(what, step):
    """A step whose loss, or else one weight, turns NaN at that step."""
    usual = zoo.GAN.train_step

    def train_step(model, data):
        logs, weight = usual(model, data), model.generator.weights[0]
        poison = tf.where(model.step.value == step, np.nan, 0.0)
        if what == "weights":
            weight.assign(weight + poison)
            return logs
        return logs | {"generator_loss": logs["generator_loss"] + poison}

    return train_step


@pytest.mark.parametrize(("what", "step"), [("loss", 5), ("weights", 6)])
def test_divergence_names_the_step_and_keeps_the_last_good_model(what, step, tmp_path, monkeypatch):
    monkeypatch.setattr(zoo.GAN, "train_step", poisoned(what, step))
    with pytest.raises(FloatingPointError, match=f"The {what} stopped being finite at step {step}\\."):
        train(tmp_path, "--checkpoint_every=2", steps=8, eval_every=0)
    assert jobs.step_of(tmp_path / "model.keras") == jobs.lines(tmp_path)[-1]["step"] == 4
    for saved in tmp_path.rglob("*.keras"):
        assert all(np.isfinite(values).all() for values in jobs.arrays(saved).values())


@pytest.mark.slow_cases("d2gan_images")
@pytest.mark.parametrize("name", jobs.CONVOLUTIONAL)
def test_mixed_precision_trains_and_saves_float32(name, tmp_path):
    full, mixed = (
        train(tmp_path / precision, f"--precision={precision}", name=name)
        for precision in ("float32", "mixed_bfloat16")
    )
    for loss in (key for key in full if key.endswith("loss")):
        assert mixed[loss] != full[loss] and mixed[loss] == pytest.approx(full[loss], rel=0.1, abs=0.05)
    layers = zoo.load(mixed["model"])._flatten_layers()
    assert {layer.compute_dtype for layer in layers} == {"float32"}


def test_a_pbn_stays_float32_whatever_the_precision(tmp_path):
    for precision in "float32", "mixed_bfloat16":
        train(tmp_path / precision, f"--precision={precision}", name="pbn_vectors")
    jobs.assert_same_run(tmp_path / "mixed_bfloat16", tmp_path / "float32")


@pytest.mark.parametrize(
    ("capabilities", "model_gains", "expected"),
    [([8, 9], True, "mixed_bfloat16"), ([8, 9], False, "float32"), ([7, 9], True, "float32")],
)
def test_auto_precision_needs_both_model_and_hardware_to_gain(
    capabilities, model_gains, expected, monkeypatch
):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: capabilities)
    monkeypatch.setattr(
        tf.config.experimental, "get_device_details", lambda n: {"compute_capability": (n, 0)}
    )
    assert devices.resolve_precision("auto", model_gains) == expected
