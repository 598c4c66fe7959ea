import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from zoo.keyed import Keys, row_seeds


def test_the_generator_is_splitmix64():
    # The first output of the reference implementation for the seed 1234567.
    assert int(Keys.from_seeds([1234567]).state[0]) == 6457827717110365317


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=5))
def test_a_row_depends_on_its_own_seed_alone(seeds):
    together = Keys.from_seeds(seeds).fold("x").uniform([3])
    alone = [Keys.from_seeds([seed]).fold("x").uniform([3])[0] for seed in seeds]
    np.testing.assert_array_equal(together, alone)


@pytest.mark.parametrize(("draw", "law"), [(Keys.uniform, "uniform"), (Keys.normal, "norm")])
def test_draws_have_their_distribution_and_no_correlation(draw, law):
    keys = Keys.for_rows(3, 20_000)
    x = np.hstack([draw(k, [3]) for k in (keys, keys.fold(0), keys.fold(1), keys.fold("a"))])
    assert stats.kstest(x.ravel(), law).pvalue > 0.01
    with_next_row = np.hstack([x[:-1], x[1:]])
    assert np.abs(np.corrcoef(with_next_row.T) - np.eye(24)).max() < 0.03


def test_xla_draws_the_same_numbers():
    def draw(seeds):
        return Keys.from_seeds(seeds).fold("x").uniform([5])

    seeds = row_seeds(7, 4)
    np.testing.assert_array_equal(tf.function(draw, jit_compile=True)(seeds), draw(seeds))


def test_draws_are_the_low_23_bits_of_each_half_word():
    keys, words = Keys.from_seeds([7]), []
    for position in (1, 2):
        x = (int(keys.state[0]) + position * 0x9E3779B97F4A7C15) % 2**64
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            x = (x ^ x >> shift) * factor % 2**64
        words += [x, x >> 32]
    expected = (np.array([word % 2**23 for word in words[:3]]) + 0.5) / 2**23
    np.testing.assert_array_equal(keys.uniform([3])[0], expected)
    np.testing.assert_array_equal(keys.integers(10, [3])[0], (10 * expected).astype(int))
