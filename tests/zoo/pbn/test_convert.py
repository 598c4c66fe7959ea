import keras
import numpy as np
import pytest
from keras import layers

import zoo
from tests.zoo.pbn.networks import blobs

RNG = np.random.default_rng(0)


def test_the_pbn_gives_the_classifiers_probabilities():
    x = RNG.uniform(0, 255, (50, 10, 10, 2)).astype("float32")
    normalization = layers.Normalization()
    normalization.adapt(x / 255 - 0.3)
    classifier = keras.Sequential(
        [
            keras.Input((10, 10, 2)),
            layers.Rescaling(1 / 255, -0.3),
            normalization,
            layers.Conv2D(3, 4, 2, use_bias=False),
            layers.BatchNormalization(momentum=0.1, gamma_initializer="ones", beta_initializer="normal"),
            layers.Activation("softplus"),
            layers.Flatten(),
            layers.Dense(12, "sigmoid"),
            layers.Dropout(0.5),
            layers.Dense(3, "softmax"),
        ]
    )
    classifier(x, training=True)
    answer = zoo.PBN.from_classifier(classifier, ["x", "y", "z"]).answer(x)
    np.testing.assert_allclose(answer["probabilities"], classifier(x), atol=1e-5)
    assert np.all(answer["converged"])


def test_fit_raises_the_likelihood_and_keeps_the_classes():
    x, labels = blobs(600)
    inputs = keras.Input((8,))
    classifier = keras.Model(inputs, layers.Dense(2)(layers.Dense(5, "softplus")(inputs)))
    classifier.compile(keras.optimizers.Adam(0.05), keras.losses.SparseCategoricalCrossentropy(True))
    classifier.fit(x, labels, epochs=3, verbose=0)
    pbn = zoo.PBN.from_classifier(classifier, steps=200)
    before = np.mean(pbn.log_likelihood(x))
    pbn.fit(x, labels, epochs=10, verbose=0)
    assert np.mean(pbn.log_likelihood(x)) > before + 1
    assert np.mean(pbn.predict(x, verbose=0).argmax(1) == labels) > 0.98


@pytest.mark.parametrize(
    "culprit",
    [
        lambda: layers.Conv1D(2, 3, 2, activation="relu", name="culprit"),
        lambda: layers.Conv1D(2, 3, 2, padding="same", name="culprit"),
        lambda: layers.Conv1D(8, 1, name="culprit"),
        lambda: layers.MaxPooling1D(name="culprit"),
        lambda: layers.ReLU(name="culprit"),
        lambda: layers.Dense(2, name="culprit"),
    ],
)
def test_the_layer_that_prevents_it_is_named(culprit):
    classifier = keras.Sequential([keras.Input((12, 4)), culprit(), layers.Flatten(), layers.Dense(2)])
    with pytest.raises(zoo.InputError, match="culprit"):
        zoo.PBN.from_classifier(classifier)


def test_arithmetic_between_layers_is_not_silently_dropped():
    inputs = keras.Input((8,))
    classifier = keras.Model(inputs, layers.Dense(2)(2 * layers.Dense(4)(inputs)))
    with pytest.raises(zoo.InputError, match="multiply"):
        zoo.PBN.from_classifier(classifier)
