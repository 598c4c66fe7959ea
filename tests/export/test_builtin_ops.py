import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, special

from export import builtin_ops
from zoo.kinds.audio import device, front_end


def substituted(function, x):
    with builtin_ops.substituted():
        traced = tf.function(function, autograph=False).get_concrete_function(x)
    return traced(x).numpy()


@given(st.integers(1, 7), st.integers(0, 99), st.booleans(), st.booleans())
def test_factors_and_solves_equal_scipys(size, seed, lower, adjoint):
    w, right = np.random.default_rng(seed).normal(size=(2, 2, size + 3, size)).astype(np.float32)
    gram, right = w.mT @ w, right[:, :size, :2]
    root = np.linalg.cholesky(gram)
    np.testing.assert_allclose(builtin_ops.cholesky(tf.constant(gram)), root, atol=1e-5)
    triangle = root if lower else root.mT
    found = builtin_ops.triangular_solve(tf.constant(triangle), tf.constant(right), lower, adjoint)
    expected = [
        linalg.solve_triangular(a, b, int(adjoint), lower) for a, b in zip(triangle, right, strict=True)
    ]
    np.testing.assert_allclose(found, expected, 1e-4, 1e-5)


def test_a_matrix_that_is_not_positive_definite_has_no_factor():
    assert np.isnan(builtin_ops.cholesky(tf.constant([[1.0, 2], [2, 1]]))[1, 1])


@pytest.mark.parametrize(
    ("op", "exact", "reach", "atol"),
    [
        (tf.math.erfc, special.erfc, 6, 0),
        (tf.math.erf, special.erf, 6, 3e-7),
        (tf.asinh, np.arcsinh, 6, 2e-7),
        (tf.asinh, np.arcsinh, 1e30, 0),
        (tf.nn.softplus, lambda x: np.logaddexp(x, 0), 200, 2e-7),
    ],
)
def test_special_functions_hold_in_their_tails(op, exact, reach, atol):
    x = np.linspace(-reach, reach, 1001, dtype=np.float32)
    np.testing.assert_allclose(substituted(op, tf.constant(x)), exact(np.float64(x)), 1e-5, atol)


@given(st.integers(0, 99), st.floats(0, 8000), st.floats(-1, 1), st.integers(768, 2000))
def test_the_factored_dft_equals_numpys(seed, hertz, offset, samples):
    noise = np.random.default_rng(seed).normal(0, 0.01, samples)
    sound = np.float32(offset + noise + np.sin(2 * np.pi * hertz * np.arange(samples) / 16_000))
    frames = np.lib.stride_tricks.sliding_window_view(sound, 768)[::256] * np.hanning(769)[:-1]
    expected = np.abs(np.fft.rfft(frames)) ** 2 @ front_end.mel_matrix().numpy()
    np.testing.assert_allclose(device.frames_power(tf.constant(sound)), expected, 1e-3)
