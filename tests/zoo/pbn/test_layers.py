import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from zoo.core.errors import InputError
from zoo.core.frozen import weights_frozen
from zoo.keyed import Keys
from zoo.pbn import Conv, Dense, activations, manifold, priors
from zoo.pbn.references import Fitted

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("name", activations.ACTIVATIONS)
@given(a=st.floats(-15, 15))
def test_activations_invert_and_know_their_slope(name, a):
    activation, a = activations.get(name), tf.constant(a, tf.float64)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(a)
        x, log_slope = activation.forward(a)
    above, below = activation.forward(a + 1e-4), activation.forward(a - 1e-4)
    differences = (np.array(above) - np.array(below)) / 2e-4
    gradients = [tape.gradient(y, a, unconnected_gradients="zero") for y in (x, log_slope)]
    np.testing.assert_allclose(gradients, differences, 1e-4, 1e-7)
    assert np.exp(log_slope) == pytest.approx(differences[0], rel=1e-4)
    assert float(activation.inverse(x)) == pytest.approx(float(a), abs=1e-7)


@pytest.mark.parametrize(
    ("shape", "kernel", "strides", "keras_layer"),
    [
        ((45, 20, 1), (21, 16), (6, 4), keras.layers.Conv2D),
        ((9, 8, 3), (3, 2), (2, 3), keras.layers.Conv2D),
        ((13, 6), (3,), (2,), keras.layers.Conv1D),
        ((16, 6), (2,), (5,), keras.layers.Conv1D),
        ((6, 5, 7, 2), (3, 1, 4), (2, 2, 1), keras.layers.Conv3D),
    ],
)
def test_a_convolution_equals_keras(shape, kernel, strides, keras_layer):
    x = RNG.normal(size=(2, *shape)).astype("float32")
    ours, theirs = Conv(4, kernel, strides), keras_layer(4, kernel, strides, bias_initializer="normal")
    expected = theirs(x)
    ours.build(x.shape)
    ours.set_weights(theirs.get_weights())
    np.testing.assert_allclose(ours(x), expected, atol=1e-5)
    w = ours.matrix().numpy()
    np.testing.assert_allclose(ours.project(x), x.reshape(2, -1) @ w, atol=1e-5)
    np.testing.assert_allclose(ours.gram(ours.matrix()), w.T @ w, atol=1e-5)


@pytest.mark.parametrize("reference", ["standard", "scaled", "fitted"])
def test_a_gaussian_layer_equals_the_closed_form(reference):
    layer = Dense(3, reference=reference, dtype="float64")
    layer.build((None, 7))
    layer.kernel.assign(RNG.normal(size=(7, 3)))
    mean, root = np.zeros(7), np.eye(7)
    if reference == "scaled":
        root = np.diag(np.exp(layer.reference.log_scale.assign(RNG.normal(size=7))))
    if reference == "fitted":
        mean = np.array(layer.reference.mean.assign(RNG.normal(size=7)))
        root = np.array(layer.reference.root.assign(np.tril(RNG.uniform(0.5, 1, (7, 7)))))
    w, x, covariance = layer.kernel.numpy(), RNG.normal(size=(5, 7)), root @ root.T
    of_x = stats.multivariate_normal(mean, covariance).logpdf(x)
    of_z = stats.multivariate_normal(mean @ w, w.T @ covariance @ w).logpdf(x @ w)
    np.testing.assert_allclose(layer(x, likelihood=True)[1], of_x - of_z, 1e-9)
    conditional_mean = mean + (x - mean) @ w @ np.linalg.solve(w.T @ covariance @ w, w.T @ covariance)
    np.testing.assert_allclose(layer.backward(layer(x))[0], conditional_mean, 1e-9)


@pytest.mark.parametrize("rank", [5, 4])
@pytest.mark.parametrize("reference", ["standard", "scaled", "fitted"])
def test_a_frozen_gaussian_layer_has_the_same_term_and_gradient_from_products_alone(reference, rank):
    layer, x = Dense(5, reference=reference, dtype="float64"), tf.constant(RNG.normal(size=(4, 7)))
    layer.build((None, 7))
    layer.kernel.assign(RNG.normal(size=(7, rank)) @ RNG.normal(size=(rank, 5)))
    layer.reference.adapt(3 + RNG.normal(size=(50, 7)) @ RNG.normal(size=(7, 7)), np.arange(50) % 5 == 0)

    def term_and_gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            _, term, converged = layer(x, likelihood=True)
        return term, tape.gradient(term, x), converged

    with weights_frozen():
        frozen = tf.function(term_and_gradient).get_concrete_function(x)
    assert not {"MatrixTriangularSolve", "Cholesky"} & {op.type for op in frozen.graph.get_operations()}
    *found, converged = frozen(x)
    assert list(converged) == [rank == 5] * 4
    if rank == 5:
        for ours, usual in zip(found, term_and_gradient(x), strict=False):
            np.testing.assert_allclose(ours, usual, 1e-7)


def test_a_layer_that_does_not_shrink_is_named():
    with pytest.raises(InputError, match="wide maps 4 values to 4"):
        Dense(4, name="wide").build((None, 4))


def test_a_fitted_reference_shrinks_when_rows_are_few_and_not_when_many():
    truth = stats.multivariate_normal(cov=np.diag(np.geomspace(0.1, 4, 30)), seed=0)
    fresh = truth.rvs(2000)
    for rows, allowed_loss in ((25, 12), (5000, 0.1)):
        reference = Fitted(30, dtype="float64")
        reference.adapt(truth.rvs(rows), np.arange(rows) % 5 == 0)
        root = reference.root.numpy()
        fitted = stats.multivariate_normal(reference.mean.numpy(), root @ root.T)
        assert truth.logpdf(fresh).mean() - fitted.logpdf(fresh).mean() < allowed_loss


@pytest.mark.parametrize(
    ("name", "law"),
    [("gaussian", stats.norm), ("truncated_gaussian", stats.halfnorm), ("uniform", stats.uniform)],
)
def test_draws_on_the_manifold_match_rejection_sampling(name, law):
    w, z = np.array([[1.0], [0.5], [2.0], [-0.7]]), 0.6
    free = law.rvs(size=(2_000_000, 4), random_state=0)
    accepted = free[np.abs(free @ w - z)[:, 0] < 0.005]
    keys = Keys.for_rows(0, 3000)
    drawn, found = manifold.draw(tf.constant(w), tf.fill([3000, 1], np.float64(z)), priors.get(name), keys)
    assert np.all(found)
    np.testing.assert_allclose(drawn @ w, z, atol=1e-7)
    for column in range(4):
        assert stats.ks_2samp(drawn[:, column], accepted[:, column]).pvalue > 0.001
