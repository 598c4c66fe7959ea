import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import zoo
from zoo.d2gan.model import log_softplus

ALPHA, BETA = 0.6, 0.3
DATA, GENERATED = stats.norm(0.5, 0.9), stats.norm(0, 1)


def d2gan(alpha, beta):
    networks = [keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]) for _ in range(3)]
    return zoo.D2GAN(*networks, alpha=alpha, beta=beta)


def kl(p, q):
    return np.log(q.std() / p.std()) + (p.var() + (p.mean() - q.mean()) ** 2) / (2 * q.var()) - 0.5


def optimal_logits(x):
    ratio = tf.exp(-(((x - 0.5) / 0.9) ** 2) / 2 + x**2 / 2) / 0.9
    return [d + tf.math.log(-tf.math.expm1(-d)) for d in (ALPHA * ratio, BETA / ratio)]


@given(st.floats(-1e4, 1e4, width=32) | st.floats(-40, 40, width=32))
def test_log_softplus_holds_in_both_tails(x):
    variable = tf.Variable(x)
    with tf.GradientTape() as tape:
        value = log_softplus(variable)
    assert float(value) == pytest.approx(np.log(np.logaddexp(0, x)) if x > -700 else x, rel=1e-5, abs=1e-6)
    assert 0 < float(tape.gradient(value, variable)) <= 1.0001


def test_trained_discriminators_approach_proposition_1_and_j_approaches_theorem_2():
    def discriminator():
        return keras.Sequential(
            [keras.Input((1,)), keras.layers.Dense(32, "softplus"), keras.layers.Dense(1)]
        )

    identity = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
    settings = {"steps": 3000, "discriminator_rate": 0.02, "cosine_decay": True, "xla": True}
    gan = zoo.D2GAN(identity, discriminator(), discriminator(), alpha=ALPHA, beta=BETA, **settings)
    gan.compile(keras.optimizers.SGD(0.0))
    data = DATA.rvs((300_000, 1), random_state=0).astype("float32")
    gan.fit(data, batch_size=1000, epochs=10, verbose=0)

    x = np.linspace(-1, 1.5, 11, dtype="float32")
    ratio = DATA.pdf(x) / GENERATED.pdf(x)
    logits = gan.discriminate(x[:, None])
    np.testing.assert_allclose(tf.nn.softplus(logits), [ALPHA * ratio, BETA / ratio], rtol=0.07)
    np.testing.assert_allclose(gan.log_ratio(logits), np.log(ratio), atol=0.05)

    logs = gan.evaluate(data, batch_size=50_000, verbose=0, return_dict=True)
    forward, reverse = kl(DATA, GENERATED), kl(GENERATED, DATA)
    j = ALPHA * (np.log(ALPHA) - 1 + forward) + BETA * (np.log(BETA) - 1 + reverse)
    assert -float(logs["discriminator_loss"]) == pytest.approx(j, abs=0.005)
    np.testing.assert_allclose([logs["kl"], logs["reverse_kl"]], [forward, reverse], atol=0.01)


def test_where_the_discriminators_have_won_no_row_takes_over_the_normalized_loss():
    first = tf.Variable(np.random.default_rng(0).normal(-60, 15, 64))
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(d2gan(1.0, 1.0).normalized_loss([first, -tf.stop_gradient(first)]))
    pull = -tape.gradient(loss, first).numpy()
    assert pull.sum() == pytest.approx(64)
    assert pull.min() >= 0.5
    assert pull.max() < 0.1 * pull.sum()


@pytest.mark.parametrize("loss", [zoo.D2GAN.paper_loss, zoo.D2GAN.normalized_loss])
def test_at_the_optimum_each_generator_loss_descends_both_divergences(loss):
    z = tf.constant(stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000))
    mean, scale = tf.Variable(0.0, dtype=tf.float64), tf.Variable(1.0, dtype=tf.float64)
    with tf.GradientTape() as tape:
        value = tf.reduce_mean(loss(d2gan(ALPHA, BETA), optimal_logits(mean + scale * z)))

    def divergences(mean, scale):
        return ALPHA * kl(DATA, stats.norm(mean, scale)) + BETA * kl(stats.norm(mean, scale), DATA)

    h = 1e-5
    expected = [divergences(h, 1) - divergences(-h, 1), divergences(0, 1 + h) - divergences(0, 1 - h)]
    np.testing.assert_allclose(tape.gradient(value, [mean, scale]), np.divide(expected, 2 * h), atol=2e-3)
