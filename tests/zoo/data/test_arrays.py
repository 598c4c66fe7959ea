import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tests.zoo.data.media import channels, load_all, load_dataset, picture, shades, splits, word
from zoo.core import arrays as stored_arrays
from zoo.core.errors import InputError
from zoo.kinds import LogMel, Pixels, Vectors

PIXELS, LOG_MEL = Pixels(4, 4, 1), LogMel()
IMAGES = np.arange(0, 240, 8, dtype=np.uint8)[:, None, None] * np.ones((4, 4), np.uint8)
LABELS = np.tile([10, 2, 1], 10)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(stored_arrays, "BYTES_PER_PIECE", 100)


def save(folder, **members):
    np.savez_compressed(folder / "data.npz", **members)
    return str(folder / "data.npz")


def everything(path, preprocessor, **options):
    examples = load_all(str(path), preprocessor, labelled=False, only_test=False, **options)
    return examples.take(np.arange(len(examples)))


@given(
    arrays(np.uint8, array_shapes(min_dims=3, max_dims=3)),
    st.sampled_from([(np.float16, 255), (np.float32, 255), (np.float64, 1), (np.int64, 1)]),
    st.booleans(),
)
def test_every_form_gives_the_same_pixels(images, form, channel_axis):
    images[0, 0, 0] = 255
    array = (images / form[1]).astype(form[0])
    pixels = Pixels(*images.shape[1:], 1).examples(array[..., None] if channel_axis else array)
    np.testing.assert_array_equal(np.rint(pixels), images[..., None])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (IMAGES / 127.5 - 1, r"from -1 to .*\[0, 1\] or \[0, 255\]"),
        (IMAGES * 4.0, "to 928"),
        (IMAGES / 16, "from 0 to 14.5"),
        (np.zeros((2, 8, 8, 8)), "Reshape"),
        (np.zeros((2, 3, 8, 8)), "channels first"),
        (np.full((1, 4, 4), 1j), "real numbers"),
        (np.float32(1), "Reshape"),
    ],
)
def test_what_is_not_pixels(array, message):
    with pytest.raises(InputError, match=f"mine .*{message}"):
        PIXELS.examples(array, "mine")


def test_one_image_is_one_example_in_python_and_is_named_in_a_file(tmp_path):
    image = picture(28, 28)
    np.testing.assert_array_equal(Pixels(28, 28, 1).examples(image), Pixels(28, 28, 1).examples(image[None]))
    with pytest.raises(InputError, match="If it is one image"):
        everything(save(tmp_path, x=image), Pixels(28, 28, 1))


@pytest.mark.parametrize("y", [LABELS, LABELS[:, None], LABELS * 1.0, LABELS.astype(str), LABELS.astype("S")])
def test_every_form_of_label(tmp_path, y):
    path = save(tmp_path, x_train=IMAGES[:24], y_train=y[:24], X_test=IMAGES[24:] / 255, y_test=y[24:])
    dataset = load_dataset(path, PIXELS, labelled=True)
    assert dataset.classes == ("1", "2", "10")
    assert len(dataset.train) + len(dataset.validation) == 24
    assert shades(dataset.test) == IMAGES[24:, 0, 0].tolist()
    for part in splits(dataset):
        assert part.labels.tolist() == [2 - shade // 8 % 3 for shade in shades(part)]


def test_rows_that_repeat_by_chance_are_no_copies(tmp_path):
    x = np.random.default_rng(0).integers(2, size=(600, 3))
    dataset = load_dataset(save(tmp_path, x=x, y=x[:, 0]), Vectors((3,)), labelled=True)
    assert dataset.copies == 0
    assert [len(np.unique(part.array(), axis=0)) for part in splits(dataset)] == [8, 8, 8]


def test_a_column_that_float32_would_blur_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_arrays, "BYTES_PER_PIECE", 1 << 18)
    x = np.random.default_rng(0).normal([0, 1.7e9, 0.1], [1, 1e4, 0], (100, 3))
    np.testing.assert_allclose(everything(save(tmp_path, x=x), Vectors((3,))), x, rtol=1e-6)
    x[:, 1] = 1.7e9 + x[:, 0]
    with pytest.raises(InputError, match=r"Column 1 .* around 1\.7e\+09"):
        everything(save(tmp_path, x=x), Vectors((3,)))


