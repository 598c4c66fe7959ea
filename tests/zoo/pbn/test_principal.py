"""The paper's network, from its principal start alone, on spectrograms whose class means are known."""

import numpy as np
import pytest
from scipy import ndimage

import zoo
from zoo.core.examples import Examples


def smooth(rng, count):
    fields = ndimage.gaussian_filter(rng.normal(size=(count, 45, 20)), (0, 2, 1.5))
    return fields / fields.std()


MEANS = smooth(np.random.default_rng(0), 4) - 8


def clips(classes, count, seed):
    rng, labels = np.random.default_rng(seed), np.resize(classes, count)
    x = MEANS[labels] + smooth(rng, count) + 0.3 * rng.normal(size=(count, 45, 20))
    return np.float32(x), labels


@pytest.fixture(scope="module")
def members():
    models = [zoo.PBN.from_preset("speech", "paper", classes=names) for names in ("ab", "cd")]
    for first, model in zip((0, 2), models, strict=True):
        x, labels = clips([first, first + 1], 800, first)
        model.adapt(Examples.of(x, labels - first))
    return models


def test_the_top_layer_leads_back_to_the_class_mean(members):
    x, labels = clips([0, 1], 20, 5)
    error = np.mean((members[0].reconstruct(x) - MEANS[labels]) ** 2)
    assert error < 0.3 * np.mean((MEANS[0] - MEANS[1]) ** 2) / 4


def test_the_likelihoods_of_two_models_can_be_compared(members):
    x, labels = clips([0, 1, 2, 3], 200, 6)
    assert np.mean(zoo.Bank(members)(x).numpy().argmax(1) == labels) > 0.95


def test_fewer_clips_than_units_still_tell_the_classes_apart():
    model = zoo.PBN.from_preset("speech", "paper", classes="ab")
    model.adapt(Examples.of(*clips([0, 1], 20, 0)))
    x, labels = clips([0, 1], 200, 7)
    assert np.mean(model.answer(x)["class_log_likelihood"].numpy().argmax(1) == labels) > 0.9
