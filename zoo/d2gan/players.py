"""A GAN's networks, what they are conditioned on, and the units that they see the data in."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import keras
import tensorflow as tf

from zoo import kinds
from zoo.core.errors import InputError
from zoo.core.lone_rows import paired
from zoo.core.standardize import Standardize
from zoo.d2gan.condition_classifier import ConditionClassifier
from zoo.d2gan.conditions import Conditions
from zoo.d2gan.networks import Architecture
from zoo.d2gan.presets import GANSettings
from zoo.d2gan.transfer import transfer
from zoo.keyed import Keys
from zoo.model import Model, copy_layers, other_layers
from zoo.tabular.coding import RowCoding

Logits = Sequence[tf.Tensor]
"""Each discriminator's logits [B], and after them the two outputs of a `ConditionClassifier`, if any."""
type Condition = tf.Tensor | None
"""An index for each example, int64 [B], or None where the networks are unconditional."""


class Players(Model):
    """A generator and its discriminators. Calling it maps noise to data, by the averaged generator.

    A conditional model's noise has one element more than its generator's. That one picks the condition.

    Args:
        generator: Maps standard normal noise to examples. None leaves all networks to `adapt`.
        *discriminators: Each maps examples to one logit. Or one network gives all of the logits.
        noise_size: The generator's. Needed only where it has no `keras.Input`.
        pixels: Whether the data are uint8 images, which the networks see from −1 to 1. `fit` sets this
            when it meets them.
        classes: The classes' names. With them, each network takes a list of its input and a class index.
        coding: The code that the networks see rows in. They are then conditioned on its clusters.
        architecture: What built the networks, if a preset did. `init_from` builds others like them by it.
        **kwargs: A `preprocessor`, and fields of `GANSettings`.
    """

    settings_class = GANSettings
    settings: GANSettings
    discriminator_count: ClassVar[int] = 1

    def __init__(
        self,
        generator: keras.Model | None = None,
        *discriminators: keras.Model | None,
        noise_size: int | None = None,
        pixels: bool = False,
        classes: Sequence[str] = (),
        coding: RowCoding | None = None,
        architecture: Architecture | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.classes, self.architecture = tuple(map(str, classes)), architecture
        self.has_networks = False
        if generator is not None or self.preprocessor is None:
            self.take_networks(generator, discriminators, noise_size, coding)
            self.preprocessor = self.preprocessor or kinds.for_generator(self.example_shape, pixels)

    def take_networks(
        self,
        generator: keras.Model,
        discriminators: Sequence[keras.Model],
        noise_size: int | None = None,
        coding: RowCoding | None = None,
    ) -> None:
        """Makes the weights that go with a `generator` and its `discriminators`.

        `noise_size` and `coding` are as for the constructor.
        """
        discriminators = list({id(each): each for each in discriminators if each is not None}.values())
        count = coding.clusters if coding else len(self.classes)
        self.generator, self.discriminators, self.coding = generator, discriminators, coding
        self.conditions = Conditions(count) if count else None
        self.generator_noise = noise_size or _noise_size(generator)
        self.noise_size = self.generator_noise + bool(count)
        condition = keras.Input((), dtype="int64") if count else None
        for network in (generator, *discriminators):
            _require_inputs(network, bool(count))
        fake = generator(given(keras.Input((self.generator_noise,)), condition))
        self.call_shape, self.network_shape = (self.noise_size,), tuple(fake.shape[1:])
        self.example_shape = (coding.columns,) if coding else self.network_shape
        layers = (layer for each in discriminators for layer in getattr(each, "layers", ()))
        self.classifies = any(isinstance(layer, ConditionClassifier) for layer in layers)
        logits = sum(_logit_count(each, given(fake, condition)) for each in discriminators)
        if logits != self.discriminator_count + 2 * self.classifies:
            raise InputError(
                f"A {type(self).__name__} takes {self.discriminator_count} separate discriminator(s), each "
                f"with one logit per example. The networks given have {logits} between them."
            )
        self.standardize = Standardize("columns") if self.settings.standardize and not coding else None
        if self.standardize:
            self.standardize.build(fake.shape)
        self.averages = [
            self.add_weight(w.shape, "zeros", trainable=False, autocast=False, name=f"average_{i}")
            for i, w in enumerate(generator.weights)
        ]
        self._move_averages(1.0)
        # What `resampling.match_means` adds to a candidate's log weight, for each element of its code.
        self.tilt = (
            self.add_weight(self.network_shape, "zeros", trainable=False, name="tilt") if coding else None
        )
        self.augment_strength = (
            self.add_weight((), "zeros", trainable=False, name="augment_strength")
            if self.settings.augment and self.settings.tolerated_kl
            else None
        )
        self.has_networks = self.built = True

    def require_networks(self) -> None:
        """Refuses a model that has yet to take its sizes from data."""
        if not self.has_networks:
            raise InputError("This model takes its sizes from its data, and has seen none. Call `fit` first.")

    def noise(self, keys: Keys) -> tf.Tensor:
        """What the model is called on, for each of `keys`."""
        return keys.normal([self.noise_size])

    def averaged(self, z: tf.Tensor, condition: Condition = None) -> tf.Tensor:
        """The output of the generator with its averaged weights, for its noise `z` and a `condition`."""
        state = [(w, tf.cast(a, w.dtype)) for w, a in zip(self.generator.weights, self.averages, strict=True)]
        with keras.StatelessScope(state):
            return tf.cast(paired(partial(self.generator, training=False), given(z, condition)), tf.float32)

    def update_average(self) -> None:
        """The average reaches back over a fixed share of training, so early weights leave no trace."""
        self._move_averages(1 / (1 + self.settings.averaging * tf.cast(self.step, tf.float32)))

    def _move_averages(self, rate: tf.Tensor | float) -> None:
        for average, weight in zip(self.averages, self.generator.weights, strict=True):
            average.assign(average + rate * (tf.cast(weight, average.dtype) - average))

    def logits(self, x: tf.Tensor, condition: Condition = None, training: bool = False) -> Logits:
        """Each discriminator's logits for `x` under `condition`, in `training` mode or not."""
        each = (network(given(x, condition), training=training) for network in self.discriminators)
        columns = (tf.unstack(logits, axis=1) if logits.shape.rank == 2 else [logits] for logits in each)
        return [tf.cast(logits, tf.float32) for some in columns for logits in some]

    def split_noise(self, z: tf.Tensor) -> tuple[tf.Tensor, Condition]:
        """The generator's part of the model's noise `z`, and the condition that the rest picks."""
        return (z[:, :-1], self.conditions.draw(z[:, -1])) if self.conditions else (z, None)

    def call(self, z: tf.Tensor) -> tf.Tensor:
        self.require_networks()
        return self.from_noise(*self.split_noise(z))

    def from_noise(self, z: tf.Tensor, condition: Condition = None) -> tf.Tensor:
        """The examples for the generator's noise `z` and a `condition`."""
        return self.to_data_units(self.averaged(z, condition), condition)

    def real_batch(self, data: Any, keys: Keys) -> tuple[tf.Tensor, Condition]:
        """The examples of the batch `data` as the networks see them, and their conditions, by `keys`."""
        x, labels, _ = keras.utils.unpack_x_y_sample_weight(data)
        x, condition = tf.reshape(tf.cast(x, tf.float32), [-1, *self.example_shape]), None
        if self.conditions:
            fits = self.coding.log_likelihood(x) if self.coding else tf.zeros([1, self.conditions.count])
            condition = self.conditions.infer(fits, labels, keys.fold("condition"))
        if self.coding:
            return self.coding.encode(x, condition, keys.fold("ties")), condition
        if limits := self.preprocessor.limits:
            x = (x - limits[0]) / ((limits[1] - limits[0]) / 2) - 1
        return self.standardize(x) if self.standardize else x, condition

    def to_data_units(self, x: tf.Tensor, condition: Condition = None) -> tf.Tensor:
        """The generator's output `x` under `condition` as examples."""
        if self.coding:
            return self.preprocessor.quantize(self.coding.decode(x, condition))
        x = self.standardize.inverse(x) if self.standardize else x
        if limits := self.preprocessor.limits:
            x = (x + 1) * ((limits[1] - limits[0]) / 2) + limits[0]
        return self.preprocessor.quantize(x)

    def init_from(self, source: Model) -> None:
        if not isinstance(source, Players):
            raise InputError(f"`init_from` must be a generator, not a {type(source).__name__}.")
        source.require_networks()
        if self.coding and not (source.coding and self.coding.is_like(source.coding)):
            raise InputError(
                "A generator of rows starts from the clusters of its own data, so `init_from` must have "
                "been trained by this recipe on the same data and seed. For other data, leave it out."
            )
        ours, theirs = ([model.generator, *model.discriminators] for model in (self, source))
        if not (self.architecture and source.architecture):
            copy_layers(ours, theirs)
        elif len(ours) != len(theirs):
            raise other_layers()
        else:
            for network, trained in zip(ours, theirs, strict=True):
                transfer(network, trained, self.classes, source.classes)
        if self.standardize and source.standardize:
            copy_layers([self.standardize], [source.standardize])
        self._move_averages(1.0)

    def mixed_precision_layers(self) -> list[keras.Layer]:
        """None for rows, whose generator counts slots and needs every bit to do so."""
        return [] if self.coding else [self.generator, *self.discriminators]

    def optimized_weights(self) -> list[keras.Variable]:
        return self.generator.trainable_weights

    def discriminator_weights(self) -> list[keras.Variable]:
        """The weights that the discriminators' optimizer moves."""
        return [weight for network in self.discriminators for weight in network.trainable_weights]

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), "classes": list(self.classes), "architecture": self.architecture}
        if not self.has_networks:
            return config
        networks = [self.generator, *self.discriminators]
        return config | {"networks": networks, "noise_size": self.generator_noise, "coding": self.coding}


