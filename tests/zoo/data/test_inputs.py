import numpy as np
import pytest

from tests.zoo.data.media import save_audio, save_shade, word
from zoo.data.inputs import read_inputs
from zoo.kinds import LogMel, Pixels, Vectors, files

PIXELS = Pixels(2, 2, 1)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def errors(paths, preprocessor):
    return [str(error) for batch in read_inputs(paths, preprocessor) for error in batch.errors]


@pytest.mark.parametrize("batch_size", [1, 2, 256])
def test_names_follow_the_arguments_past_bad_files(tmp_path, batch_size):
    for shade, name in enumerate(["z.png", "in/a.png", "in/deep/c.png", "last.png"]):
        save_shade(tmp_path / name, shade)
    (tmp_path / "in/b.png").touch()
    (tmp_path / "none").mkdir()
    np.save("x.npy", np.array([100, np.nan, 102])[:, None, None] * np.ones((3, 3)))
    paths = ["z.png", "./in/", "none", "x.npy", "gone.npz", "last.png"]

    batches = list(read_inputs(paths, PIXELS, batch_size))

    assert max(len(batch.x) for batch in batches) <= batch_size
    names = [name for batch in batches for name in batch.names]
    assert names == ["z.png", "./in/a.png", "./in/deep/c.png", "x.npy[0]", "x.npy[2]", "last.png"]
    assert np.concatenate([b.x for b in batches])[:, 0, 0, 0].tolist() == [0, 1, 2, 100, 102, 3]
    bad = [str(error).split()[0] for batch in batches for error in batch.errors]
    assert bad == ["./in/b.png", "none", "x.npy[1]", "gone.npz"]


def test_rows_of_several_arrays_tell_which():
    np.savez("v.npz", x_train=np.eye(2), y_train=[0, 1], x_test=np.ones((1, 2)))
    names = [name for batch in read_inputs(["v.npz"], Vectors((2,))) for name in batch.names]
    assert names == ["v.npz:x_train[0]", "v.npz:x_train[1]", "v.npz:x_test[0]"]


def test_the_wrong_kind_of_file(tmp_path):
    save_shade(tmp_path / "a.png", 0)
    save_audio(tmp_path / "a.wav", word())
    assert errors(["a.png", "a.wav"], LogMel()) == ["a.png holds images, but this model takes audio."]
    assert errors(["a.png", "a.wav"], PIXELS) == ["a.wav holds audio, but this model takes images."]
    assert "not a data set of vectors" in errors(["a.png"], Vectors((2,)))[0]


def test_reading_stays_a_few_batches_ahead(tmp_path):
    save_shade(tmp_path / "a.png", 0)
    batches = read_inputs(["a.png"] * (files.THREADS + 2) + ["late.png"], PIXELS, 1)
    next(batches)
    save_shade(tmp_path / "late.png", 0)
    assert list(batches)[-1].names == ["late.png"]
