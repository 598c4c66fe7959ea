"""Generators and discriminators. Images run from −1 to 1, and discriminators return logits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import keras
from keras import layers

LEAK = 0.2
_SMALLEST_MAP = 4


@dataclass(frozen=True)
class Architecture:
    noise_size: int = 100
    initial_deviation: float | None = None
    """Of the weights. None scales it to each layer's size (He)."""

    def generator(self, shape: Sequence[int]) -> keras.Model:
        raise NotImplementedError

    def discriminator(self, shape: Sequence[int]) -> keras.Model:
        raise NotImplementedError

    def _initializer(self) -> dict[str, keras.Initializer | str]:
        deviation = self.initial_deviation
        return {"kernel_initializer": _normal(deviation) if deviation else "he_normal"}

    def _dense(self, units: int, activation: str | None = None) -> keras.Layer:
        return layers.Dense(units, activation, **self._initializer())


@dataclass(frozen=True)
class FullyConnected(Architecture):
    generator_widths: Sequence[int] = (128, 128)
    discriminator_widths: Sequence[int] = (128,)
    discriminator_activation: str = "relu"

    def generator(self, shape: Sequence[int]) -> keras.Model:
        hidden = [self._dense(width, "relu") for width in self.generator_widths]
        output = self._dense(math.prod(shape), "tanh" if len(shape) == 3 else None)
        return keras.Sequential([keras.Input((self.noise_size,)), *hidden, output, layers.Reshape(shape)])

    def discriminator(self, shape: Sequence[int]) -> keras.Model:
        hidden = [self._dense(w, self.discriminator_activation) for w in self.discriminator_widths]
        return keras.Sequential([keras.Input(shape), layers.Flatten(), *hidden, self._dense(1)])


@dataclass(frozen=True)
class Sharp(Architecture):
    """For standardised points whose modes are narrow and far apart.

    ReLU networks learn steps and fine detail slowly. So the generator divides the noise into cells
    with a steep softmax, each free to move by itself, and the discriminators start with sinusoids.
    """

    cells: int = 128
    steepness: float = 20.0
    sinusoids: int = 64
    frequency: float = 4.0
    discriminator_widths: Sequence[int] = (64, 64)

    def generator(self, shape: Sequence[int]) -> keras.Model:
        z = keras.Input((self.noise_size,))
        affinities = layers.Dense(self.cells, kernel_initializer=_normal(self.noise_size**-0.5))(z)
        cell = layers.Softmax()(layers.Rescaling(self.steepness)(affinities))
        place = layers.Dense(shape[0], kernel_initializer=_normal(0.7))(cell)
        scatter = layers.Rescaling(0.05)(layers.Dense(shape[0])(z))
        return keras.Model(z, layers.Add()([place, scatter]))

    def discriminator(self, shape: Sequence[int]) -> keras.Model:
        point = keras.Input(shape)
        phases = layers.Dense(
            self.sinusoids,
            kernel_initializer=_normal(self.frequency),
            bias_initializer=keras.initializers.RandomUniform(-math.pi, math.pi),
        )
        x = layers.Concatenate()([keras.ops.sin(phases(point)), point])
        for width in self.discriminator_widths:
            x = self._dense(width, "relu")(x)
        return keras.Model(point, layers.Dense(1)(x))


@dataclass(frozen=True)
class DCGAN(Architecture):
    """Radford et al., 2015. `width` is the channel count nearest the image; it doubles inwards."""

    width: int = 128
    kernel_size: int = 5

    def generator(self, shape: Sequence[int]) -> keras.Model:
        widths = self._widths(shape)[::-1]
        start = (shape[0] >> len(widths), shape[1] >> len(widths), widths[0])
        net = [
            keras.Input((self.noise_size,)),
            self._dense(math.prod(start)),
            layers.Reshape(start),
        ]
        for width in (*widths[1:], shape[2]):
            doubling = layers.Conv2DTranspose(width, self.kernel_size, 2, "same", **self._initializer())
            net += [_batch_norm(), layers.ReLU(), doubling]
        return keras.Sequential([*net, layers.Activation("tanh")])

    def discriminator(self, shape: Sequence[int]) -> keras.Model:
        net = [keras.Input(shape)]
        for depth, width in enumerate(self._widths(shape)):
            net.append(layers.Conv2D(width, self.kernel_size, 2, "same", **self._initializer()))
            net += [_batch_norm(), layers.LeakyReLU(LEAK)] if depth else [layers.LeakyReLU(LEAK)]
        return keras.Sequential([*net, layers.Flatten(), self._dense(1)])

    def _widths(self, shape: Sequence[int]) -> list[int]:
        """One for each time that the image can be halved."""
        halvings = int(math.log2(shape[0] / _SMALLEST_MAP))
        return [self.width * 2 ** min(depth, 3) for depth in range(halvings)]


def _normal(deviation: float) -> keras.Initializer:
    return keras.initializers.RandomNormal(0, deviation)


def _batch_norm() -> keras.Layer:
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, synchronized=True)
