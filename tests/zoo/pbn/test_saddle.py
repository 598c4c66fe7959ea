import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.zoo.pbn.reference import PRECISIONS, VALUES
from zoo.pbn import priors, saddle

ITERATED = ["truncated_gaussian", "uniform"]


def value_and_gradients(w, z, prior):
    with tf.GradientTape() as tape:
        tape.watch([w, z])
        value = saddle.log_density(w, z, prior)
    return value, *tape.gradient(value, [w, z])


@pytest.mark.parametrize("table", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("case", VALUES["saddle_points"], ids=lambda case: case["prior"])
def test_values_and_gradients_match_the_reference(case, dtype, tolerance, table, monkeypatch):
    if not table:
        monkeypatch.setattr(saddle, "_LARGEST_TABLE", 0)
    w, z, x = (tf.constant(v, dtype) for v in (case["w"], [case["z"]], [case["x"]]))
    value, by_w, by_z = value_and_gradients(w, z, case["prior"])
    warm = saddle.solve(w, z, priors.get(case["prior"]), x)
    pairs = [
        (value[0], "log_density"),
        (warm.log_density[0], "log_density"),
        (warm.h[0], "h"),
        (by_z[0], "d_z"),
        (by_w, "d_w_at_fixed_z"),
    ]
    for found, key in pairs:
        np.testing.assert_allclose(found, case[key], tolerance, tolerance, err_msg=key)


def test_the_gaussian_is_the_closed_form():
    rng = np.random.default_rng(0)
    w, z = rng.normal(size=(9, 4)), rng.normal(size=(5, 4))
    expected = stats.multivariate_normal(cov=w.T @ w).logpdf(z)
    np.testing.assert_allclose(saddle.log_density(w, z, "gaussian"), expected, 1e-10)


def test_a_sum_of_uniforms_is_near_the_irwin_hall_density():
    z = np.linspace(2, 14, 7)
    found = saddle.log_density(np.ones((16, 1)), z[:, None], "uniform")
    np.testing.assert_allclose(found, stats.irwinhall(16).logpdf(z), atol=0.012)


@pytest.mark.parametrize("name", ITERATED)
@given(seed=st.integers(0, 1000), spread=st.sampled_from([0.1, 3.0, 50.0]))
def test_every_reachable_z_is_solved_in_float32(name, seed, spread):
    rng, prior = np.random.default_rng(seed), priors.get(name)
    w = tf.constant(rng.normal(size=(30, 8)), tf.float32)
    x = prior.cumulants(tf.constant(spread * rng.normal(size=(6, 30)), tf.float32)).mean
    solution = saddle.solve(w, x @ w, prior, x)
    centroid = prior.cumulants(solution.h @ tf.transpose(w)).mean
    assert np.all(solution.converged)
    np.testing.assert_allclose(centroid @ w, x @ w, 1e-3, 1e-3)


@pytest.mark.parametrize("name", ITERATED)
@pytest.mark.parametrize("bad", [-1.0, np.nan])
def test_a_row_without_a_solution_is_reported_and_spares_the_others(name, bad):
    w = tf.constant([[1.0, 0.2], [0.5, 1.0], [1.0, 1.0], [0.3, 2.0]])
    z = tf.constant([[1.4, 2.1], [bad, bad]])
    assert list(saddle.solve(w, z, priors.get(name)).converged) == [True, False]
    value, by_w, by_z = value_and_gradients(w, z, name)
    alone = value_and_gradients(w, z[:1], name)
    assert np.isnan(value[1])
    for found, expected in zip((value[:1], by_w, by_z[:1]), alone, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_backward_pass_holds_no_loop():
    @tf.function
    def step(w, z):
        return value_and_gradients(w, z, "uniform")

    graph = step.get_concrete_function(tf.TensorSpec([6, 2]), tf.TensorSpec([3, 2])).graph
    (loop,) = [op for op in graph.get_operations() if op.type.endswith("While")]
    assert all(output.dtype != tf.variant for output in loop.outputs)
