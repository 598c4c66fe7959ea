from unittest.mock import Mock

import numpy as np
import pytest
from scipy import special

from zoo.core.errors import InputError
from zoo.metrics import Extractor, Moments, frechet_distance, image_scores, precision_recall

REAL = np.random.default_rng(0).integers(0, 256, (60, 4, 4, 3), np.uint8)
GENERATED = np.random.default_rng(1).integers(0, 200, (50, 4, 4, 3), np.uint8)


def mean_colour(images):
    colours = images.mean(axis=(1, 2))
    return colours, special.softmax(colours, axis=1)


def score(real=REAL, generated=GENERATED, network=mean_colour, batches=3):
    return image_scores(
        Extractor("colour", network),
        iter(np.array_split(generated, batches)),
        lambda: iter(np.array_split(real, batches)),
    )


def extracts_real_images(**arguments):
    network = Mock(wraps=mean_colour)
    score(network=network, **arguments)
    return sum(len(call.args[0]) for call in network.call_args_list) >= len(GENERATED) + len(REAL)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path))
    return tmp_path


def test_streamed_scores_are_those_of_the_whole_sets():
    real, generated = mean_colour(REAL)[0], mean_colour(GENERATED)[0]
    precision, recall = precision_recall(real, generated)
    assert score() == {
        "fid_50_colour": pytest.approx(frechet_distance(Moments().update(real), Moments().update(generated))),
        "precision_50_colour": precision,
        "recall_50_colour": recall,
        "inception_score_50_colour": pytest.approx(2, abs=1),
        "inception_score_std_50_colour": pytest.approx(0.5, abs=0.5),
        "real_inception_score_60_colour": pytest.approx(2, abs=1),
        "real_inception_score_std_60_colour": pytest.approx(0.5, abs=0.5),
    }


def test_inception_scores_count_classes_even_when_images_are_sorted_by_class():
    red_green_blue = np.repeat(255 * np.eye(3, dtype=np.uint8), 400, axis=0)[:, None, None]
    scores = score(real=red_green_blue, generated=red_green_blue[:800])
    assert scores["real_inception_score_1200_colour"] == pytest.approx(3, abs=0.1)
    assert scores["inception_score_800_colour"] == pytest.approx(2, abs=0.1)


def test_real_statistics_are_cached_however_the_images_are_batched():
    fresh = score()
    assert not extracts_real_images(batches=7)
    assert score() == fresh


def test_other_pixels_miss_the_cache():
    score()
    retouched = REAL.copy()
    retouched[-1, -1, -1, -1] ^= 1
    assert extracts_real_images(real=retouched)
    assert extracts_real_images(real=REAL.reshape(60, 2, 8, 3))


def test_another_network_of_the_same_name_misses_the_cache():
    score(network=lambda images: mean_colour(images // 2))
    assert extracts_real_images()


@pytest.mark.parametrize("length", [0, 2, 500])
def test_a_damaged_cache_is_rebuilt(cache, length):
    fresh = score()
    (file,) = cache.rglob("*.npz")
    file.write_bytes(file.read_bytes()[:length])
    assert score() == fresh
    assert not extracts_real_images()


def test_scores_survive_a_cache_that_cannot_be_written(cache, caplog):
    (cache / "statistics").touch()
    assert score()["fid_50_colour"] > 0
    assert "Could not cache" in caplog.text


def test_too_few_images_are_refused():
    with pytest.raises(InputError, match="at least 10 images"):
        score(generated=GENERATED[:9])
