import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import zoo
from zoo import metrics
from zoo.d2gan.networks import FullyConnected
from zoo.data.spec import DataSpec
from zoo.keyed import Keys
from zoo.kinds import Pixels
from zoo.kinds.vectors.mixtures import MIXTURES


def linear(inputs, outputs, activation=None):
    return keras.Sequential([keras.Input((inputs,)), layers.Dense(outputs, activation, use_bias=False)])


def test_the_paper_step_is_equation_1_with_alternating_updates():
    gan = zoo.D2GAN(linear(2, 2), linear(2, 1), linear(2, 1), alpha=0.5, beta=0.25, generator_loss="paper")
    gan.compile(keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.1))
    x = tf.random.stateless_normal([16, 2], [0, 0])
    g, d1, d2 = (tf.Variable(network.weights[0]) for network in (gan.generator, *gan.discriminators))
    first, second = (gan.noise(gan.step_keys(x).fold(name)) for name in ("first noise", "second noise"))

    def j(z):
        def d(w, x):
            return tf.nn.softplus(x @ w)

        on_data = 0.5 * tf.math.log(d(d1, x)) - d(d2, x)
        return tf.reduce_mean(on_data + 0.25 * tf.math.log(d(d2, z @ g)) - d(d1, z @ g))

    for players, z, rate in (([d1, d2], first, 0.1), ([g], second, -0.1)):
        with tf.GradientTape() as tape:
            value = j(z)
        for player, gradient in zip(players, tape.gradient(value, players), strict=True):
            player.assign_add(rate * gradient)
    gan.train_step(x)
    for network, expected in zip((gan.generator, *gan.discriminators), (g, d1, d2), strict=True):
        np.testing.assert_allclose(network.weights[0], expected, atol=1e-6)


@pytest.mark.slow
def test_plain_fit_covers_the_ring():
    ring = MIXTURES["ring"]
    gan = zoo.D2GAN.from_preset("ring", steps=200, refit_steps=100, candidates=8)
    gan.compile(steps_per_execution=100)
    gan.fit(ring.draw(25_600, 0), verbose=0)
    resampled, raw = (
        metrics.mode_statistics(gan.sample(4000, raw=raw), ring.centres, ring.sigma) for raw in (False, True)
    )
    assert resampled["modes"] == 8
    assert resampled["within_3_sigma"] > 0.98
    assert raw["within_3_sigma"] > 0.97


@pytest.mark.slow_cases("UnrolledGAN")
@pytest.mark.parametrize("kind", [zoo.GAN, zoo.UnrolledGAN])
def test_the_baselines_learn_a_gaussians_mean(kind):
    keras.utils.set_random_seed(0)
    networks = FullyConnected(4, None, (16,), (32,))
    gan = kind.from_preset(
        "ring", architecture=networks, steps=2400, candidates=1, learning_rate=1e-3, xla=False
    )
    rows = np.random.default_rng(0).normal([3, -2], 0.5, (38_400, 2))
    gan.fit(rows, batch_size=64, epochs=4, verbose=0)
    np.testing.assert_allclose(gan.sample(2000).mean(axis=0), [3, -2], atol=0.15)


@pytest.mark.parametrize("optimizer", ["Adam", "RMSprop", "SGD"])
def test_unrolling_differentiates_through_the_discriminators_updates(optimizer):
    gan = zoo.UnrolledGAN(linear(2, 2), linear(2, 1))
    gan.compile(None, getattr(keras.optimizers, optimizer)(0.05))
    real, fake = tf.unstack(tf.random.stateless_normal([2, 8, 2], [0, 0]))
    for _ in range(3):
        gan.train_step(real)

    def loss(fake):
        return tf.reduce_mean(gan.generator_loss(fake, real, None, Keys.for_rows(0, 8)))

    with tf.GradientTape() as tape:
        tape.watch(fake)
        unrolled = loss(fake)
    nudge = 0.01 * tf.random.stateless_normal([8, 2], [1, 1])
    slope = (loss(fake + nudge) - loss(fake - nudge)) / 2
    assert float(tf.reduce_sum(tape.gradient(unrolled, fake) * nudge)) == pytest.approx(
        float(slope), rel=0.02
    )
    for _ in range(5):
        gan.update_discriminators(real, fake, None, gan.discriminator_optimizer)
    really = gan.discriminator_loss(gan.discriminate(real), gan.discriminate(fake))["discriminator_loss"]
    assert float(unrolled) == pytest.approx(-np.mean(really), abs=1e-4)


def test_a_users_own_networks_train_on_uint8_images_from_a_dataset():
    class Generator(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(16, "tanh")

        def call(self, z):
            return keras.ops.reshape(self.dense(z), (-1, 4, 4, 1))

    def discriminator():
        return keras.Sequential([layers.Flatten(), layers.Dense(16, "relu"), layers.Dense(1)])

    images = np.random.default_rng(0).normal(200, 10, (640, 4, 4)).astype(np.uint8)
    gan = zoo.D2GAN(Generator(), discriminator(), discriminator(), noise_size=3, learning_rate=5e-3)
    gan.fit(tf.data.Dataset.from_tensor_slices((images, np.zeros(640))).batch(32), epochs=30, verbose=0)
    sample = gan.sample(200)
    assert (sample.dtype, sample.shape) == (np.uint8, (200, 4, 4, 1))
    assert sample.mean() == pytest.approx(200, abs=25)


def test_the_average_trails_the_generator_unless_it_is_turned_off():
    for averaging in (0.0, 1.0):
        gan = zoo.D2GAN(linear(2, 2), linear(2, 1), linear(2, 1), averaging=averaging, learning_rate=0.1)
        gan.compile()
        history = []
        for _ in range(4):
            gan.train_step(tf.ones([8, 2]))
            history.append(gan.generator.weights[0].numpy())
        np.testing.assert_allclose(
            gan(tf.eye(2)), np.mean(history, 0) if averaging else history[-1], atol=1e-6
        )


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("`alpha`", lambda: zoo.D2GAN.from_preset("ring", alpha=-1)),
        ("Did you mean mnist", lambda: zoo.D2GAN.from_preset("mnsit")),
        ("one logit", lambda: zoo.D2GAN(linear(2, 2), linear(2, 1, "sigmoid"), linear(2, 1))),
        ("from 8 to 256", lambda: zoo.D2GAN.from_preset("images", image_size="512x64")),
        ("as in 96x64", lambda: zoo.D2GAN.from_preset("images", image_size="96,64")),
        ("separate", lambda: zoo.D2GAN(linear(2, 2), *[linear(2, 1)] * 2)),
        ("shape", lambda: zoo.D2GAN.from_preset("ring", "paper").fit(np.zeros((64, 3)))),
    ],
)
def test_mistakes_are_named(message, build):
    with pytest.raises(zoo.InputError, match=message):
        build()


def test_stacked_digits_fill_all_triples_evenly(tmp_path):
    np.save(tmp_path / "digits.npy", np.uint8(np.arange(10_000) % 10 * 20).reshape(-1, 1, 1))
    stacked = DataSpec(str(tmp_path / "digits.npy"), stacked=True).load_all(Pixels(1, 1, 3), only_test=False)
    figures = metrics.stacked_modes(stacked.array().reshape(-1, 3) // 20)
    assert figures["modes"] == 1000
    assert figures["reverse_kl"] < 0.02
