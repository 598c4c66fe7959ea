"""The classifier that holds a generator of photos to its classes."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from zoo.core.examples import Examples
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


@pytest.mark.parametrize("objective", ["d2gan", "gan", pytest.param("unrolled", marks=pytest.mark.slow)])
def test_a_generator_learns_the_brightness_of_each_class(objective):
    """Only the classifier sees the class, and only what goes around batch norm sees the brightness."""
    keras.utils.set_random_seed(0)
    labels = np.arange(320) % 2
    # With momentum, or classes of one level each, players so small circle and end where rounding takes them.
    levels = 70 + 110 * labels + np.random.default_rng(0).integers(-30, 31, len(labels))
    options = {"image_size": 8, "width": 4, "steps": 400, "augment": False, "learning_rate": 0.003}
    gan = OBJECTIVES[objective].from_preset("cifar10", classes=["dark", "light"], beta_1=0.0, **options)
    gan.fit(tinted(levels), labels, batch_size=16, epochs=20, verbose=0)
    assert gan.sample(50, label="light").mean() - gan.sample(50, label="dark").mean() > 110 / 2


def test_rare_classes_count_as_much_as_the_commonest_up_to_a_limit():
    gan = OBJECTIVES["d2gan"].from_preset("images", classes=list("abcd"), image_size=8, width=2)
    labels = np.repeat([0, 1, 2], [1, 100, 25])
    gan.adapt(Examples.of(tinted(100 + labels), labels))
    real, fake = tf.constant([-1.0, -5.0]), tf.constant([-7.0, -2.0])
    condition, weights = tf.range(4), np.array([16, 1, 4, 16])
    np.testing.assert_allclose(gan.classifier_loss(real, fake, condition), 3 * weights, rtol=1e-6)
    np.testing.assert_allclose(gan.condition_loss(fake, condition), 5 * weights, rtol=1e-6)
