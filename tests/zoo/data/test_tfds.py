"""The real TFDS builders run on small stand-ins for their downloads."""

import hashlib
import io
import tarfile
import zipfile

import numpy as np
import pytest
import requests
import tensorflow_datasets as tfds
from tensorflow_datasets.image_classification import mnist

from tests.zoo.data.media import load_all, load_dataset, save_audio, shades, splits, word
from zoo.core.errors import InputError
from zoo.data.sources import speech_commands
from zoo.kinds import LogMel, Pixels, Vectors

PIXELS, LOG_MEL = Pixels(32, 32, 3), LogMel()
NAMES = ["plane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise requests.ConnectionError("no route to host")

    # TFDS reads TFDS_DATA_DIR only once, on import.
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(requests.Session, "request", refuse)


@pytest.fixture
def serve(monkeypatch):
    def serve(downloaded):
        for method in ("download", "download_and_extract"):
            monkeypatch.setattr(tfds.download.DownloadManager, method, lambda *_: downloaded)

    return serve


@pytest.fixture
def train_and_sample(command, tmp_path):
    """From a preset's own data set, with no --data."""

    def run(preset):
        options = ["--width=2", "--steps=2", "--batch_size=4", "--eval_every=0"]
        command("train", "d2gan", f"--preset={preset}", f"--model_dir={tmp_path}/run", *options)
        command("sample", f"--model={tmp_path}/run", "--count=3", f"--output={tmp_path}/drawn.npy")
        return np.load(tmp_path / "drawn.npy")

    return run


def flat_images(shades, size):
    return np.repeat(np.uint8(shades)[:, None], size, axis=1)


def assert_labels_follow_shades(dataset, names):
    for part in splits(dataset):
        assert [dataset.classes[i] for i in part.labels] == [names[s % 10] for s in shades(part)]


def test_mnist(tmp_path, serve, monkeypatch):
    files = {}
    for split, numbers in (("train", np.arange(30)), ("test", np.arange(30, 40))):
        monkeypatch.setattr(mnist, f"_{split.upper()}_EXAMPLES", len(numbers))
        files |= {f"{split}_{kind}": tmp_path / f"{split}_{kind}" for kind in ("data", "labels")}
        files[f"{split}_data"].write_bytes(bytes(16) + flat_images(numbers, 784).tobytes())
        files[f"{split}_labels"].write_bytes(bytes(8) + np.uint8(numbers % 10).tobytes())
    serve(files)

    dataset = load_dataset("tfds:mnist", Pixels(28, 28, 1), labelled=True, classes=["8", "3"])

    assert [len(part) for part in splits(dataset)] == [4, 2, 2]
    assert_labels_follow_shades(dataset, "0123456789")
    test = load_all("tfds:mnist", PIXELS, labelled=True, only_test=True)
    assert sorted(shades(test)) == list(range(30, 40))


def test_cifar10(tmp_path, serve, capsys):
    folder = tmp_path / "cifar-10-batches-bin"
    folder.mkdir()
    (folder / "batches.meta.txt").write_text("\n".join(NAMES))
    for i, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        rows = np.c_[np.uint8(range(10)), flat_images(np.arange(10) + 10 * i, 3072)]
        (folder / f"{name}.bin").write_bytes(rows.tobytes())
    serve(tmp_path)

    dataset = load_dataset("tfds:cifar10", PIXELS, labelled=True)

    assert dataset.classes == tuple(sorted(NAMES))
    assert sorted(shades(dataset.test)) == list(range(50, 60))
    assert_labels_follow_shades(dataset, NAMES)
    assert not capsys.readouterr().out


def test_stl10_adds_its_unlabelled_split_for_generators(tmp_path, serve, train_and_sample):
    folder = tmp_path / "stl10_binary"
    folder.mkdir()
    (folder / "class_names.txt").write_text("\n".join(NAMES))
    for split, numbers in (
        ("train", range(20)),
        ("test", range(20, 30)),
        ("unlabeled", range(30, 50)),
    ):
        (folder / f"{split}_X.bin").write_bytes(flat_images(numbers, 3 * 96 * 96).tobytes())
        (folder / f"{split}_y.bin").write_bytes(bytes(n % 10 + 1 for n in numbers))
    serve(tmp_path)

    unlabelled = load_dataset("tfds:stl10", PIXELS, labelled=False)
    labelled = load_dataset("tfds:stl10", PIXELS, labelled=True)

    assert (len(unlabelled.train) + len(unlabelled.validation), len(unlabelled.test)) == (40, 10)
    assert [len(part) for part in splits(labelled)] == [10, 10, 10]
    assert_labels_follow_shades(labelled, NAMES)
    assert train_and_sample("stl10").shape == (3, 32, 32, 3)


def test_imagenet_is_tested_on_its_validation_split(tmp_path, serve, train_and_sample):
    for split, numbers in (("train", range(200)), ("val", range(200, 205))):
        batch = io.BytesIO()
        np.savez(batch, data=flat_images(numbers, 3072), labels=np.add(numbers, 1))
        with zipfile.ZipFile(tmp_path / f"{split}.zip", "w") as archive:
            archive.writestr("batch.npz", batch.getvalue())
    serve([tmp_path / "train.zip", tmp_path / "val.zip"])

    dataset = load_dataset("tfds:imagenet_resized/32x32", PIXELS, labelled=False)

    assert sorted(shades(dataset.train) + shades(dataset.validation)) == list(range(200))
    assert sorted(shades(dataset.test)) == list(range(200, 205))
    assert train_and_sample("imagenet32").shape == (3, 32, 32, 3)


def test_speech_commands_keeps_all_words(tmp_path, monkeypatch):
    clips = tmp_path / "clips"
    for w, name in enumerate(["tree", "three", "bed", "_background_noise_"]):
        for s, speaker in enumerate("abcd"):
            save_audio(clips / name / f"{speaker}_nohash_0.wav", word(120 + 40 * w, 0.3 + s / 10))
    (clips / "testing_list.txt").write_text("tree/a_nohash_0.wav\nthree/a_nohash_0.wav\n")
    (clips / "validation_list.txt").write_text("tree/b_nohash_0.wav\nthree/b_nohash_0.wav\n")
    archive = tmp_path / "tfds/downloads/manual" / speech_commands.ARCHIVE
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(clips, ".")
    info = speech_commands.SpeechCommandsAllWords.url_infos[speech_commands.URL]
    monkeypatch.setattr(info, "size", tfds.core.utils.Size(archive.stat().st_size))
    monkeypatch.setattr(info, "checksum", hashlib.sha256(archive.read_bytes()).hexdigest())

    through_tfds, from_folder = (
        load_dataset(source, LOG_MEL, labelled=True, classes=["tree", "three"])
        for source in ("tfds:speech_commands_all_words", str(clips))
    )

    assert [len(part) for part in splits(through_tfds)] == [4, 2, 2]
    for parts in zip(splits(through_tfds), splits(from_folder), strict=True):
        ours, expected = (
            sorted(zip(p.labels, next(p.batches(9)).mean(axis=(1, 2)), strict=True)) for p in parts
        )
        np.testing.assert_allclose(ours, expected, atol=1e-3)


class ZooMixedSizes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = tfds.features.FeaturesDict({"photo": tfds.features.Image()})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        return {"photos": self._generate_examples()}

    def _generate_examples(self):
        return ((n, {"photo": np.full((5 + n % 7, 9, 3), n, np.uint8)}) for n in range(200))


def test_any_images_work_even_of_mixed_sizes_and_without_labels():
    dataset = load_dataset("tfds:zoo_mixed_sizes", PIXELS, labelled=False)
    assert sorted(shade for part in splits(dataset) for shade in shades(part)) == list(range(200))
    with pytest.raises(InputError, match="no class labels"):
        load_dataset("tfds:zoo_mixed_sizes", PIXELS, labelled=True)


@pytest.mark.parametrize(
    ("name", "preprocessor", "message"),
    [
        ("mnist", PIXELS, "could not be downloaded.*`data`=FOLDER"),
        ("speech_commands", LOG_MEL, "needs the package pydub.*all_words"),
        ("mnsit", PIXELS, "Did you mean mnist"),
        ("imagenet_resized/33x33", PIXELS, "33x33"),
        ("", PIXELS, "can't be opened"),
        ("mnist", LOG_MEL, "takes audio"),
        ("mnist", Vectors((2,)), "takes vectors"),
    ],
)
def test_mistakes(name, preprocessor, message):
    with pytest.raises(InputError, match=message):
        load_dataset(f"tfds:{name}", preprocessor, labelled=False)
