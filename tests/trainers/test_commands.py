"""The commands, end to end, on generated recordings of four "words"."""

import importlib
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.zoo.data import media
from tests.zoo.pbn.networks import blobs
from trainers import cli

PITCHES = {"bass": 110, "tenor": 260, "alto": 600, "treble": 1400}
BRIEF = ("--preset=speech", "--batch_size=16", "--widths=8,8")


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("clips"), np.random.default_rng(0)
    for word, pitch in PITCHES.items():
        for speaker in range(30):
            sound = media.word(pitch * rng.uniform(0.95, 1.05), rng.uniform(0.35, 0.5))
            media.save_audio(
                folder / word / f"{speaker}_nohash_0.wav", sound + rng.normal(0, 1e-3, len(sound))
            )
    return folder


@pytest.fixture(scope="module")
def train(command, clips, tmp_path_factory):
    def run(kind, *arguments):
        folder = tmp_path_factory.mktemp(kind)
        command("train", kind, *BRIEF, f"--data={clips}", f"--model_dir={folder}", *arguments)
        return folder

    return run


@pytest.fixture(scope="module")
def pair(train):
    return train("pbn", "--classes=tenor,bass", "--pretrain_steps=400", "--steps=50")


@pytest.mark.parametrize("kind", cli.TRAINERS)
def test_a_trainer_names_the_presets_of_its_model(kind):
    trainer, presets = map(importlib.import_module, (cli.TRAINERS[kind], f"zoo.{kind}.presets"))
    assert list(trainer.PRESETS) == list(presets.PRESETS)


def test_evaluate_scores_the_held_out_speakers_and_draws_the_confusions(command, pair):
    (figures,) = command("evaluate", f"--model={pair}")
    held_out = json.loads((pair / "config.json").read_text())["examples"]["test_examples"]
    assert figures["confusion_matrix"] == [[held_out / 2, 0], [0, held_out / 2]]
    assert (pair / "confusion_matrix.png").is_file()


def test_evaluate_counts_other_words_as_out_of_set(command, pair, clips):
    (figures,) = command("evaluate", f"--model={pair}", f"--data={clips}")
    assert (figures["examples"] + figures["left_out_as_seen"], figures["out_of_set_examples"]) == (60, 60)
    assert figures["out_of_set_auroc"] > 0.9


def test_predict_answers_in_argument_order(command, pair, clips):
    single = clips / "tenor/3_nohash_0.wav"
    lines = command("predict", f"--model={pair}", single, clips / "bass")
    assert [line["file"] for line in lines] == [str(single), *sorted(map(str, (clips / "bass").iterdir()))]
    assert [line["label"] for line in lines] == ["tenor"] + ["bass"] * 30
    assert list(lines[0]["probabilities"]) == ["tenor", "bass"]


