import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from zoo.keyed import Keys
from zoo.tabular.clusters import find_clusters
from zoo.tabular.coding import RowCoding
from zoo.tabular.ranks import LEVELS, quantile_knots
from zoo.tabular.slots import Slots
from zoo.tabular.statistics import RowStatistics

CELLS = st.one_of(st.sampled_from([0.0, 1.0, np.nan]), st.floats(-(2.0**40), 2.0**40, width=32))


def coded(x, categories):
    coding = RowCoding.of(RowStatistics.fit(x, None, categories, seed=0))
    clusters = tf.argmax(coding.log_likelihood(tf.constant(x)), axis=1)
    code = coding.encode(tf.constant(x), clusters, Keys.for_rows(0, len(x)))
    return code.numpy(), coding.decode(code, clusters).numpy()


def test_categories_few_values_spikes_and_missing_cells_get_slots():
    rng = np.random.default_rng(0)
    income = np.where(rng.random(2000) < 0.3, 0, rng.lognormal(size=2000))
    income[:5] = np.nan
    x = np.float32(
        [rng.choice([0, 2], 2000), rng.choice([1.5, 7], 2000), income, rng.integers(60, size=2000)]
    ).T
    slots = Slots.fit(x, [3, 0, 0, 0])
    assert slots.sizes == (2, 2, 3, 1)
    np.testing.assert_array_equal(slots.values, [0, 2, 1.5, 7, 0, np.inf, np.nan, np.inf])


@pytest.mark.parametrize(
    ("width", "distance", "rows"), [(2, 7, 5000), (12, 8, 5000), (2, 1e5, 500), (12, 12, 90_000)]
)
def test_a_mode_of_27_rows_gets_its_own_cluster_in_any_units(width, distance, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, width))
    x[:27] += distance / np.sqrt(width)
    x = np.float32(x * 10.0 ** rng.integers(-6, 6, width))
    _, clusters = find_clusters(x, np.zeros(rows, int), Slots.fit(x, [0] * width), seed=0)
    own = np.isin(clusters, np.bincount(clusters[:27]).argmax())
    assert own[:27].sum() >= 25
    assert own[27:].sum() <= 2


def test_many_small_modes_are_not_taken_for_one_correlated_cluster():
    rng = np.random.default_rng(0)
    mode = np.repeat(np.arange(16), 27)
    x = np.float32(4 * rng.normal(size=(16, 12))[mode] + rng.normal(size=(len(mode), 12)))
    _, clusters = find_clusters(x, np.zeros(len(x), int), Slots.fit(x, [0] * 12), seed=0)
    assert len(set(zip(mode, clusters, strict=True))) == len(set(clusters)) == 16


def test_correlated_columns_of_a_small_table_stay_one_cluster_with_their_correlation():
    rng = np.random.default_rng(0)
    x = np.float32(3 * rng.normal(size=(300, 1)) + rng.normal(size=(300, 8)))
    (correlations,) = RowStatistics.fit(x, None, [0] * 8, seed=0).correlations
    assert correlations[8, 9] == pytest.approx(0.9, abs=0.03)


def test_quantiles_follow_a_skewed_column_and_repeat_none_of_a_small_ones_values():
    column = np.random.default_rng(0).lognormal(size=5000)
    (knots,), discrete = quantile_knots(column, np.zeros(5000, int), 1)
    assert not discrete
    np.testing.assert_allclose(stats.lognorm(1).cdf(knots), LEVELS, atol=0.02)
    (few,), _ = quantile_knots(column[:30], np.zeros(30, int), 1)
    assert not np.isin(few, np.sort(column[:30])[1:-1]).any()


def test_codes_are_normal_scores_that_decode_to_the_rows():
    rng = np.random.default_rng(0)
    x = np.float32([rng.normal(50, 3, 3000), rng.poisson(30, 3000), rng.integers(4, size=3000)]).T
    x[::10, 0] = x[::7, 2] = np.nan
    code, decoded = coded(x, [0, 0, 4])
    assert stats.kstest(code[:, 1], "norm").statistic < 0.03
    assert np.isclose(decoded, x, rtol=1e-4, equal_nan=True).mean() > 0.998


@settings(max_examples=15, deadline=None, derandomize=True)
@given(arrays(np.float32, st.tuples(st.integers(1, 60), st.just(2)), elements=CELLS))
def test_any_rows_get_finite_codes_that_decode_within_their_range(x):
    code, decoded = coded(x, [0, 0])
    assert np.isfinite(code).all()
    np.testing.assert_array_equal(code[:, 2:].sum(axis=1), 2)
    np.testing.assert_array_equal(np.isnan(decoded), np.isnan(x))
    assert not np.any((decoded < np.fmin.reduce(x)) | (decoded > np.fmax.reduce(x)))