def test_chosen_classes_of_one_hot_labels(tmp_path):
    path = save(tmp_path, x=IMAGES, y=np.eye(3)[np.arange(30) % 3])
    dataset = load_dataset(path, PIXELS, labelled=True, classes=["2", "0"])
    assert {
        (shade // 8 % 3, label)
        for shade, label in zip(shades(dataset.train), dataset.train.labels, strict=True)
    } == {(2, 0), (0, 1)}


@pytest.mark.parametrize("x", [IMAGES * 1.0, np.asfortranarray(IMAGES), IMAGES.astype(">f4") / 255])
def test_a_dark_piece_is_read_like_the_rest(tmp_path, x):
    np.save(tmp_path / "x.npy", x)
    for path in (tmp_path / "x.npy", save(tmp_path, anything=x)):
        np.testing.assert_array_equal(everything(path, PIXELS), IMAGES[..., None])
        assert channels(path) == 1


def test_waveforms_and_ready_features(tmp_path):
    waveforms = np.stack([word(150), word(250)])
    features = LOG_MEL(waveforms).numpy()
    for x in (waveforms, np.int16(waveforms * 32767), waveforms[..., None], features):
        np.testing.assert_allclose(everything(save(tmp_path, x=x), LOG_MEL), features, atol=0.05)


def test_nan_is_named_by_row_or_skipped(tmp_path):
    x = np.arange(60.0).reshape(20, 3)
    x[17, 1] = np.nan
    path = save(tmp_path, x=x)
    with pytest.raises(InputError, match=r"data\.npz\[17\] holds NaN"):
        everything(path, Vectors((3,)))
    kept = everything(path, Vectors((3,)), skip_bad_files=True)
    np.testing.assert_array_equal(kept, np.delete(x, 17, 0).astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("members", "preprocessor", "message"),
    [
        ({"x": IMAGES}, PIXELS, "has no labels"),
        ({"a": IMAGES, "b": LABELS}, PIXELS, "Name them x_train"),
        ({"x": IMAGES, "y": LABELS[1:]}, PIXELS, "there are 30 examples"),
        ({"x": IMAGES, "y": LABELS / 4}, PIXELS, "fractions"),
        ({"x": IMAGES, "y": LABELS * np.nan}, PIXELS, "NaN"),
        ({"x": IMAGES, "y": LABELS.astype(object)}, PIXELS, "Python objects"),
        ({"x": IMAGES[:0], "y": LABELS}, PIXELS, "no examples"),
        ({"x": IMAGES, "y": LABELS}, LOG_MEL, "takes audio"),
        ({"x": IMAGES, "y": LABELS}, Vectors(()), "takes vectors"),
        ({"x": np.eye(30), "y": LABELS, "x_test": np.eye(2)}, Vectors((30,)), r"x_test has shape \(2, 2\)"),
    ],
)
def test_mistakes(tmp_path, members, preprocessor, message):
    with pytest.raises(InputError, match=message):
        load_dataset(save(tmp_path, **members), preprocessor, labelled=True)


@given(st.sampled_from([(np.save, "x.npy"), (np.savez_compressed, "x.npz")]), st.floats(0, 0.99))
def test_a_cut_off_file_is_refused(tmp_path_factory, writer, share):
    path = tmp_path_factory.mktemp("cut") / writer[1]
    writer[0](path, IMAGES)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="damaged"):
        everything(path, PIXELS)


def test_a_large_archive_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_arrays, "BYTES_PER_PIECE", 1 << 18)
    x = np.zeros((1000, 5000), np.float32)
    path = save(tmp_path, x=x)
    tracemalloc.start()
    dataset = load_dataset(path, Vectors((5000,)), labelled=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(map(len, splits(dataset))) == 1000
    assert peak < x.nbytes / 5