def test_predict_reports_a_bad_file_and_answers_for_the_others(pair, tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    (empty := tmp_path / "empty.wav").touch()
    silence = media.save_audio(tmp_path / "silence.wav", np.zeros(8000))
    arguments = ["predict", f"--model={pair}", empty, silence]
    done = subprocess.run([sys.executable, "-m", "trainers", *arguments], capture_output=True, text=True)
    assert done.returncode == 1
    assert json.loads(done.stdout)["in_set"] is False
    (message,) = done.stderr.splitlines()
    assert str(empty) in message


def test_sample_writes_the_models_samples(command, pair, tmp_path):
    options = [f"--model={pair}", "--count=3", "--seed=2", "--label=bass"]
    (line,) = command("sample", *options, f"--output={tmp_path}/drawn.npy")
    assert line["sampling_efficiency"] == 1
    # The two graphs can differ in the last bit.
    np.testing.assert_allclose(np.load(tmp_path / "drawn.npy"), zoo.load(pair).sample(3, 2, "bass"), 0, 1e-4)


def test_reconstruct_loses_more_from_each_layer(command, pair, clips, tmp_path):
    file = clips / "bass/0_nohash_0.wav"
    lines = command("reconstruct", f"--model={pair}", f"--output={tmp_path}/rebuilt.png", file)
    errors = [line["mean_squared_error"] for line in lines]
    assert errors[0] < errors[-1]
    width, height = Image.open(tmp_path / "rebuilt.png").size
    assert height > width


@pytest.mark.slow
def test_a_mixture_knows_the_classes_of_all_its_members(command, train, pair, clips, tmp_path):
    other = train("pbn", "--classes=alto,treble", f"--init_from={pair}", "--pretrain_steps=400", "--steps=0")
    classifier = train("classifier", "--steps=200")
    parts = [f"--models={pair},{other}", f"--classifier={classifier}", f"--data={clips}"]
    command("combine", *parts, f"--model_dir={tmp_path}")
    (figures,) = command("evaluate", f"--model={tmp_path}")
    assert figures["classes"] == ["tenor", "bass", "alto", "treble"]
    assert figures["accuracy"] == 1


def test_a_pbn_sizes_itself_for_an_array_with_named_labels(command, tmp_path):
    x, labels = blobs(600, classes=3)
    np.savez(tmp_path / "table.npz", x=x, y=np.array(["red", "green", "blue"])[labels])
    options = ["--preset=vectors", "--pretrain_steps=600", "--steps=100", f"--data={tmp_path}/table.npz"]
    command("train", "pbn", *options, f"--model_dir={tmp_path}/run")
    np.save(tmp_path / "rows.npy", 6 * np.eye(3, 8))
    lines = command("predict", f"--model={tmp_path}/run", tmp_path / "rows.npy")
    assert [line["label"] for line in lines] == ["red", "green", "blue"]


@pytest.mark.parametrize(("count", "reason"), [(40, r"Only \d images"), (400, "No network")])
def test_a_folder_of_grey_photos_trains_without_fid(count, reason, command, tmp_path, monkeypatch, capfd):
    def unavailable(*_):
        raise zoo.metrics.ExtractorUnavailable("No network.")

    monkeypatch.setattr(zoo.metrics, "load_extractor", unavailable)
    for index in range(count):
        media.save_image(tmp_path / f"photos/{index}.jpg", media.picture(70, 70 + index)[..., 2])
    options = ["--preset=images", "--image_size=64", "--width=2", "--steps=2", "--batch_size=4"]
    command("train", "d2gan", *options, f"--data={tmp_path}/photos", f"--model_dir={tmp_path}/run")
    assert re.search(f"{reason}.* goes on without FID", capfd.readouterr().err)
    assert zoo.load(tmp_path / "run").sample(2).shape == (2, 64, 64, 1)
    with pytest.raises(SystemExit):
        command("evaluate", f"--model={tmp_path}/run")
    assert ("Pass a folder as --data" if count < 200 else reason) in capfd.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train d2gan --preset=rnig --model_dir={new}", "Did you mean ring?"),
        ("train d2gan --preset=ring --alpha=-1 --model_dir={new}", "--alpha must be above 0"),
        ("train d2gan --preset=images --model_dir={new}", "Pass --data"),
        ("train d2gan --preset=ring --stpes=3 --model_dir={new}", "stpes"),
        ("train pbn --preset=speech --data={new}.npz --model_dir={new}", "{new}.npz"),
        ("train pbn --preset=speech --data={clips} --classes=bass,altoo --model_dir={new}", "altoo"),
        ("train pbn --preset=speech --data={clips} --widths=99,8 --model_dir={new}", "must shrink"),
        ("evaluate --model={new}", "{new} is not a run folder"),
        ("predict --model={pair} {pair}/samples/picture.png", "picture.png"),
        ("predict --model={pair}", "needs FILE_OR_FOLDER"),
        ("sample --model={pair} --output={new}.txt", "--output must end in"),
        ("sample --model={pair} --output={new}.npy --label=base", "Did you mean bass?"),
        ("reconstruct --model={pair} --output={new}.npy --layer=9 {clips}/bass", "--layer must be"),
        ("combine --models={pair},{pair} --data={clips} --model_dir={new}", "one member"),
        ("smaple", "There is no command"),
        ("train --data={clips}", "Choose from: d2gan, pbn, classifier"),
        ("train pbn --data={clips} --model_dir={new}", "--preset is needed. One of: "),
        ("train d2gan --preset=table --data={pair}/config.json --model_dir={new}", "CSV UTF-8"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message, command, pair, clips, tmp_path, capfd):
    media.save_image(pair / "samples/picture.png", media.picture())
    names = {"new": tmp_path / "new", "pair": pair, "clips": clips}
    with pytest.raises(SystemExit, match="1"):
        command(*arguments.format(**names).split())
    (line,) = (line for line in capfd.readouterr().err.splitlines() if line.startswith("zoo: "))
    assert message.format(**names) in line


@pytest.mark.parametrize("module", ["trainers", "trainers.d2gan", "trainers.pbn", "trainers.classifier"])
def test_help_does_not_import_tensorflow(module):
    arguments = [sys.executable, "-X", "importtime", "-m", module, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "zoo train" in done.stdout
    assert "tensorflow" not in done.stderr
