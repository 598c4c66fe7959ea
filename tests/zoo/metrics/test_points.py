import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import optimize, spatial, stats

from zoo.core.errors import InputError
from zoo.metrics import mode_statistics, symmetric_kl, wasserstein

ANGLES = np.arange(8) * np.pi / 4
CENTRES = 2 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
SIGMA = 0.02**0.5

bin_centres = arrays(int, (12, 2), elements=st.integers(0, 29)).map(lambda i: 0.2 * i - 2.9)
any_points = arrays(float, st.tuples(st.integers(1, 9), st.just(2)), elements=st.floats(-9, 9))


def ring(seed, sigma=SIGMA, shares=None, count=10_000):
    rng = np.random.default_rng(seed)
    return rng.choice(CENTRES, count, p=shares) + rng.normal(0, sigma, (count, 2))


def test_a_perfect_sampler_has_the_known_symmetric_kl():
    scores = [symmetric_kl(ring(seed), ring(seed + 100)) for seed in range(10)]
    assert np.mean(scores) == pytest.approx(0.036, abs=0.003)


def test_symmetric_kl_is_the_sum_of_both_directions():
    p, q = np.full((2, 901), 0.5)
    p[0] += 40
    q[:2] += 10, 50
    a, b = [[0.1, 0.1]] * 40, [[0.1, 0.1]] * 10 + [[1.1, 0.1]] * 50
    assert symmetric_kl(a, b) == pytest.approx(stats.entropy(p, q) + stats.entropy(q, p))


@pytest.mark.parametrize("distance", [symmetric_kl, wasserstein])
@pytest.mark.parametrize("stray", [50.0, np.inf, np.nan])
def test_points_outside_the_square_count_against_a_generator(distance, stray):
    diverged = ring(0)
    diverged[::2] = stray
    assert distance(diverged, ring(1)) > 4


@pytest.mark.parametrize("distance", [symmetric_kl, wasserstein])
@given(a=any_points, b=any_points)
def test_distances_are_symmetric_and_zero_between_equals(distance, a, b):
    assert distance(a, a) == 0
    assert distance(a, b) == pytest.approx(distance(b, a))
    assert distance(a, b) >= 0


@given(bin_centres, bin_centres)
def test_wasserstein_is_the_cost_of_the_best_matching(a, b):
    costs = spatial.distance.cdist(a, b)
    assert wasserstein(a, b) == pytest.approx(costs[optimize.linear_sum_assignment(costs)].mean())


def test_wasserstein_of_a_shift_is_its_length():
    points = ring(0)
    assert wasserstein(points, points + np.array([1.2, 1.6]), extent=6) == pytest.approx(2)


def test_wasserstein_follows_a_runaway_generator():
    assert wasserstein([[100.0, 0.1]], [[0.1, 0.1]]) == pytest.approx(99.9, abs=0.11)


def test_a_perfect_sampler_has_perfect_mode_statistics():
    assert mode_statistics(ring(0, count=100_000), CENTRES, SIGMA) == {
        "modes": 8,
        "within_3_sigma": pytest.approx(stats.rayleigh.cdf(3), abs=0.002),
        "worst_share_error": pytest.approx(0, abs=0.03),
        "sigma_ratio": pytest.approx(1, abs=0.01),
    }


@pytest.mark.parametrize("ratio", [0.5, 1.5])
def test_sigma_ratio_finds_the_spread_despite_strays(ratio):
    points = ring(0, ratio * SIGMA)
    points[:100] = 0
    assert mode_statistics(points, CENTRES, SIGMA)["sigma_ratio"] == pytest.approx(ratio, rel=0.03)


def test_a_few_points_do_not_make_a_mode():
    found = mode_statistics(ring(0, shares=[0.47] * 2 + [0.01] * 6), CENTRES, SIGMA)
    assert found["modes"] == 2
    assert found["worst_share_error"] == pytest.approx(0.47 * 8 - 1, abs=0.1)


def test_points_that_are_not_finite_belong_to_no_mode():
    found = mode_statistics(np.full((5, 2), np.nan), CENTRES, SIGMA)
    assert found == {"modes": 0, "within_3_sigma": 0, "worst_share_error": 1, "sigma_ratio": np.inf}


@pytest.mark.parametrize("shape", [(0, 2), (4, 3), (4,)])
def test_only_points_in_the_plane_are_accepted(shape):
    with pytest.raises(InputError, match=r"\[N, 2\]"):
        symmetric_kl(np.zeros(shape), CENTRES)
