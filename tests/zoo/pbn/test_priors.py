import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

from tests.zoo.pbn.reference import PRECISIONS, VALUES
from zoo.core.errors import InputError
from zoo.pbn import priors

NAMES = list(VALUES["cumulants"])


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("name", NAMES)
def test_cumulants_match_the_reference_in_both_tails(name, dtype, tolerance):
    cases = VALUES["cumulants"][name]
    found = priors.get(name).cumulants(tf.constant([case["a"] for case in cases], dtype))
    expected = np.array([case["k0_to_k3"] for case in cases])
    # log 2Φ(a) near 0 and the third cumulant far to the right are below the dtype's resolution.
    np.testing.assert_allclose(found.value, expected[:, 0], tolerance, np.finfo(dtype).eps)
    np.testing.assert_allclose(np.transpose(found[1:]), expected[:, 1:], tolerance, 1e-30)


@pytest.mark.parametrize(("name", "high"), [("truncated_gaussian", 30), ("uniform", 1)])
@given(a=st.floats(-12, 12))
def test_cumulants_are_those_of_the_tilted_density(name, high, a):
    prior = priors.get(name)
    x = np.linspace(0, high, 30_001)
    tilted = np.exp(a * x + prior.log_prob(tf.constant(x)).numpy())
    mass = integrate.simpson(tilted, x=x)
    mean = integrate.simpson(x * tilted, x=x) / mass
    central = [integrate.simpson((x - mean) ** n * tilted, x=x) / mass for n in (2, 3)]
    for dtype, tolerance in PRECISIONS:
        found = prior.cumulants(tf.constant(a, dtype))
        np.testing.assert_allclose(found, [np.log(mass), mean, *central], tolerance, tolerance / 1e3)


@pytest.mark.parametrize("name", NAMES)
@given(a=st.floats(-1e4, 1e4) | st.floats(-8, 8))
def test_tilt_undoes_the_mean(name, a):
    prior = priors.get(name)
    mean = prior.cumulants(tf.constant(a, tf.float64)).mean
    assert float(prior.tilt(mean)) == pytest.approx(a, rel=1e-8, abs=1e-8)


def test_an_unknown_prior_lists_the_known():
    with pytest.raises(InputError, match="truncated_gaussian"):
        priors.get("laplace")
