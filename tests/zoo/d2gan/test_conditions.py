import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import export
import zoo
from zoo.core.examples import Examples
from zoo.d2gan.conditions import Conditions
from zoo.keyed import Keys


def conditional(inputs, outputs):
    x, label = keras.Input((inputs,)), keras.Input((), dtype="int64")
    hidden = layers.Add()([layers.Dense(16)(x), layers.Embedding(2, 16, "random_normal")(label)])
    return keras.Model([x, label], layers.Dense(outputs)(layers.LeakyReLU()(hidden)))


@pytest.fixture(scope="module")
def gan():
    """A tenth of the numbers are around 2, and the rest around −2."""
    keras.utils.set_random_seed(0)
    labels = np.where(np.arange(12_800) % 10 == 0, "rare", "usual")
    x = np.random.default_rng(0).normal(np.where(labels == "rare", 2, -2), 0.3)[:, None]
    networks = conditional(2, 1), conditional(1, 1), conditional(1, 1)
    rates = {"learning_rate": 1e-2, "discriminator_rate": 2e-2, "cosine_decay": True, "steps": 800}
    model = zoo.D2GAN(*networks, classes=["usual", "rare"], **rates)
    model.compile(steps_per_execution=100)
    model.fit(x, labels, batch_size=64, epochs=4, verbose=0)
    return model


def test_conditions_are_drawn_at_their_rates_within_the_class():
    conditions = Conditions(4)
    conditions.adapt(np.array([0, 700, 200, 100]), np.array([1, 0, 1, 1]))
    normal = Keys.for_rows(0, 20_000).normal()
    for label, rates in ((-1, [0, 0.7, 0.2, 0.1]), (1, [0, 0, 2 / 3, 1 / 3])):
        drawn = conditions.draw(normal, tf.fill([20_000], label))
        np.testing.assert_allclose(np.bincount(drawn) / 20_000, rates, atol=0.01)
    assert conditions.draw(tf.constant([-50.0, 50.0]), tf.constant([0, 0])).numpy().tolist() == [1, 1]


def test_a_users_conditional_networks_draw_the_class_that_is_asked_for(gan):
    assert gan.sample(500, label="rare").mean() == pytest.approx(2, abs=0.5)
    assert gan.sample(500, label="usual").mean() == pytest.approx(-2, abs=0.5)
    assert np.mean(gan.sample(4000) > 0) == pytest.approx(0.1, abs=0.02)


def test_the_export_takes_a_class_and_keeps_the_signatures_without_one(gan, tmp_path):
    served = tf.saved_model.load(str(export.export_saved_model(gan, tmp_path))).signatures
    seeds = tf.range(3, dtype=tf.int64)
    found = served["from_label"](seed=seeds, label=tf.constant(["rare", "", "other"]))
    expected = [gan.sample(1, label="rare")[0], gan.sample(2)[1], [0]]
    np.testing.assert_allclose(found["sample"], expected, atol=1e-5)
    assert found["converged"].numpy().tolist() == [True, True, False]

    z = Keys.for_rows(0, 300).normal([gan.noise_size])
    for drawn in (served["serving_default"](z=z), served["from_seed"](seed=tf.range(300, dtype=tf.int64))):
        assert np.mean((drawn["label"] == "rare") == (drawn["sample"][:, 0] > 0)) > 0.98


@pytest.mark.parametrize("preset", ["mnist", "images"])
def test_image_presets_take_classes_and_their_rates(preset, tmp_path):
    model = zoo.D2GAN.from_preset(preset, classes=["cat", "dog", "none"], width=2)
    model.adapt(Examples.of(np.zeros((4, *model.example_shape), np.uint8), [0, 0, 0, 1]))
    assert np.mean(model.condition_of(tf.range(2000, dtype=tf.int64))) == pytest.approx(0.25, abs=0.03)
    assert "zoo" not in keras.saving.load_model(export.export_keras(model, tmp_path)).to_json()
    with pytest.raises(zoo.InputError, match="no example of the class 'none'"):
        model.sample(1, label="none")


def test_mistakes_with_classes_are_named(gan):
    plain = [keras.Sequential([keras.Input((1,)), layers.Dense(1)]) for _ in range(2)]
    for message, mistake in {
        "Did you mean rare": lambda: gan.sample(1, label="rar"),
        "has none": lambda: zoo.GAN(*plain).sample(1, label="rare"),
        "takes two": lambda: zoo.GAN(*plain, classes="ab"),
        "class as `y`": lambda: gan.fit(np.zeros((4, 1))),
        "usual, rare": lambda: gan.fit(np.zeros((2, 1)), ["usual", "odd"]),
    }.items():
        with pytest.raises(zoo.InputError, match=message):
            mistake()
