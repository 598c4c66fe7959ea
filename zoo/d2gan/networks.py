"""Generators and discriminators. Images run from −1 to 1, and discriminators return logits."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

import keras
from keras import layers

from zoo.core.batch_norm import BatchNormalization
from zoo.d2gan.convolution import Conv2D, Conv2DTranspose

LEAK = 0.2
STEEPNESS = 20.0
_SMALLEST_MAP = 4
_CLASS_CODE = 16


@dataclass(frozen=True)
class Architecture:
    """A family of networks, which sizes itself for the data."""

    noise_size: int = 100
    initial_deviation: float | None = None
    """The deviation of the first weights. None scales it to each layer's size (He)."""

    def generator(self, shape: Sequence[int]) -> keras.Model:
        """A new network from noise to examples of that `shape`."""
        raise NotImplementedError

    def discriminator(self, shape: Sequence[int]) -> keras.Model:
        """A new network from examples of that `shape` to one logit."""
        raise NotImplementedError

    def discriminators(self, shape: Sequence[int], count: int) -> list[keras.Model]:
        """New networks that give `count` logits between them, for examples of that `shape`."""
        return [self.discriminator(shape) for _ in range(count)]

    def networks(self, shape: Sequence[int], classes: int, discriminators: int) -> list[keras.Model]:
        """The generator and that many `discriminators`, for examples of `shape` in that many `classes`."""
        critics = self.discriminators(shape, discriminators)
        if not classes:
            return [self.generator(shape), *critics]
        critics = [self._conditional_discriminator(each, classes) for each in critics]
        return [self._conditional_generator(shape, classes), *critics]

    def get_config(self) -> dict[str, Any]:
        """Its fields, as Keras saves them."""
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """The architecture whose fields are in `config`."""
        return cls(**config)

    def _conditional_generator(self, shape: Sequence[int], classes: int) -> keras.Model:
        """A learned code of the class stands beside the noise, and is small enough not to drown it."""
        # The model's last element of noise picks the class, and does not reach the generator.
        z, label = keras.Input((self.noise_size - 1,)), keras.Input((), dtype="int64")
        code = self._class_code(label, classes, min(_CLASS_CODE, self.noise_size))
        network = replace(self, noise_size=z.shape[1] + code.shape[1]).generator(shape)
        return keras.Model([z, label], network(layers.Concatenate()([z, code])))

    def _class_code(self, label: keras.KerasTensor, classes: int, size: int) -> keras.KerasTensor:
        return layers.Embedding(classes, size, _normal(1.0))(label)

    def _conditional_discriminator(self, network: keras.Model, classes: int) -> keras.Model:
        """Adds a last layer of each class's own to the shared one (Miyato and Koyama, 2018)."""
        label, features = keras.Input((), dtype="int64"), network.layers[-1].input
        shape = network.outputs[0].shape[1], features.shape[1]
        kernels = layers.Reshape(shape)(layers.Embedding(classes, math.prod(shape), "zeros")(label))
        own = layers.Dot((2, 1))([kernels, features])
        return keras.Model([network.inputs[0], label], layers.Add()([network.outputs[0], own]))

    def _initializer(self) -> dict[str, keras.Initializer | str]:
        deviation = self.initial_deviation
        return {"kernel_initializer": _normal(deviation) if deviation else "he_normal"}

    def _dense(self, units: int, activation: str | None = None) -> keras.Layer:
        return layers.Dense(units, activation, **self._initializer())


@keras.saving.register_keras_serializable("zoo")
@dataclass(frozen=True)
class FullyConnected(Architecture):
    """Dense layers alone, as the paper has them for the ring and for MNIST."""

    generator_widths: Sequence[int] = (128, 128)
    discriminator_widths: Sequence[int] = (128,)
    discriminator_activation: str = "relu"
    normalized: bool = False
    """Whether the hidden layers have batch normalisation, but for a discriminator's first."""

    def generator(self, shape: Sequence[int]) -> keras.Model:
        hidden = [layer for units in self.generator_widths for layer in self._hidden(units, "relu", True)]
        output = self._dense(math.prod(shape), "tanh" if len(shape) == 3 else None)
        return keras.Sequential([keras.Input((self.noise_size,)), *hidden, output, layers.Reshape(shape)])

    def discriminator(self, shape: Sequence[int]) -> keras.Model:
        net = [keras.Input(shape), layers.Flatten()]
        for depth, units in enumerate(self.discriminator_widths):
            net += self._hidden(units, self.discriminator_activation, depth > 0)
        return keras.Sequential([*net, self._dense(1)])

    def _hidden(self, units: int, activation: str, may_normalize: bool) -> list[keras.Layer]:
        if self.normalized and may_normalize:
            return [self._dense(units), batch_norm(), layers.Activation(activation)]
        return [self._dense(units, activation)]


