"""What the training of D2GAN and of its baselines shares."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import keras
import tensorflow as tf

from zoo.core import replicas
from zoo.core.adam import Adam
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.schedule import CosinePhases
from zoo.d2gan.building import Building
from zoo.d2gan.players import Condition, Logits, given
from zoo.keyed import Keys

# Instance noise has faded after this share of the steps.
_NOISY_SHARE = 0.9
_REFIT_BATCH = 512
# The augmentation can go from none to all in so many steps.
_STEPS_TO_FULL_STRENGTH = 1000


class Drawn(NamedTuple):
    """A training batch of the generator, and the tape that saw it made."""

    fake: tf.Tensor
    tape: tf.GradientTape


class Adversarial(Building):
    """A GAN, but for its objective. The arguments are those of `zoo.d2gan.players.Players`."""

    logged: ClassVar[tuple[str, ...]] = ("discriminator_loss", "generator_loss")
    finalize_trains = True
    _compile_later: Callable[[], None] | None = None

    def discriminator_loss(self, real: Logits, fake: Logits) -> dict[str, tf.Tensor]:
        """Per row, from the `real` and `fake` logits: "discriminator_loss", and anything else to log."""
        raise NotImplementedError

    def classifier_loss(self, real: Logits, fake: Logits, condition: Condition) -> tf.Tensor | float:
        """Per row, the cross-entropy of any `ConditionClassifier` in `real` and `fake` of one `condition`."""
        return -(real[-2] + fake[-1]) * self._rarity(condition) if self.classifies else 0.0

    def condition_loss(self, fake: Logits, condition: Condition) -> tf.Tensor | float:
        """Per row, what holds the generator to its `condition`, by any `ConditionClassifier` in `fake`."""
        return (fake[-1] - fake[-2]) * self._rarity(condition) if self.classifies else 0.0

    def _rarity(self, condition: Condition) -> tf.Tensor:
        assert self.conditions
        return self.conditions.rarity(condition)

    def start_step(self, data: Any) -> tuple[tf.Tensor, Condition, Keys]:
        """The examples of the batch `data` as the networks see them, their conditions, and their keys."""
        keys = self.step_keys(keras.utils.unpack_x_y_sample_weight(data)[0])
        real, condition = self.real_batch(data, keys)
        if self.settings.mirror:
            real = tf.where(keys.fold("mirror").uniform([1, 1, 1]) < 0.5, tf.reverse(real, [2]), real)
        return real, condition, keys

    def draw(self, condition: Condition, keys: Keys) -> Drawn:
        """The generator's batch under `condition`, on the noise of `keys`."""
        z = keys.normal([self.generator_noise])
        with _watching(self.generator.trainable_weights) as tape:
            return Drawn(self.generator(given(z, condition), training=True), tape)

    def redraw(self, drawn: Drawn, condition: Condition, keys: Keys) -> Drawn:
        """The batch that the generator learns from: a new one by `condition` and `keys`, or else `drawn`."""
        return self.draw(condition, keys.fold("second noise")) if self.settings.fresh_noise else drawn

    def update_discriminators(
        self,
        real: tf.Tensor,
        fake: tf.Tensor,
        condition: Condition,
        optimizer: keras.Optimizer,
        keys: Keys | None = None,
    ) -> dict[str, tf.Tensor]:
        """One step of `optimizer` down `discriminator_loss` on `real` and `fake` of one `condition`.

        With `keys`, the discriminators run as in training.
        """
        weights = self.discriminator_weights()
        with _watching(weights) as tape:
            # Real and fake batches go through apart, so batch norm sees one kind at a time.
            batches = {"real": real, "fake": fake}
            logits = [
                self.discriminate(x, condition, keys and keys.fold(name)) for name, x in batches.items()
            ]
            terms = self.discriminator_loss(*logits)
            logs = {name: replicas.per_replica_mean(term) for name, term in terms.items()}
            loss = replicas.per_replica_mean(
                terms["discriminator_loss"] + self.classifier_loss(logits[0], logits[1], condition)
            )
        optimizer.apply(tape.gradient(loss, weights), weights)
        if keys and self.augment_strength is not None:
            self._adjust_augmentation(*logits)
        return logs

    def _adjust_augmentation(self, real: Logits, fake: Logits) -> None:
        """It grows while the discriminators pull away, and shrinks otherwise (after Karras et al., 2020)."""
        both_kls = replicas.total(replicas.per_replica_mean(self.log_ratio(real) - self.log_ratio(fake)))
        change = tf.sign(both_kls - self.settings.tolerated_kl) / _STEPS_TO_FULL_STRENGTH
        strength: keras.Variable = self.augment_strength
        strength.assign(tf.clip_by_value(strength + change, 0, 1))

    def update_generator(self, loss_of: Callable[[tf.Tensor], tf.Tensor], drawn: Drawn) -> tf.Tensor:
        """One step down the mean of `loss_of` on the examples that were `drawn`."""
        weights = self.generator.trainable_weights
        with drawn.tape as tape:
            loss = replicas.per_replica_mean(loss_of(drawn.fake))
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        self.update_average()
        return loss

    def discriminate(self, x: tf.Tensor, condition: Condition = None, keys: Keys | None = None) -> Logits:
        """Each discriminator's logits for `x` under `condition`. With `keys` they run as in training."""
        return self.logits(x if keys is None else self.augmented(x, keys), condition, keys is not None)

    def augmented(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """`x` as the discriminators see it in training: with instance noise and DiffAugment, by `keys`."""
        x = tf.cast(x, tf.float32)
        first, last = self.settings.instance_noise, self.settings.lasting_noise
        if first or last:
            # Blurred modes overlap, which gives the generator a slope towards those that it lacks.
            left = tf.nn.relu(1 - tf.cast(self.step, tf.float32) / (_NOISY_SHARE * self.settings.steps))
            x += (last + (first - last) * left**2) * keys.fold("blur").normal(self.network_shape)
        if not self.settings.augment:
            return x
        strength = 1.0 if self.augment_strength is None else tf.convert_to_tensor(self.augment_strength)
        return self.preprocessor.augmenter.differentiable(x, keys, strength)

    def adapt(self, train: Examples) -> None:
        super().adapt(train)
        if self._compile_later:
            with self.distribute_strategy.scope():
                self._compile_later()

    def finalize(self, validation: Examples) -> None:
        """Refits the discriminators to the averaged generator, and in inference mode, as resampling runs."""
        settings = self.settings
        if not settings.refit_steps or settings.candidates == 1:
            return
        steps = settings.refit_steps_for(len(validation), _REFIT_BATCH)
        schedule = CosinePhases([(steps, settings.discriminator_rate)])
        optimizer = Adam(schedule, 0.5, weight_decay=settings.weight_decay or None)
        optimizer.build(self.discriminator_weights())

        @partial(tf.function, jit_compile=settings.xla, autograph=False)
        def update(data: tuple[tf.Tensor, ...], seeds: tf.Tensor) -> None:
            keys = Keys.from_seeds(seeds).fold("refit")
            real, condition = self.real_batch(data, keys)
            fake = self.averaged(keys.normal([self.generator_noise]), condition)
            self.update_discriminators(real, fake, condition, optimizer)

        for batch in self.batches(validation, steps, _REFIT_BATCH):
            update(*batch)
        if self.coding:
            self.match_means(validation)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        """Noise follows a row's place in the pass over the `data`, so the batch size changes nothing."""
        seen = tf.cast(self.means["discriminator_loss"].count, tf.int64) * replicas.count()
        rows = replicas.rows(keras.utils.unpack_x_y_sample_weight(data)[0])
        keys = Keys.from_seeds(seen + rows).fold("test")
        real, condition = self.real_batch(data, keys)
        fake = self.averaged(keys.normal([self.generator_noise]), condition)
        logits = [self.discriminate(x, condition) for x in (real, fake)]
        return self.running_means(**self.discriminator_loss(*logits))

    def compile(
        self,
        optimizer: keras.Optimizer | str | None = None,
        discriminator_optimizer: keras.Optimizer | str | None = None,
        **kwargs: Any,
    ) -> None:
        """`optimizer` is the generator's. It and `discriminator_optimizer` default to the settings' Adam."""
        if kwargs.get("metrics") or kwargs.get("weighted_metrics"):
            raise InputError("A GAN has no predictions to give `metrics`. It logs its own losses.")
        if not self.has_networks:
            # Optimizers need the networks' weights, which `adapt` makes.
            self._compile_later = partial(self.compile, optimizer, discriminator_optimizer, **kwargs)
            self.compiled = True
            return
        self._compile_later = None
        super().compile(optimizer, **kwargs)
        self.discriminator_optimizer = keras.optimizers.get(
            discriminator_optimizer
            or self._adam(self.settings.discriminator_rate, self.settings.weight_decay)
        )
        if not self.discriminator_optimizer.built:
            self.discriminator_optimizer.build(self.discriminator_weights())

    def get_compile_config(self) -> dict[str, Any]:
        if not (self.compiled and self.has_networks):
            return {}
        second = keras.saving.serialize_keras_object(self.discriminator_optimizer)
        return {**super().get_compile_config(), "discriminator_optimizer": second}

    def default_optimizer(self) -> keras.Optimizer:
        return self._adam(self.settings.learning_rate)

    def _adam(self, rate: float, decay: float = 0.0) -> keras.Optimizer:
        settings = self.settings
        betas = settings.beta_1, settings.beta_2
        return Adam(self.schedule(rate), *betas, settings.adam_epsilon, weight_decay=decay or None)

    def training_state(self) -> list[keras.Variable]:
        return [*super().training_state(), *self.discriminator_optimizer.variables]


def _watching(weights: Sequence[keras.Variable]) -> tf.GradientTape:
    """A tape that watches one player's `weights`, so that no gradient is computed for the other's."""
    tape = tf.GradientTape(watch_accessed_variables=False)
    with tape:
        tape.watch([weight.value for weight in weights])
    return tape
