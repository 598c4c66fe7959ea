"""The classifier that holds a generator of photos to its classes."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from zoo.d2gan import OBJECTIVES
from zoo.d2gan.condition_classifier import ConditionClassifier


def tinted(levels):
    noise = np.random.default_rng(0).integers(-8, 9, (len(levels), 8, 8, 3))
    return (np.reshape(levels, (-1, 1, 1, 1)) + noise).astype(np.uint8)


def test_the_trained_classifier_gives_the_log_ratio_of_an_example_with_its_condition():
    real, fake = np.array([[0.4, 0.1], [0.2, 0.3]]), np.array([[0.1, 0.2], [0.5, 0.2]])
    inputs = [4 * tf.one_hot([0, 0, 1, 1], 2), tf.constant([0, 1, 0, 1], tf.int64)]
    classifier, optimizer = ConditionClassifier(2), keras.optimizers.SGD(1.0)
    classifier(inputs)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = -tf.reduce_sum(classifier(inputs) * np.stack([real.ravel(), fake.ravel()], axis=1))
        optimizer.apply(tape.gradient(loss, classifier.weights), classifier.weights)

    for _ in range(200):
        step()
    as_real, as_fake = classifier(inputs).numpy().T
    np.testing.assert_allclose(as_real - as_fake, np.log(real / fake).ravel(), atol=1e-3)


@pytest.mark.parametrize(
    ("objective", "preset"),
    [("d2gan", "images"), ("gan", "images"), pytest.param("unrolled", "cifar10", marks=pytest.mark.slow)],
)
def test_a_generator_learns_the_brightness_of_each_class(objective, preset):
    """Only the classifier sees the class, and only what goes around batch norm sees the brightness."""
    keras.utils.set_random_seed(0)
    labels = np.arange(320) % 2
    options = {"image_size": 8, "width": 4, "steps": 300, "augment": False, "learning_rate": 0.005}
    gan = OBJECTIVES[objective].from_preset(preset, classes=["dark", "light"], **options)
    gan.fit(tinted(40 + 170 * labels), labels, batch_size=16, epochs=15, verbose=0)
    assert gan.sample(50, label="light").mean() - gan.sample(50, label="dark").mean() > 170 / 2
