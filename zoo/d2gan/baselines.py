"""The GANs that the paper compares itself with, on the same networks and the same step."""

import keras
import tensorflow as tf

from zoo import replicas
from zoo.d2gan.adversarial import Adversarial
from zoo.d2gan.objective import Logits
from zoo.keyed import Keys

UNROLLED_STEPS = 5


@keras.saving.register_keras_serializable("zoo")
class GAN(Adversarial):
    """Goodfellow et al., 2014, with the usual non-saturating generator loss."""

    def discriminator_loss(self, real: Logits, fake: Logits) -> dict[str, tf.Tensor]:
        return {"discriminator_loss": tf.nn.softplus(-real[0]) + tf.nn.softplus(fake[0])}

    def generator_loss(self, fake: tf.Tensor, real: tf.Tensor, keys: Keys) -> tf.Tensor:
        return tf.nn.softplus(-self.judge(fake, keys)[0])

    def log_ratio(self, logits: Logits) -> tf.Tensor:
        return logits[0]


@keras.saving.register_keras_serializable("zoo")
class UnrolledGAN(GAN):
    """Metz et al., 2017: the generator faces the discriminator as it will be some Adam steps on.

    Its gradient flows through those steps, so it sees how the discriminator will answer a move.
    """

    def generator_loss(self, fake: tf.Tensor, real: tf.Tensor, keys: Keys) -> tf.Tensor:
        (network,) = self.discriminators
        real, fake = self.disguised(real, keys.fold("real")), self.disguised(fake, keys)

        def loss_with(weights: list[tf.Tensor]) -> tf.Tensor:
            with keras.StatelessScope(list(zip(network.trainable_weights, weights, strict=True))):
                logits = [[tf.cast(network(x, training=True), tf.float32)] for x in (real, fake)]
            return tf.reshape(self.discriminator_loss(*logits)["discriminator_loss"], [-1])

        weights = [tf.identity(weight) for weight in network.trainable_weights]
        adam = self.discriminator_optimizer
        means, squares = adam._momentums, adam._velocities
        for ahead in range(1, UNROLLED_STEPS + 1):
            with tf.GradientTape() as tape:
                tape.watch(weights)
                loss = replicas.share(loss_with(weights))
            gradients = [replicas.total(gradient) for gradient in tape.gradient(loss, weights)]
            means = [m + (1 - adam.beta_1) * (g - m) for m, g in zip(means, gradients, strict=True)]
            squares = [s + (1 - adam.beta_2) * (g * g - s) for s, g in zip(squares, gradients, strict=True)]
            step = tf.cast(adam.iterations + ahead, tf.float32)
            rate = adam.learning_rate * tf.sqrt(1 - adam.beta_2**step) / (1 - adam.beta_1**step)
            weights = [
                w - rate * m * tf.math.rsqrt(s + adam.epsilon**2)
                for w, m, s in zip(weights, means, squares, strict=True)
            ]
        return -loss_with(weights)
