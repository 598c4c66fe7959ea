"""What D2GAN and its baselines share: the players, the averaged generator and sampling."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, ClassVar, Self

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo import kinds
from zoo.core import replicas
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.feeding import Batch
from zoo.core.schedule import CosinePhases
from zoo.core.standardize import Standardize
from zoo.d2gan import presets
from zoo.d2gan.presets import GANPreset, GANSettings
from zoo.fitting import ClassWeight
from zoo.keyed import Keys, row_seeds
from zoo.model import Model, copy_layers

Logits = Sequence[tf.Tensor]
"""Each discriminator's logits [B]."""
# Sampling works on about this many output values at a time, which bounds its memory.
_VALUES_AT_ONCE = 2**19
# Instance noise has faded after this share of the steps.
_NOISY_SHARE = 0.9
_REFIT_BATCH = 512


class Adversarial(Model):
    """A generator and its discriminators. Calling it maps noise to data, by the averaged generator.

    Args:
        generator: Maps standard normal noise to examples.
        *discriminators: Each maps examples to one logit.
        noise_size: Needed only where the generator has no `keras.Input`.
        pixels: Whether the data are uint8 images, which the networks see from −1 to 1. `fit` sets this
            when it meets them.
        **kwargs: A `preprocessor`, and fields of `GANSettings`.
    """

    settings_class = GANSettings
    settings: GANSettings
    logged: ClassVar[tuple[str, ...]] = ("discriminator_loss", "generator_loss")
    finalize_trains = True
    discriminator_count = 1

    def __init__(
        self,
        generator: keras.Model,
        *discriminators: keras.Model,
        noise_size: int | None = None,
        pixels: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        if len({id(network) for network in discriminators}) != self.discriminator_count:
            raise InputError(
                f"A {type(self).__name__} takes {self.discriminator_count} separate discriminator(s)."
            )
        if noise_size is None and not hasattr(generator, "input_shape"):
            raise InputError("The generator has no keras.Input, so pass `noise_size` too.")
        self.noise_size = noise_size or generator.input_shape[-1]
        self.generator, self.discriminators = generator, list(discriminators)
        fake = generator(keras.Input((self.noise_size,)))
        self.call_shape, self.example_shape = (self.noise_size,), tuple(fake.shape[1:])
        self.preprocessor = self.preprocessor or kinds.for_generator(self.example_shape, pixels)
        for discriminator in discriminators:
            _require_one_logit(discriminator, fake)
        self.standardize = Standardize("columns") if self.settings.standardize else None
        if self.standardize:
            self.standardize.build(fake.shape)
        self.averages = [
            self.add_weight(w.shape, "zeros", trainable=False, autocast=False, name=f"average_{i}")
            for i, w in enumerate(generator.weights)
        ]
        self._move_averages(1.0)
        self.built = True

    @classmethod
    def from_preset(cls, name: str, recipe: str = "tuned", **overrides: Any) -> Self:
        """An untrained model.

        Args:
            name: A key of `zoo.d2gan.presets.PRESETS`, such as "ring", "mnist" or "images".
            recipe: "tuned" or "paper".
            **overrides: Fields of `GANPreset`, such as `steps`, and `width`.
        """
        preset = presets.find(name, recipe, **overrides)
        return cls.from_settings(preset, preset.preprocessor((preset.columns,)))

    @classmethod
    def from_settings(cls, preset: GANPreset, preprocessor: kinds.Preprocessor) -> Self:
        """An untrained model with the networks of `preset`, for the data of `preprocessor`."""
        networks, shape = preset.architecture, preprocessor.example_shape
        discriminators = [networks.discriminator(shape) for _ in range(cls.discriminator_count)]
        settings = GANSettings.pick(asdict(preset))
        return cls(networks.generator(shape), *discriminators, preprocessor=preprocessor, **settings)

    def discriminator_loss(self, real: Logits, fake: Logits) -> dict[str, tf.Tensor]:
        """Per row: "discriminator_loss", and anything else worth logging."""
        raise NotImplementedError

    def log_ratio(self, logits: Logits) -> tf.Tensor:
        """The discriminators' estimate of log p_data/p_G."""
        raise NotImplementedError

    def real_batch(self, data: Any) -> tf.Tensor:
        """The examples of the batch `data`, as the networks see them."""
        return self.from_data_units(keras.utils.unpack_x_y_sample_weight(data)[0])

    def update_discriminators(
        self, real: tf.Tensor, fake: tf.Tensor, optimizer: keras.Optimizer, keys: Keys | None = None
    ) -> dict[str, tf.Tensor]:
        """One step of `optimizer` down `discriminator_loss` on `real` and `fake`, augmented by `keys`."""
        weights = self.discriminator_weights()
        with watching(weights) as tape:
            # Real and fake batches go through apart, so batch norm sees one kind at a time.
            logits = [
                self.discriminate(x, keys and keys.fold(name)) for x, name in ((real, "real"), (fake, "fake"))
            ]
            logs = {
                name: replicas.per_replica_mean(v) for name, v in self.discriminator_loss(*logits).items()
            }
        optimizer.apply(tape.gradient(logs["discriminator_loss"], weights), weights)
        return logs

    def discriminate(self, x: tf.Tensor, keys: Keys | None = None) -> Logits:
        """Each discriminator's logits for `x`. With `keys` they run as in training."""
        training = keys is not None
        x = x if keys is None else self.augmented(x, keys)
        return [tf.cast(tf.reshape(d(x, training=training), [-1]), tf.float32) for d in self.discriminators]

    def augmented(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """`x` as the discriminators see it in training: with instance noise and DiffAugment, by `keys`."""
        x = tf.cast(x, tf.float32)
        first, last = self.settings.instance_noise, self.settings.lasting_noise
        if first or last:
            # Blurred modes overlap, which gives the generator a slope towards those that it lacks.
            left = tf.nn.relu(1 - tf.cast(self.step, tf.float32) / (_NOISY_SHARE * self.settings.steps))
            x += (last + (first - last) * left**2) * keys.fold("blur").normal(self.example_shape)
        return self.preprocessor.augmenter.differentiable(x, keys) if self.settings.augment else x

    def update_average(self) -> None:
        """The average reaches back over a fixed share of training, so early weights leave no trace."""
        self._move_averages(1 / (1 + self.settings.averaging * tf.cast(self.step, tf.float32)))

    def noise(self, keys: Keys) -> tf.Tensor:
        return keys.normal([self.noise_size])

    def _move_averages(self, rate: tf.Tensor | float) -> None:
        for average, weight in zip(self.averages, self.generator.weights, strict=True):
            average.assign(average + rate * (tf.cast(weight, average.dtype) - average))

    def averaged(self, z: tf.Tensor) -> tf.Tensor:
        """The output of the generator with its averaged weights."""
        state = [(w, tf.cast(a, w.dtype)) for w, a in zip(self.generator.weights, self.averages, strict=True)]
        with keras.StatelessScope(state):
            return tf.cast(self.generator(z, training=False), tf.float32)

    def call(self, z: tf.Tensor) -> tf.Tensor:
        return self.to_data_units(self.averaged(z))

    def from_seed(self, seeds: tf.Tensor, raw: bool = False) -> tf.Tensor:
        """One sample per int64 seed. Unless `raw`, it is picked from `candidates` by p_data/p_G."""
        keys, count = Keys.from_seeds(seeds), 1 if raw else self.settings.candidates
        x = self.averaged(tf.reshape(keys.normal([count, self.noise_size]), [-1, self.noise_size]))
        if count > 1:
            log_ratio = tf.reshape(self.log_ratio(self.discriminate(x)), [-1, count])
            gumbel = -tf.math.log(-tf.math.log(keys.fold("pick").uniform([count])))
            candidates = tf.reshape(x, [-1, count, *self.example_shape])
            x = tf.gather(candidates, tf.argmax(log_ratio + gumbel, axis=1), batch_dims=1)
        return self.to_data_units(x)

    def sample(self, count: int, seed: int = 0, raw: bool = False, start: int = 0) -> np.ndarray:
        """New examples, in the data's units. Row i is `from_seed(seed·2³² + start + i)`.

        Args:
            count: How many.
            seed: Decides them.
            raw: Whether to take the averaged generator alone, without resampling.
            start: The number of the first row, for drawing a large sample in parts.
        """
        return np.concatenate(list(self.sample_batches(count, seed, raw, start)))

    def sample_batches(
        self, count: int, seed: int = 0, raw: bool = False, start: int = 0
    ) -> Iterator[np.ndarray]:
        values_per_row = max(np.prod(self.example_shape), 16) * (1 if raw else self.settings.candidates)
        size = max(int(_VALUES_AT_ONCE // values_per_row), 1)
        for done in range(0, max(count, 1), size):
            seeds = row_seeds(seed, min(size, count - done), start + done)
            yield self.graph(self.from_seed)(seeds, raw).numpy()

    def init_from(self, source: Model) -> None:
        if not isinstance(source, Adversarial):
            raise InputError(f"`init_from` must be a generator, not a {type(source).__name__}.")
        copy_layers([self.generator, *self.discriminators], [source.generator, *source.discriminators])
        if self.standardize and source.standardize:
            copy_layers([self.standardize], [source.standardize])
        self._move_averages(1.0)

    def size_for(self, x: ArrayLike) -> None:
        if np.asarray(x).dtype == np.uint8 and not (self.standardize or self.preprocessor.limits):
            self.preprocessor = kinds.for_generator(self.example_shape, pixels=True)
            self.forget_graphs()

    def convert(self, batch: Batch, class_weight: ClassWeight | None = None) -> Batch:
        if batch.weights is not None or class_weight:
            raise InputError("A GAN takes no `sample_weight` or `class_weight`. Repeat rows to weigh them.")
        return super().convert(batch)

    def adapt(self, train: Examples) -> None:
        if self.standardize:
            self.standardize.adapt(train)

    def finalize(self, validation: Examples) -> None:
        """Refits the discriminators to the averaged generator, and in inference mode, as resampling runs."""
        settings = self.settings
        if not settings.refit_steps or settings.candidates == 1:
            return
        optimizer = keras.optimizers.Adam(
            CosinePhases([(settings.refit_steps, settings.discriminator_rate)]), 0.5
        )
        optimizer.build(self.discriminator_weights())

        @partial(tf.function, jit_compile=settings.xla, autograph=False)
        def update(x: tf.Tensor, seeds: tf.Tensor) -> None:
            fake = self.averaged(self.noise(Keys.from_seeds(seeds).fold("refit")))
            self.update_discriminators(self.from_data_units(x), fake, optimizer)

        rng = np.random.default_rng(settings.seed)
        for step in range(settings.refit_steps):
            real = validation.take(rng.integers(len(validation), size=_REFIT_BATCH))
            update(real, row_seeds(settings.seed, _REFIT_BATCH, step * _REFIT_BATCH))

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        """Noise follows a row's place in the whole pass, whatever the size of the batch `data`."""
        real = self.real_batch(data)
        seen = tf.cast(self.means["discriminator_loss"].count, tf.int64) * replicas.count()
        fake = self.averaged(self.noise(Keys.from_seeds(seen + replicas.rows(real)).fold("test")))
        return self.running_means(**self.discriminator_loss(self.discriminate(real), self.discriminate(fake)))

    def from_data_units(self, x: tf.Tensor) -> tf.Tensor:
        """The examples `x` as the networks see them."""
        x = tf.reshape(tf.cast(x, tf.float32), [-1, *self.example_shape])
        if limits := self.preprocessor.limits:
            x = (x - limits[0]) / ((limits[1] - limits[0]) / 2) - 1
        return self.standardize(x) if self.standardize else x

    def to_data_units(self, x: tf.Tensor) -> tf.Tensor:
        """The generator's output `x` as examples."""
        x = self.standardize.inverse(x) if self.standardize else x
        if limits := self.preprocessor.limits:
            x = (x + 1) * ((limits[1] - limits[0]) / 2) + limits[0]
        return self.preprocessor.quantize(x)

    def mixed_precision_layers(self) -> list[keras.Layer]:
        return [self.generator, *self.discriminators]

    def compile(
        self,
        optimizer: keras.Optimizer | str | None = None,
        discriminator_optimizer: keras.Optimizer | str | None = None,
        **kwargs: Any,
    ) -> None:
        """`optimizer` is the generator's. It and `discriminator_optimizer` default to Adam with β₁ = 0.5."""
        if kwargs.get("metrics") or kwargs.get("weighted_metrics"):
            raise InputError("A GAN has no predictions to give `metrics`. It logs its own losses.")
        super().compile(optimizer, **kwargs)
        self.discriminator_optimizer = keras.optimizers.get(
            discriminator_optimizer or self._adam(self.settings.discriminator_rate)
        )
        if not self.discriminator_optimizer.built:
            self.discriminator_optimizer.build(self.discriminator_weights())

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        second = keras.saving.serialize_keras_object(self.discriminator_optimizer)
        return {**super().get_compile_config(), "discriminator_optimizer": second}

    def default_optimizer(self) -> keras.Optimizer:
        return self._adam(self.settings.learning_rate)

    def _adam(self, rate: float) -> keras.Optimizer:
        return keras.optimizers.Adam(self.schedule(rate), beta_1=0.5, beta_2=self.settings.beta_2)

    def optimized_weights(self) -> list[keras.Variable]:
        return self.generator.trainable_weights

    def training_state(self) -> list[keras.Variable]:
        return [*super().training_state(), *self.discriminator_optimizer.variables]

    def discriminator_weights(self) -> list[keras.Variable]:
        return [weight for network in self.discriminators for weight in network.trainable_weights]

    def get_config(self) -> dict[str, Any]:
        networks = [self.generator, *self.discriminators]
        return {**super().get_config(), "networks": networks, "noise_size": self.noise_size}


def watching(weights: Sequence[keras.Variable]) -> tf.GradientTape:
    """A tape that watches one player's `weights`, so that no gradient is computed for the other's."""
    tape = tf.GradientTape(watch_accessed_variables=False)
    with tape:
        tape.watch([weight.value for weight in weights])
    return tape


def _require_one_logit(discriminator: keras.Model, example: keras.KerasTensor) -> None:
    shape = tuple(discriminator(example).shape[1:])
    last = getattr(discriminator, "layers", [discriminator])[-1:]
    squashed = [getattr(layer, "activation", None) for layer in last]
    if shape not in ((), (1,)) or {keras.activations.sigmoid, keras.activations.softplus} & {*squashed}:
        raise InputError(
            f"Discriminator {discriminator.name} must return one logit per example: "
            "end it with Dense(1), without an activation."
        )
