"""What the signatures answer, through the C++ loader."""

import io

import numpy as np
import pytest
from PIL import Image

from tests.export.shelf import (
    EVERY_KIND,
    GENERATORS,
    IMAGE_PBN,
    IMAGES,
    PBNS,
    SPEECH_CLASSIFIER,
    SPEECH_PBN,
    VECTOR_PBN,
    inputs_for,
)
from tests.zoo.data import media
from tests.zoo.kinds.specimens import batched_by_a_server

pytestmark = pytest.mark.slow_cases("pbn-speech-paper")


def assert_same(found, expected):
    """Up to rounding, which differs with the size of the batch."""
    assert found.shape == expected.shape and found.dtype == expected.dtype
    if found.dtype == np.uint8:
        assert np.abs(found.astype(int) - expected).max() <= 1 and np.mean(found != expected) < 0.01
    elif found.dtype == np.float32:
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-3, equal_nan=False)
    else:
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", [*GENERATORS, *PBNS])
def test_a_seed_gives_the_same_sample_alone_or_in_any_batch(serve, name):
    seeds = np.array([5, -(2**63), 2**63 - 1, 0, 5])
    together = serve(name, "from_seed", seeds)
    assert together["converged"].all()
    assert len(np.unique(together["sample"][:4], axis=0)) == 4
    for rows in ([0], [2], [3, 1]):
        apart = serve(name, "from_seed", seeds[rows])
        for key in together.keys() - {"png_bytes"}:
            assert_same(apart[key], together[key][rows])


@pytest.mark.parametrize("name", [*GENERATORS, SPEECH_PBN, IMAGE_PBN, "mixture"])
def test_from_seed_equals_zoo_sample(shelf, serve, command, tmp_path, name):
    command("sample", f"--model={shelf.saved(name)}", "--count=4", "--seed=7", f"--output={tmp_path}/x.npy")
    assert_same(serve(name, "from_seed", 7 * 2**32 + np.arange(4))["sample"], np.load(tmp_path / "x.npy"))


@pytest.mark.parametrize("name", [IMAGES, IMAGE_PBN])
def test_png_bytes_hold_the_sample(serve, name):
    outputs = serve(name, "from_seed", np.arange(3))
    pictures = [np.atleast_3d(Image.open(io.BytesIO(png))) for png in outputs["png_bytes"]]
    np.testing.assert_array_equal(pictures, outputs["sample"])


@pytest.mark.parametrize("name", [SPEECH_PBN, "bank"])
def test_reconstruct_gives_every_layer(shelf, serve, name):
    model = shelf.model(name)
    x = inputs_for(model, 3)
    outputs = serve(name, "reconstruct", x)
    assert outputs["converged"].shape == (3, 2) and outputs["converged"].all()
    assert_same(
        outputs["reconstruction"], np.stack([model.reconstruct(x, layer) for layer in (1, 2)], axis=1)
    )


def test_the_in_set_threshold_is_in_the_graph(shelf, serve):
    x = inputs_for(shelf.model(VECTOR_PBN), 40)
    assert serve(VECTOR_PBN, "serving_default", x)["in_set"].mean() >= 0.9
    assert not serve(VECTOR_PBN, "serving_default", 100 * x)["in_set"].any()


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        *((name, "serving_default") for name in EVERY_KIND),
        *((name, "reconstruct") for name in PBNS),
        *((name, "from_waveform") for name in (SPEECH_PBN, SPEECH_CLASSIFIER)),
    ],
)
def test_a_bad_row_is_flagged_and_leaves_its_neighbours_alone(shelf, serve, name, signature):
    if signature == "from_waveform":
        clean = np.stack([media.word(100 + 20 * row) for row in range(8)])
    else:
        clean = inputs_for(shelf.model(name), 8)
    spoilt, neighbours = clean.copy(), [0, 2, 7]
    flat = spoilt.reshape(8, -1)
    flat[1, 1], flat[3, -1], flat[4, 0], flat[5], flat[6] = np.nan, np.inf, -np.inf, np.nan, 3e38

    before, after = serve(name, signature, clean), serve(name, signature, spoilt)
    assert before["converged"].all()
    for flag in after.keys() & {"converged", "in_set"}:
        assert not after[flag][[1, 3, 4, 5]].any()
    for key, output in after.items():
        assert output.dtype == object or np.isfinite(output).all(), key
        np.testing.assert_array_equal(output[neighbours], before[key][neighbours])


def test_pixels_out_of_range_do_not_converge(shelf, serve):
    x = inputs_for(shelf.model(IMAGE_PBN), 2)
    x[1, 0, 0] = 300
    outputs = serve(IMAGE_PBN, "serving_default", x)
    assert outputs["converged"].tolist() == [True, False] and not outputs["in_set"][1]


def test_an_answer_does_not_depend_on_the_requests_that_it_is_batched_with(serve):
    trimmed = media.word()[None, 2000:5000]
    alone = serve(SPEECH_PBN, "from_waveform", trimmed)
    batched = serve(SPEECH_PBN, "from_waveform", batched_by_a_server([media.word(250, 1)[None], trimmed]))
    for key in alone:
        assert_same(batched[key][1:], alone[key])


def test_an_empty_waveform_has_no_answer_and_silence_has_one(serve):
    empty, silent = (serve(SPEECH_PBN, "from_waveform", np.zeros((2, n), np.float32)) for n in (0, 16_000))
    assert not empty["converged"].any() and silent["converged"].all()
