"""What follows the training of an image generator: folders, animations, comparisons and further training."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.zoo.data import media
from zoo.d2gan.presets import PRESETS
from zoo.metrics.extractors import Extractor

BRIEF = ("--steps=1", "--eval_every=0", "--batch_size=4", "--precision=float32")


@pytest.fixture
def small_extractor(monkeypatch):
    def network(images):
        return images.mean(axis=1).mean(axis=2)[:, :8], np.full((len(images), 2), 0.5)

    monkeypatch.setattr(zoo.metrics, "load_extractor", lambda *_: Extractor("columns", network))


def save_folder(folder, images):
    for index, image in enumerate(images):
        media.save_image(folder / f"{index}.png", image)
    return folder


def speckled(count, seed, shape=(12, 16, 3)):
    return np.random.default_rng(seed).integers(256, size=(count, *shape), dtype=np.uint8)


def test_a_folder_holds_the_samples_and_a_second_draw_replaces_only_those(command, tmp_path, capfd):
    options = "sample", "--model=d2gan_cifar10", "--label=ship", f"--output={tmp_path}/ships/"
    command(*options, "--count=5")
    command(*options, "--count=3", "--seed=1", "--truncation=0.5")
    found = [np.asarray(Image.open(file)) for file in sorted((tmp_path / "ships").iterdir())]
    expected = zoo.load("d2gan_cifar10").sample(3, 1, label="ship", truncation=0.5)
    np.testing.assert_allclose(found, expected, atol=1)

    media.save_image(own := tmp_path / "ships/000001.png", media.picture())
    before = own.read_bytes()
    with pytest.raises(SystemExit):
        command(*options)
    assert "holds 000001.png" in capfd.readouterr().err
    assert own.read_bytes() == before


def test_an_animation_has_the_frames_that_are_asked_for(command, tmp_path):
    command("sample", "--model=d2gan_mnist", "--count=4", "--frames=6", f"--output={tmp_path}/walk.gif")
    assert Image.open(tmp_path / "walk.gif").n_frames == 6


def test_compare_takes_sets_of_other_sizes_and_finds_the_copies(command, small_extractor, tmp_path, capfd):
    real = speckled(40, 0)
    other = np.concatenate([real[:5], speckled(15, 1)]).repeat(2, axis=1).repeat(2, axis=2)
    np.save(tmp_path / "other.npy", other)
    sources = save_folder(tmp_path / "real", real), tmp_path / "other.npy"
    (figures,) = command("compare", *sources, f"--picture={tmp_path}/nearest.png")
    assert figures["copied"] == 0.25
    assert "25% of the generated images are near copies" in capfd.readouterr().err
    assert (tmp_path / "nearest.png").is_file()


@pytest.mark.slow
def test_the_pretrained_model_starts_a_run_of_another_shape_with_no_sizes_given(command, tmp_path, capfd):
    data = save_folder(tmp_path / "grey", speckled(20, 0, (50, 90)))
    options = "train", "d2gan", "--preset=images", f"--data={data}", "--init_from=d2gan_cifar10", *BRIEF
    command(*options, "--image_size=88x48", f"--model_dir={tmp_path}/run")
    model, source = zoo.load(tmp_path / "run"), zoo.load("d2gan_cifar10")
    assert (model.example_shape, model.classes) == ((48, 88, 1), ())
    kernels = (each.discriminators[0].get_layer("last").kernel.numpy() for each in (model, source))
    np.testing.assert_allclose(*kernels, atol=1e-3)

    with pytest.raises(SystemExit):
        command(*options, "--width=7", f"--model_dir={tmp_path}/other")
    assert "Leave that flag out" in capfd.readouterr().err


def test_without_a_gpu_the_defaults_say_how_long_they_take(command, tmp_path, monkeypatch, capfd):
    brief = replace(PRESETS["images"]["tuned"], steps=2, eval_every=0, image_size=8)
    monkeypatch.setitem(PRESETS["images"], "tuned", brief)
    monkeypatch.setattr("trainers.devices.has_gpus", lambda: False)
    monkeypatch.setattr("trainers.time_limit.TimeLimit.schedule", lambda *_: {"steps": 1, "eval_every": 0})
    data = save_folder(tmp_path / "photos", speckled(20, 0))
    command("train", "d2gan", "--preset=images", "--width=2", f"--data={data}", f"--model_dir={tmp_path}/run")
    assert "will end within 55 minutes" in capfd.readouterr().err
    assert json.loads((tmp_path / "run/config.json").read_text())["settings"]["steps"] == 1
