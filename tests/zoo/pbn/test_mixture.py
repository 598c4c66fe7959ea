"""The mixture's density against integration and SciPy, and the model as a detector and a classifier."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import zoo
from zoo.core.examples import Examples
from zoo.kinds import Table
from zoo.pbn.em import DEGREES_OF_FREEDOM
from zoo.pbn.mixture import StudentMixture


def shop(count, seed=0):
    """Weight follows height, and both follow the size. A tenth of the weights are missing."""
    rng = np.random.default_rng(seed)
    size = rng.integers(3, size=count)
    height = 150 + 15 * size + 4 * rng.normal(size=count)
    weight = np.where(rng.random(count) < 0.1, np.nan, 1000 * (height - 100 + rng.normal(size=count)))
    return pd.DataFrame({"Height (cm)": height, "size": np.array(list("SML"))[size], "weight": weight})


@pytest.fixture(scope="module")
def detector():
    model = zoo.PBN.from_preset("table", components=64)
    model.fit(shop(1500), verbose=0)
    return model


def adapted(x, **settings):
    """A one-class model of the rows `x`, without the cost of Keras's `fit`."""
    model = zoo.PBN.from_preset("vectors", classes=(), example_shape=x.shape[1:], components=32, **settings)
    model.adapt(Examples.of(x, np.zeros(len(x))))
    return model


def test_the_likelihood_sums_to_one_over_numbers_categories_and_missing_cells():
    frame = shop(60)
    table = Table(keep_label=False).learnt_from(frame)
    model = zoo.pbn.MixturePBN(["normal"], (3,), preprocessor=table, components=4)
    model.adapt(Examples.of(x := table.examples(frame), np.zeros(60)))
    middle, spread = np.nanmedian(x, axis=0), np.nanstd(x, axis=0)
    heights, weights = (middle[i] + spread[i] * np.sinh(np.linspace(-3.5, 3.5, 160)) for i in (0, 2))
    mass = 0
    for size, axes in itertools.product(
        [0, 1, 2, np.nan], itertools.product([heights, [np.nan]], [weights, [np.nan]])
    ):
        rows = [(height, size, weight) for height, weight in itertools.product(*axes)]
        density = np.exp(model.log_likelihood(np.array(rows))).reshape(len(axes[0]), -1)
        for axis in axes:
            density = integrate.trapezoid(density, axis, axis=0) if len(axis) > 1 else density[0]
        mass += density
    assert mass == pytest.approx(1, abs=0.005)


@pytest.fixture(scope="module", params=[5, 70])
def mixture(request):
    """One that is projected and one that is not, each with the scale matrices that it stands for."""
    size, rng = request.param, np.random.default_rng(0)
    x = rng.normal(size=(200, size)) @ rng.normal(size=(size, size)) / size**0.5 + rng.integers(
        2, size=(200, 1)
    )
    layer = StudentMixture(size, 0, 1, 16, dtype="float64")
    layer.adapt(x, np.zeros(size), np.zeros((200, 0), int), np.zeros(0, int), np.zeros(200, int), rng)
    w, roots = layer.basis.numpy(), np.moveaxis(layer.whiteners.numpy(), -1, 0)
    beyond = layer.rest_precisions.numpy()[:, None, None] * (np.eye(size) - w @ w.T)
    scales = np.linalg.inv(w @ roots @ roots.transpose(0, 2, 1) @ w.T + beyond)
    means = layer.centre.numpy() + layer.means.numpy() @ w.T

    def log_density(row, kept):
        each = [
            stats.multivariate_t(mean[kept], scale[np.ix_(kept, kept)], DEGREES_OF_FREEDOM).logpdf(row[kept])
            for mean, scale in zip(means, scales, strict=True)
        ]
        return special.logsumexp(each + layer.log_weights.numpy())

    return layer, log_density


@given(st.integers(0, 10_000), st.sets(st.integers(0, 4), max_size=4), st.sampled_from([0.1, 1, 100]))
def test_missing_numbers_are_integrated_out(mixture, seed, gaps, scale):
    layer, log_density = mixture
    row = scale * np.random.default_rng(seed).normal(size=layer.size)
    missing = np.isin(np.arange(layer.size), list(gaps))
    found = layer.by_class(layer(row[None], missing[None], np.zeros((1, 0))))
    assert float(found[0, 0]) == pytest.approx(log_density(row, ~missing), rel=1e-6)


