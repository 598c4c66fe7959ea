"""The GANs that the paper compares itself with, on the same networks."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from zoo.core import replicas
from zoo.d2gan.adversarial import Adversarial
from zoo.d2gan.convolution import twice_differentiable
from zoo.d2gan.players import Condition, Logits
from zoo.keyed import Keys

UNROLLED_STEPS = 5


@keras.saving.register_keras_serializable("zoo")
class GAN(Adversarial):
    """Goodfellow et al., 2014, with the usual non-saturating generator loss.

    Args:
        generator: Maps standard normal noise to examples.
        *discriminators: One network, which maps examples to one logit each.
        **kwargs: As for `Adversarial`.
    """

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """Updates the discriminator on the batch `data`, and then the generator."""
        real, condition, keys = self.start_step(data)
        drawn = self.draw(condition, keys.fold("first noise"))
        logs = self.update_discriminators(real, drawn.fake, condition, self.discriminator_optimizer, keys)
        loss_of = partial(self.generator_loss, real=real, condition=condition, keys=keys.fold("generator"))
        loss = self.update_generator(loss_of, self.redraw(drawn, condition, keys))
        return self.end_step(real, **logs, generator_loss=loss)

    def discriminator_loss(self, real: Logits, fake: Logits) -> dict[str, tf.Tensor]:
        return {"discriminator_loss": tf.nn.softplus(-real[0]) + tf.nn.softplus(fake[0])}

    def generator_loss(self, fake: tf.Tensor, real: tf.Tensor, condition: Condition, keys: Keys) -> tf.Tensor:
        """−log D of the `fake` examples under `condition`, which `keys` augment. `real` is not needed."""
        logits = self.discriminate(fake, condition, keys)
        return tf.nn.softplus(-logits[0]) + self.condition_loss(logits, condition)

    def log_ratio(self, logits: Logits) -> tf.Tensor:
        return logits[0]


@keras.saving.register_keras_serializable("zoo")
class UnrolledGAN(GAN):
    """Metz et al., 2017: the generator faces the discriminator as it will be some steps on.

    Its gradient flows through those steps, so it sees how the discriminator will answer a move. They are
    the steps of its own Adam or RMSprop, and plain gradient descent for any other optimizer. The
    arguments are those of `GAN`.
    """

    def generator_loss(self, fake: tf.Tensor, real: tf.Tensor, condition: Condition, keys: Keys) -> tf.Tensor:
        (network,), optimizer = self.discriminators, self.discriminator_optimizer
        real, fake = self.augmented(real, keys.fold("real")), self.augmented(fake, keys)

        def loss_with(weights: list[tf.Tensor]) -> tuple[tf.Tensor, list[Logits]]:
            state = list(zip(network.trainable_weights, weights, strict=True))
            with keras.StatelessScope(state), twice_differentiable():
                logits = [self.logits(x, condition, training=True) for x in (real, fake)]
            return self.discriminator_loss(*logits)["discriminator_loss"], logits

        weights = [tf.identity(weight) for weight in network.trainable_weights]
        means, squares = (_slots(optimizer, name) for name in ("momentum", "velocity"))
        for ahead in range(1, UNROLLED_STEPS + 1):
            with tf.GradientTape() as tape:
                tape.watch(weights)
                loss, logits = loss_with(weights)
                loss = replicas.per_replica_mean(loss + self.classifier_loss(logits[0], logits[1], condition))
            moves = gradients = [replicas.total(gradient) for gradient in tape.gradient(loss, weights)]
            rate = optimizer.learning_rate
            if is_adam := isinstance(optimizer, keras.optimizers.Adam):
                moves = means = _decayed(means, gradients, optimizer.beta_1)
                step = tf.cast(optimizer.iterations + ahead, tf.float32)
                rate = rate * tf.sqrt(1 - optimizer.beta_2**step) / (1 - optimizer.beta_1**step)
            if is_adam or isinstance(optimizer, keras.optimizers.RMSprop):
                decay, floor = (
                    (optimizer.beta_2, optimizer.epsilon**2)
                    if is_adam
                    else (optimizer.rho, optimizer.epsilon)
                )
                squares = _decayed(squares, [g * g for g in gradients], decay)
                moves = [move * tf.math.rsqrt(s + floor) for move, s in zip(moves, squares, strict=True)]
            weights = [w - rate * move for w, move in zip(weights, moves, strict=True)]
        # Only the discriminator is unrolled. A classifier teaches classes more surely as it is now.
        held = self.condition_loss(self.logits(fake, condition, True), condition) if self.classifies else 0.0
        return held - loss_with(weights)[0]


def _slots(optimizer: keras.Optimizer, name: str) -> list[tf.Tensor]:
    return [variable for variable in optimizer.variables if variable.name.endswith(name)]


def _decayed(old: list[tf.Tensor], new: list[tf.Tensor], decay: float) -> list[tf.Tensor]:
    return [mean + (1 - decay) * (value - mean) for mean, value in zip(old, new, strict=True)]
