"""What D2GAN and its baselines share: the players, the averaged generator and sampling."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from zoo import replicas
from zoo.augment.photos import disguise
from zoo.d2gan import presets, resampling
from zoo.d2gan.objective import Logits
from zoo.d2gan.presets import GANPreset, GANSettings
from zoo.data.examples import Examples
from zoo.errors import InputError
from zoo.keyed import Keys, row_seeds
from zoo.model import Model, copy_layers
from zoo.standardize import Standardize

# Sampling works on about this many output values at a time, which bounds its memory.
_VALUES_AT_ONCE = 2**19
_NOISY_SHARE = 0.9


class Adversarial(Model):
    """A generator and its discriminators. Calling it maps noise to data, by the averaged generator.

    uint8 data are images: the networks see them from −1 to 1, and samples come back as uint8.
    """

    settings_class = GANSettings
    discriminator_count = 1

    def __init__(
        self,
        generator: keras.Model,
        *discriminators: keras.Model,
        noise_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        if len({id(network) for network in discriminators}) != self.discriminator_count:
            raise InputError(
                f"A {type(self).__name__} takes {self.discriminator_count} separate discriminator(s)."
            )
        if noise_size is None and not hasattr(generator, "input_shape"):
            raise InputError("The generator has no keras.Input, so pass noise_size too.")
        self.noise_size = noise_size or generator.input_shape[-1]
        self.generator, self.discriminators = generator, list(discriminators)
        fake = generator(keras.Input((self.noise_size,)))
        self.example_shape = tuple(fake.shape[1:])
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
        """An untrained model. `overrides` are fields of `GANPreset`."""
        return cls.from_settings(presets.find(name, recipe, **overrides))

    @classmethod
    def from_settings(cls, preset: GANPreset) -> Self:
        networks, shape = preset.architecture, preset.example_shape
        discriminators = [networks.discriminator(shape) for _ in range(cls.discriminator_count)]
        return cls(
            networks.generator(shape),
            *discriminators,
            preprocessor=preset.preprocessor(),
            **GANSettings.pick(asdict(preset)),
        )

    def discriminator_loss(self, real: Logits, fake: Logits) -> dict[str, tf.Tensor]:
        """Per row: "discriminator_loss", and anything else worth logging."""
        raise NotImplementedError

    def generator_loss(self, fake: tf.Tensor, real: tf.Tensor, keys: Keys) -> tf.Tensor:
        raise NotImplementedError

    def log_ratio(self, logits: Logits) -> tf.Tensor:
        """The discriminators' estimate of log p_data/p_G."""
        raise NotImplementedError

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """Updates the discriminators, then the generator on fresh noise."""
        real = self.from_data_units(keras.utils.unpack_x_y_sample_weight(data)[0])
        keys = self.step_keys(real)

        fake = self.generator(self.noise(keys.fold("first noise")), training=True)
        both = keys.fold("real"), keys.fold("fake")
        logs = self.update_discriminators(real, fake, self.discriminator_optimizer, *both)

        weights = self.generator.trainable_weights
        with _tape(weights) as tape:
            fake = self.generator(self.noise(keys.fold("second noise")), training=True)
            loss = replicas.share(self.generator_loss(fake, real, keys.fold("generator")))
        self.optimizer.apply(tape.gradient(loss, weights), weights)

        # The average reaches back over a fixed share of training, so early weights leave no trace.
        span = self.settings.averaging * tf.cast(self.step, tf.float32)
        self._move_averages(1 / (1 + span))
        return self.end_step(**logs, generator_loss=loss)

    def update_discriminators(
        self,
        real: tf.Tensor,
        fake: tf.Tensor,
        optimizer: keras.Optimizer,
        real_keys: Keys | None = None,
        fake_keys: Keys | None = None,
    ) -> dict[str, tf.Tensor]:
        weights = self.discriminator_weights()
        with _tape(weights) as tape:
            # Real and fake batches go through apart, so batch norm sees one kind at a time.
            terms = self.discriminator_loss(self.judge(real, real_keys), self.judge(fake, fake_keys))
            shares = {name: replicas.share(term) for name, term in terms.items()}
        optimizer.apply(tape.gradient(shares["discriminator_loss"], weights), weights)
        return shares

    def judge(self, x: tf.Tensor, keys: Keys | None = None) -> Logits:
        """Each discriminator's logits [B]. With `keys` they run as in training."""
        training = keys is not None
        x = x if keys is None else self.disguised(x, keys)
        return [tf.cast(tf.reshape(d(x, training=training), [-1]), tf.float32) for d in self.discriminators]

    def disguised(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """`x` as the discriminators get to see it in training."""
        x = tf.cast(x, tf.float32)
        first, last = self.settings.instance_noise, self.settings.lasting_noise
        if first or last:
            # Blurred modes overlap, which gives the generator a slope towards those that it lacks.
            left = tf.nn.relu(1 - tf.cast(self.step, tf.float32) / (_NOISY_SHARE * self.settings.steps))
            x += (last + (first - last) * left**2) * keys.fold("blur").normal(self.example_shape)
        return disguise(x, keys) if self.settings.augment else x

    def noise(self, keys: Keys) -> tf.Tensor:
        return keys.normal([self.noise_size])

    def _move_averages(self, rate: Any) -> None:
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
            log_ratio = tf.reshape(self.log_ratio(self.judge(x)), [-1, count])
            x = resampling.pick(tf.reshape(x, [-1, count, *self.example_shape]), log_ratio, keys.fold("pick"))
        return self.to_data_units(x)

    def sample(self, count: int, seed: int = 0, raw: bool = False, start: int = 0) -> np.ndarray:
        """Row i is `from_seed(seed·2³² + start + i)`."""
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
            raise InputError(f"--init_from must be a generator, not a {type(source).__name__}.")
        copy_layers([self.generator, *self.discriminators], [source.generator, *source.discriminators])
        if self.standardize and source.standardize:
            copy_layers([self.standardize], [source.standardize])
        self._move_averages(1.0)

    def adapt(self, train: Examples) -> None:
        if np.prod(train.shape) != np.prod(self.example_shape):
            raise InputError(
                f"The generator makes examples of shape {self.example_shape}, "
                f"but those of the data have shape {train.shape}."
            )
        if self.standardize:
            self.standardize.adapt(train)
        elif train.dtype == np.uint8 and not self.settings.pixels:
            self.settings = self.settings.override(pixels=True)
            self.forget_graphs()

    def finalize(self, validation: Examples) -> None:
        if self.settings.refit_steps and self.settings.candidates > 1:
            resampling.refit_discriminators(self, validation)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        real = self.from_data_units(keras.utils.unpack_x_y_sample_weight(data)[0])
        fake = self.averaged(self.noise(self.step_keys(real).fold("test")))
        terms = self.discriminator_loss(self.judge(real), self.judge(fake))
        return {name: tf.reduce_mean(term) for name, term in terms.items()}

    def from_data_units(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(tf.cast(x, tf.float32), [-1, *self.example_shape])
        if self.standardize:
            return self.standardize(x)
        return x / 127.5 - 1 if self.settings.pixels else x

    def to_data_units(self, x: tf.Tensor) -> tf.Tensor:
        if self.standardize:
            return self.standardize.inverse(x)
        return tf.saturate_cast(tf.round((x + 1) * 127.5), tf.uint8) if self.settings.pixels else x

    def compile(self, optimizer: Any = None, discriminator_optimizer: Any = None, **kwargs: Any) -> None:
        """`optimizer` is the generator's. Each defaults to Adam with β₁ = 0.5."""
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

    @classmethod
    def from_arguments(cls, networks: Sequence[keras.Model], **kwargs: Any) -> Self:  # type: ignore[override]
        return cls(*networks, **kwargs)


def _tape(weights: Sequence[keras.Variable]) -> tf.GradientTape:
    """Watches one player's weights, so that no gradient is computed for the other's."""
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