@keras.saving.register_keras_serializable("zoo")
@dataclass(frozen=True)
class DCGAN(Architecture):
    """Radford et al., 2015. `width` is the channel count nearest the image; it doubles inwards."""

    width: int = 128
    kernel_size: int = 5

    def generator(self, shape: Sequence[int]) -> keras.Model:
        *inner, innermost = self._widths(shape)
        maps = [[math.ceil(side / 2**depth) for side in shape[:2]] for depth in range(1, len(inner) + 2)]
        start = (*maps.pop(), innermost)
        doubling = partial(Conv2DTranspose, kernel_size=self.kernel_size, strides=2, padding="same")
        net = [keras.Input((self.noise_size,)), *_first_map(self._dense(math.prod(start)), start)]
        for width, sides in zip(inner[::-1], maps[::-1], strict=True):
            net += [doubling(width, **self._initializer()), *_cropped(sides), batch_norm(), layers.ReLU()]
        image = doubling(shape[2], activation="tanh", **self._initializer())
        return keras.Sequential([*net, image, *_cropped(shape[:2])])

    def discriminator(self, shape: Sequence[int]) -> keras.Model:
        net = [keras.Input(shape)]
        for depth, width in enumerate(self._widths(shape)):
            net += _stage(Conv2D(width, self.kernel_size, 2, "same", **self._initializer()), depth)
        return keras.Sequential([*net, layers.Flatten(), self._dense(1)])

    def _widths(self, shape: Sequence[int]) -> list[int]:
        """One for each time that the image can be halved."""
        halvings = max(round(math.log2(min(shape[:2]) / _SMALLEST_MAP)), 1)
        return [self.width * 2 ** min(depth, 3) for depth in range(halvings)]


@keras.saving.register_keras_serializable("zoo")
@dataclass(frozen=True)
class GatedConvNet(Architecture):
    """For small images of separate kinds, such as digits.

    A steep softmax divides the noise into cells, which let the generator jump from one kind to the next
    without blends. A dense layer in each network sees a whole shape, where convolutions see only strokes.
    """

    cells: int = 64
    width: int = 16

    def generator(self, shape: Sequence[int]) -> keras.Model:
        z = keras.Input((self.noise_size,))
        x, start = z, (shape[0] // 4, shape[1] // 4, 3 * self.width)
        if self.cells:
            # The one active cell should count as much as all of the noise.
            cell = layers.Rescaling(self.noise_size**0.5)(_cell_of(z, self.cells, STEEPNESS))
            x = layers.Concatenate()([z, cell])
        for layer in (
            *(layers.Dense(16 * self.width), batch_norm(), layers.ReLU()),
            *_first_map(layers.Dense(math.prod(start)), start),
            *(Conv2DTranspose(2 * self.width, 4, 2, "same"), batch_norm(), layers.ReLU()),
            Conv2DTranspose(shape[2], 4, 2, "same", activation="tanh"),
        ):
            x = layer(x)
        return keras.Model(z, x)

    def discriminator(self, shape: Sequence[int]) -> keras.Model:
        net = [keras.Input(shape)]
        for depth, kernel_size in enumerate((4, 4, 3)):
            width = self.width * 2**depth
            net += _stage(Conv2D(width, kernel_size, 2, "same", **self._initializer()), depth)
        whole = [layers.Flatten(), self._dense(8 * self.width), layers.LeakyReLU(LEAK)]
        return keras.Sequential([*net, *whole, layers.Dense(1)])


def _first_map(dense: keras.Layer, shape: Sequence[int]) -> list[keras.Layer]:
    """A generator's first map is normalised before its reshape, so that every value varies with the noise.

    Normalised after it, one fixed picture could supply all of a channel's variance, and the samples collapse.
    """
    return [dense, batch_norm(), layers.ReLU(), layers.Reshape(shape)]


def _cropped(sides: Sequence[int]) -> list[keras.Layer]:
    """What brings a doubled map down to `sides`, where one of them is odd."""
    return [layers.Cropping2D([(0, side % 2) for side in sides])] if any(side % 2 for side in sides) else []


def _stage(convolution: keras.Layer, depth: int) -> list[keras.Layer]:
    """As in DCGAN, a discriminator's first stage has no batch normalisation."""
    return [convolution, *([batch_norm()] if depth else []), layers.LeakyReLU(LEAK)]


def _cell_of(z: keras.KerasTensor, cells: int, steepness: float) -> keras.KerasTensor:
    """Nearly one-hot: the cell that the noise falls in. The cells' borders are learned."""
    affinities = layers.Dense(cells, kernel_initializer=_normal(z.shape[1] ** -0.5))(z)
    return layers.Softmax()(layers.Rescaling(steepness)(affinities))


def _normal(deviation: float) -> keras.Initializer:
    return keras.initializers.RandomNormal(0, deviation)


def batch_norm(name: str | None = None) -> keras.Layer:
    """A layer of that `name`, with the settings of the first author's DCGAN."""
    return BatchNormalization(momentum=0.9, epsilon=1e-5, synchronized=True, name=name)
