"""The dual discriminator GAN (Nguyen, Le, Vu and Phung, 2017)."""

from typing import Any

import keras
import tensorflow as tf

from zoo.d2gan.adversarial import Adversarial
from zoo.d2gan.objective import Logits, Objective
from zoo.keyed import Keys


@keras.saving.register_keras_serializable("zoo")
class D2GAN(Adversarial):
    """D1 rewards data and D2 rewards generated examples, so the generator descends both KLs.

    The discriminators return logits. Other keywords are fields of `GANSettings`, such as `alpha`,
    which weighs covering every mode, and `beta`, which weighs staying on the data.
    """

    discriminator_count = 2

    def __init__(
        self,
        generator: keras.Model,
        discriminator_1: keras.Model,
        discriminator_2: keras.Model,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, discriminator_1, discriminator_2, **kwargs)
        self.objective = Objective(self.settings.alpha, self.settings.beta)

    def discriminator_loss(self, real: Logits, fake: Logits) -> dict[str, tf.Tensor]:
        first, second = self.objective.halves(real, fake)
        kl, reverse_kl = self.objective.divergences(first, second)
        return {"discriminator_loss": -(first + second), "kl": kl, "reverse_kl": reverse_kl}

    def generator_loss(self, fake: tf.Tensor, real: tf.Tensor, keys: Keys) -> tf.Tensor:
        logits = self.judge(fake, keys)
        if self.settings.generator_loss == "paper":
            return self.objective.paper_loss(logits)
        return self.objective.normalized_loss(logits)

    def log_ratio(self, logits: Logits) -> tf.Tensor:
        return self.objective.log_ratio(logits)
