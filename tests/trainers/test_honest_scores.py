"""A score is never of what the model was trained or validated on, and says how its speakers stood."""

import shutil

import numpy as np
import pytest
from PIL import Image

from tests.zoo.data import media

BRIEF = (
    "train",
    "classifier",
    "--preset=mnist",
    "--widths=2",
    "--steps=2",
    "--batch_size=4",
    "--precision=float32",
)
SPEAKERS = ("anna", "ben", "cy", "dora", "eve", "finn")


def save_noise(path, seed):
    return media.save_image(path, np.random.default_rng(seed).integers(256, size=(6, 6), dtype=np.uint8))


@pytest.fixture(scope="module")
def first(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    for index in range(60):
        save_noise(folder / "data" / "ab"[index % 2] / f"{SPEAKERS[index // 10]}_{index}.png", index)
    (line,) = command(*BRIEF, f"--data={folder}/data", f"--model_dir={folder}/run")
    return folder, line, command("evaluate", f"--model={folder}/run")[0]


@pytest.fixture
def copy(first, tmp_path):
    """A run of one's own, with its data."""
    shutil.copytree(first[0], tmp_path, dirs_exist_ok=True)
    config = tmp_path / "run/config.json"
    config.write_text(config.read_text().replace(str(first[0]), str(tmp_path)))
    return tmp_path


def refusal(command, capfd, *arguments):
    with pytest.raises(SystemExit):
        command(*arguments)
    return capfd.readouterr().err.splitlines()[-1]


def test_the_figures_have_each_classs_recall_with_its_count_and_interval(first):
    _, line, figures = first
    assert line["speakers"] == figures["speakers"] == "unknown"
    for row, each in enumerate(figures["per_class"].values()):
        counts = figures["confusion_matrix"][row]
        n, p, z = sum(counts), counts[row] / sum(counts), 1.959964
        assert (each["right"], each["examples"], each["recall"]) == (counts[row], n, p)
        wilson = (
            p + z * z / (2 * n) + np.array([-z, z]) * np.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
        ) / (1 + z * z / n)
        assert each["interval"] == pytest.approx(wilson, abs=1e-6)


def test_added_and_renamed_files_leave_the_runs_test_examples_as_they_were(first, copy, command, capfd):
    for index, name in enumerate("ab"):
        save_noise(copy / "data" / name / "0_new.png", 100 + index)
    (copy / "data/a/anna_0.png").rename(copy / "data/a/zz.png")
    assert command("evaluate", f"--model={copy}/run") == [first[2]]
    assert "2 new or altered, such as a/0_new.png" in capfd.readouterr().err


def test_named_data_is_scored_without_what_the_model_has_seen_in_any_format(first, copy, command, capfd):
    for file in list(copy.glob("data/*/*.png")):
        media.save_image(copy / "elsewhere" / file.parent.name / f"{file.stem}.bmp", Image.open(file))
    for model in ("run", "run/model.keras"):
        (figures,) = command("evaluate", f"--model={copy / model}", f"--data={copy}/elsewhere")
        assert (figures["examples"], figures["left_out_as_seen"]) == (
            first[2]["examples"],
            60 - first[2]["examples"],
        )


def test_changed_labels_or_content_are_noticed_and_named(copy, command, capfd):
    train = (*BRIEF, f"--data={copy}/data", f"--model_dir={copy}/run")
    (copy / "data/a/anna_0.png").rename(copy / "data/b/anna_0.png")
    (copy / "data/b/anna_1.png").rename(copy / "data/a/anna_1.png")
    save_noise(copy / "data/a/ben_10.png", 999)
    message = refusal(command, capfd, *train)
    assert (
        "1 new or altered, such as a/ben_10.png; 2 with another label, such as a/anna_1.png; 1 gone"
        in message
    )


def test_a_model_is_never_tested_on_what_the_one_that_it_started_from_saw(first, copy, command):
    options = (f"--init_from={copy}/run", "--split=random", "--train_per_class=2", "--validation_per_class=9")
    command(*BRIEF, *options, f"--data={copy}/data", f"--model_dir={copy}/next")
    (figures,) = command("evaluate", f"--model={copy}/next")
    assert 0 < figures["examples"] <= first[2]["examples"]


def test_names_that_hold_speakers_get_a_pattern_that_keeps_them_apart(copy, command, capfd):
    train = (*BRIEF, f"--data={copy}/data", f"--model_dir={copy}/data/runs/inside")
    command("evaluate", f"--model={copy}/run")
    pattern = capfd.readouterr().err.split("--speaker_pattern='")[1].split("'")[0]
    for _ in ("trains", "finds the same data, although the run's pictures now lie in it"):
        assert command(*train, f"--speaker_pattern={pattern}")[0]["speakers"] == "kept apart"
    (figures,) = command("evaluate", f"--model={copy}/data/runs/inside")
    assert (figures["speakers"], figures["examples"] % 10) == ("kept apart", 0)
    for index, name in enumerate(SPEAKERS):
        save_noise(copy / "data/a" / f"{name}_99.png", 200 + index)
    (figures,) = command("evaluate", f"--model={copy}/data/runs/inside", f"--data={copy}/data")
    assert figures["speakers"] == "shared with training"
    for index, name in enumerate("ab"):
        save_noise(copy / "new" / name / "gus_1.png", 300 + index)
    (figures,) = command("evaluate", f"--model={copy}/data/runs/inside", f"--data={copy}/new")
    assert figures["speakers"] == "kept apart"


def test_data_that_is_named_must_exist_even_where_the_metric_needs_none(command, capfd):
    assert "nowhere does not exist" in refusal(
        command, capfd, "evaluate", "--model=d2gan_mnist", "--data=nowhere"
    )


def test_other_images_are_not_judged_as_digits(first, command, tmp_path):
    options = ("--preset=mnist", "--width=1", "--steps=1", "--batch_size=4", f"--data={first[0]}/data")
    (line,) = command("train", "d2gan", *options, f"--model_dir={tmp_path}")
    assert "validation_pixel_frechet_distance" not in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--output={0}/b.wav.npy {0}/b.wav.npy", "is an input"),
        ("--output={0}/photo.png {0}/b.wav.npy", "a picture that zoo did not draw"),
        ("--output {0}/a.npy {0}/b.wav.npy", "with the = sign"),
    ],
)
def test_no_file_of_the_users_is_replaced(arguments, message, command, tmp_path, capfd):
    save_noise(tmp_path / "photo.png", 0)
    for name in ("a.npy", "b.wav.npy"):
        np.save(tmp_path / name, media.word()[None])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in refusal(
        command, capfd, "reconstruct", "--model=pbn_no_go", *arguments.format(tmp_path).split()
    )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_picture_that_zoo_drew_is_replaced(command, tmp_path):
    drawn = []
    for seed in (0, 1):
        command("sample", "--model=d2gan_mnist", "--count=1", f"--seed={seed}", f"--output={tmp_path}/x.png")
        drawn.append((tmp_path / "x.png").read_bytes())
    assert drawn[0] != drawn[1]


@pytest.mark.slow
def test_a_pretrained_model_knows_the_clips_that_it_has_seen(command, real_data):
    (figures,) = command("evaluate", "--model=pbn_no_go", f"--data={real_data}/speech_commands")
    assert (figures["examples"], figures["left_out_as_seen"]) == (353, 2000 - 353)
