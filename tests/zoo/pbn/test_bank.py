import keras
import numpy as np
import pytest

import zoo
from tests.zoo.pbn.networks import blobs, fitted_pbn
from zoo.core.examples import Examples
from zoo.metrics import expected_calibration_error
from zoo.pbn.bank import _fitted_balance

X, LABELS = blobs(2000, classes=4)


@pytest.fixture(scope="module")
def members():
    pairs = ((LABELS < 2, "ab"), (LABELS >= 2, "cd"))
    return [fitted_pbn(X[rows], LABELS[rows] % 2, classes) for rows, classes in pairs]


def blurred(seed):
    x, labels = blobs(3000, classes=4, seed=seed)
    return x + 2 * np.random.default_rng(seed + 10).normal(size=x.shape).astype("float32"), labels


def test_before_balancing_the_bank_picks_the_highest_likelihood(members):
    x, labels = blobs(400, classes=4, seed=1)
    likelihoods = np.hstack([member.answer(x)["class_log_likelihood"] for member in members])
    predicted = zoo.Bank(members).predict(x, verbose=0).argmax(1)
    np.testing.assert_array_equal(predicted, likelihoods.argmax(1))
    assert np.mean(predicted == labels) > 0.98


def test_balancing_calibrates_the_bank(members):
    bank, (x, labels) = zoo.Bank(members), blurred(2)
    assert expected_calibration_error(bank(x).numpy(), labels) > 0.08
    bank.finalize(Examples.of(*blurred(1)))
    assert expected_calibration_error(bank(x).numpy(), labels) < 0.04


@pytest.mark.parametrize("useful", [True, False])
def test_the_mixing_constant_follows_the_classifiers_worth(members, useful):
    network = keras.Sequential([keras.Input((8,)), keras.layers.Dense(4, use_bias=False)])
    # For these blobs the best logits are the first four columns. The classifier lists them backwards.
    network.set_weights([1.2 * np.eye(8)[:, [3, 2, 1, 0] if useful else [4, 5, 6, 7]]])
    mixture = zoo.Bank(members, zoo.Classifier(network, "dcba", "given"))
    mixture.finalize(Examples.of(*blurred(1)))
    assert mixture.mixing > 0.7 if useful else mixture.mixing < 0.15


def test_each_class_is_drawn_and_rebuilt_by_its_own_member(members):
    bank = zoo.Bank(members)
    np.testing.assert_allclose(bank.sample(5, label="d"), members[1].sample(5, label="d"), atol=1e-4)
    x = X[LABELS == 2][:5]
    np.testing.assert_allclose(bank.reconstruct(x, 2), members[1].reconstruct(x, 2), atol=1e-4)


def test_a_class_may_have_only_one_member(members):
    with pytest.raises(zoo.InputError, match=r"\['a', 'b'\]"):
        zoo.Bank([members[0], members[0]])


def test_balancing_keeps_a_likelihood_that_is_right_but_for_a_few_wild_rows():
    labels = np.arange(1000) % 4
    terms = np.random.default_rng(0).normal(size=(1000, 4, 2))
    terms[np.arange(1000), labels, 0] += np.where(np.arange(1000) < 20, -4000, 10)
    weights, offsets = _fitted_balance(terms, labels, balanced=True)
    assert np.mean((terms @ weights + offsets).argmax(1) == labels) > 0.97