def given(x: tf.Tensor, condition: Condition) -> tf.Tensor | list[tf.Tensor]:
    """What a network is called on: `x`, with its `condition` if there is one."""
    return x if condition is None else [x, condition]


def _noise_size(generator: keras.Model) -> int:
    if not hasattr(generator, "input_shape"):
        raise InputError("The generator has no keras.Input, so pass `noise_size` too.")
    return generator.inputs[0].shape[-1]


def _require_inputs(network: keras.Model, conditional: bool) -> None:
    if hasattr(network, "input_shape") and len(network.inputs) != 1 + conditional:
        raise InputError(
            f"Network {network.name} has {len(network.inputs)} input(s). With `classes`, each network "
            "takes two, of which the second is a class index. Without them, each takes one."
        )


def _logit_count(discriminator: keras.Model, inputs: keras.KerasTensor | list) -> int:
    shape = tuple(discriminator(inputs).shape[1:])
    last = getattr(discriminator, "layers", [discriminator])[-1:]
    squashed = [getattr(layer, "activation", None) for layer in last]
    if len(shape) > 1 or {keras.activations.sigmoid, keras.activations.softplus} & {*squashed}:
        raise InputError(
            f"Discriminator {discriminator.name} must return one logit per example: "
            "end it with Dense(1), without an activation."
        )
    return shape[0] if shape else 1
