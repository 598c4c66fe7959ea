"""The dual discriminator GAN (Nguyen, Le, Vu and Phung, 2017)."""

import math
from typing import Any

import keras
import tensorflow as tf

from zoo.core import replicas
from zoo.d2gan.adversarial import Adversarial
from zoo.d2gan.players import Logits

# Below this, log softplus(x) equals x in float32, and softplus itself goes on to underflow.
_LINEAR_BELOW = -17.0


@keras.saving.register_keras_serializable("zoo")
class D2GAN(Adversarial):
    """D1 rewards data and D2 rewards generated examples. They ascend, and the generator descends,

        J = E_data[α log D1 − D2] + E_G[β log D2 − D1],    D = softplus(logit)        (equation 1)

    At the discriminators' optimum, D1 = α p_data/p_G and D2 = β p_G/p_data (Proposition 1), and
    J = α(log α − 1) + β(log β − 1) + α KL(data‖G) + β KL(G‖data) (Theorem 2).

    Args:
        generator: Maps standard normal noise to examples.
        discriminator_1: Maps examples to one logit each.
        discriminator_2: Another such network. Without it, the first gives both logits.
        **kwargs: Fields of `GANSettings`, such as `alpha`, which weighs covering every mode, and
            `beta`, which weighs staying on the data; and the arguments of `Players`, such as `classes`.

    Example:
        >>> gan = zoo.D2GAN.from_preset("mnist")
        >>> gan.fit(images, batch_size=64, epochs=10)
        >>> gan.sample(100, seed=0)
    """

    discriminator_count = 2
    logged = ("discriminator_loss", "kl", "reverse_kl", "generator_loss")

    def __init__(
        self,
        generator: keras.Model | None = None,
        discriminator_1: keras.Model | None = None,
        discriminator_2: keras.Model | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, discriminator_1, discriminator_2, **kwargs)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """The discriminators ascend J on the batch `data`. Then the generator descends it."""
        real, condition, keys = self.start_step(data)
        drawn = self.draw(condition, keys.fold("first noise"))
        logs = self.update_discriminators(real, drawn.fake, condition, self.discriminator_optimizer, keys)

        def generator_loss(fake: tf.Tensor) -> tf.Tensor:
            logits = self.discriminate(fake, condition, keys.fold("generator"))
            loss_of = self.paper_loss if self.settings.generator_loss == "paper" else self.normalized_loss
            return loss_of(logits) + self.condition_loss(logits, condition)

        loss = self.update_generator(generator_loss, self.redraw(drawn, condition, keys))
        return self.end_step(real, **logs, generator_loss=loss)

    def discriminator_loss(self, real: Logits, fake: Logits) -> dict[str, tf.Tensor]:
        """−J from `real` and `fake` logits, and the lower bounds on both KLs that its halves give."""
        alpha, beta = self.settings.alpha, self.settings.beta
        with_d1 = alpha * log_softplus(real[0]) - tf.nn.softplus(fake[0])
        with_d2 = beta * log_softplus(fake[1]) - tf.nn.softplus(real[1])
        return {
            "discriminator_loss": -(with_d1 + with_d2),
            "kl": with_d1 / alpha + 1 - math.log(alpha),
            "reverse_kl": with_d2 / beta + 1 - math.log(beta),
        }

    def paper_loss(self, fake: Logits) -> tf.Tensor:
        """β log D2 − D1 on the `fake` logits: the part of J that depends on G. It flattens once they win."""
        return self.settings.beta * log_softplus(fake[1]) - tf.nn.softplus(fake[0])

    def normalized_loss(self, fake: Logits) -> tf.Tensor:
        """Has the gradient of α KL(data‖G) + β KL(G‖data) at the optimum, and does not flatten.

        With r = p_data/p_G from the `fake` logits, those gradients are −E_G[r ∇log r] and −E_G[∇log r].
        The weight r is normalised to its true mean of 1 over the global batch. Where log r has a deviation
        above 1, it is tempered too, or a few rows would take all the weight and the rest would not learn.
        """
        log_ratio = self.log_ratio(fake)
        own = tf.stop_gradient(log_ratio)
        everyone = replicas.gather(own)
        peak, temperature = tf.reduce_max(everyone), tf.maximum(tf.math.reduce_std(everyone), 1)
        weight = tf.exp((own - peak) / temperature) / tf.reduce_mean(tf.exp((everyone - peak) / temperature))
        return -(self.settings.alpha * weight + self.settings.beta) * log_ratio

    def log_ratio(self, logits: Logits) -> tf.Tensor:
        """log p_data/p_G, from the geometric mean of the estimates that the two `logits` give."""
        offset = math.log(self.settings.beta / self.settings.alpha)
        return (log_softplus(logits[0]) - log_softplus(logits[1]) + offset) / 2


def log_softplus(x: tf.Tensor) -> tf.Tensor:
    """log D from its logit `x`, without underflow."""
    safe = tf.maximum(x, _LINEAR_BELOW)
    return tf.where(x < _LINEAR_BELOW, x, tf.math.log(tf.nn.softplus(safe)))