def test_a_numbers_surprise_is_its_conditional_density(mixture):
    layer, log_density = mixture
    row, columns = np.random.default_rng(1).normal(size=layer.size), np.arange(layer.size)
    found = layer.surprises(row[None], np.zeros((1, 0), int), np.zeros((1, 0)))[0][0, :5]
    expected = [log_density(row, columns != j) - log_density(row, columns >= 0) for j in range(5)]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_samples_follow_the_density():
    rng = np.random.default_rng(0)
    model = adapted(np.r_[rng.lognormal(size=300), rng.normal(-9, 0.3, 100)][:, None])
    grid = np.sinh(np.linspace(-7, 7, 4000))
    below = integrate.cumulative_trapezoid(np.exp(model.log_likelihood(grid[:, None])), grid, initial=0)
    assert stats.kstest(model.sample(2000)[:, 0], lambda x: np.interp(x, grid, below)).pvalue > 0.001


def test_in_set_keeps_new_normal_rows_with_or_without_gaps_whatever_their_units(detector):
    rows = shop(3000, seed=1)
    kept, gaps = detector.answer(rows)["in_set"].numpy(), rows["weight"].isna()
    assert kept.mean() == pytest.approx(0.95, abs=0.02)
    scores = detector.predict(rows, 256, verbose=0)
    # A gap is nine times rarer than a weight, and the weight's own density in grams is about e⁻⁸.
    assert np.median(scores[gaps]) - np.median(scores[~gaps]) == pytest.approx(-np.log(9), abs=1)


def test_a_flagged_row_names_the_column_that_spoilt_it(detector):
    rows = shop(200, seed=2).dropna()
    rows = rows[rows["size"] == "S"]
    for column, values in (("weight", rows["weight"] - 25_000), ("size", "L"), ("size", "XXL")):
        spoilt = rows.assign(**{column: values})
        assert np.mean(detector.answer(spoilt)["in_set"]) < 0.1
        assert np.mean([names[0] == column for names in detector.unlikely_columns(spoilt)]) > 0.8


def test_reconstruction_fills_in_missing_numbers(detector):
    rows = shop(100, seed=3).dropna()
    filled = detector.preprocessor.for_user(detector.reconstruct(rows.assign(weight=np.nan)))
    assert np.abs(filled["weight"].to_numpy() - rows["weight"].to_numpy()).mean() < 1500


def test_a_few_wild_rows_in_training_hide_no_novelty():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 2)) @ [[1, 1], [0, 0.05]]
    x[:15] = rng.normal(0, 1e6, (15, 2))
    model = adapted(x[:500])
    assert np.mean(model.answer(x[500:] + np.array([0, 0.5]))["in_set"]) < 0.02
    assert np.mean(model.answer(x[500:])["in_set"]) > 0.93


def test_few_wide_rows_with_constant_and_repeated_columns():
    rng = np.random.default_rng(0)
    x = 1000 + rng.normal(size=(340, 4)) @ rng.normal(size=(4, 100)) + rng.normal(size=(340, 100)) / 4
    x = np.c_[x, x[:, 0], np.zeros(340), rng.random(340) < 0.3]
    model = adapted(x[:40])
    assert np.mean(model.answer(x[40:])["in_set"]) > 0.85
    assert not np.any(model.answer(x[40:] + 10 * np.eye(103)[101])["in_set"])


def test_a_preset_without_labels_becomes_a_detector_and_a_second_fit_starts_afresh():
    x = np.random.default_rng(0).normal(size=(60, 5))
    model = zoo.PBN.from_preset("vectors", example_shape=(5,))
    model.compile("sgd")
    for shift in (0, 50):
        model.fit(x + shift, epochs=100, verbose=0)
        assert model.classes == ("normal",)
        assert model.answer(np.array([[shift] * 5, [50 - shift] * 5]))["in_set"].numpy().tolist() == [
            True,
            False,
        ]
    with pytest.raises(zoo.InputError, match="needs labels"):
        zoo.PBN.from_preset("vectors", classes="ab", example_shape=(5,)).fit(x)


def test_one_column_tells_five_classes():
    rng = np.random.default_rng(0)
    names = np.array(list("abcde"))[labels := rng.integers(5, size=600)]
    x = (labels * 7 % 5 + rng.normal(size=600) / 6)[:, None]
    model = zoo.PBN.from_preset("vectors", components=32)
    model.fit(x[:300], names[:300], epochs=3, verbose=0)
    assert np.mean(model.answer(x[300:])["label"].numpy().astype(str) == names[300:]) > 0.97
    assert model.sample(200, label="d").mean() == pytest.approx(3 * 7 % 5, abs=0.1)
