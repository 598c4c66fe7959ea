"""Networks for photos of any size and shape, whose weights carry over from one size to another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import keras
from keras import layers

from zoo.d2gan.condition_classifier import ConditionClassifier
from zoo.d2gan.convolution import Conv2D, Conv2DTranspose
from zoo.d2gan.networks import LEAK, Architecture, batch_norm

_CORE_STAGES, _CORE_MAP = 3, (4, 4)
_FEWEST_CHANNELS = 16
_RGB = 3
# A few means have to be heard beside thousands of features.
_LEVELS_GAIN = 16.0
_FIRST_CODE = 0.02


@keras.saving.register_keras_serializable("zoo")
@dataclass(frozen=True)
class SkipConvNet(Architecture):
    """A DCGAN for 32 × 32 pixels, with a narrower stage around it for each doubling of the size.

    Each of those adds detail to the enlarged image from within, and a discriminator reads the image at each
    size (as in Karras et al., 2020). No weight depends on the image's shape or channels, so a network for
    one size is a working start for any other. The discriminators are heads on one trunk.
    """

    width: int = 48

    def generator(self, shape: Sequence[int]) -> keras.Model:
        outer, first_map = _plan(shape)
        z, start = keras.Input((self.noise_size,)), (*_CORE_MAP, 4 * self.width)
        x = layers.Dense(math.prod(start), name="first", **self._initializer())(z)
        x = _resized(layers.Reshape(start)(layers.ReLU()(batch_norm("first_norm")(x))), first_map)
        x = self._refined(self._stage(self._doubling(2 * self.width, "inner"), x, z), "residual")
        x = self._refined(self._stage(self._doubling(self.width, "stage_0"), x, z), "residual_0")
        image = Conv2DTranspose(_RGB, 4, 2, "same", name="image_0", **self._initializer())(x)
        for stage in range(1, outer + 1):
            x = self._stage(self._doubling(self._outer_width(stage), f"stage_{stage}"), x)
            detail = Conv2DTranspose(_RGB, 4, 2, "same", name=f"image_{stage}", kernel_initializer="zeros")
            # Each pixel of a 2 × 2 block has weights of its own, which drift apart into a checkerboard.
            blurred = layers.AveragePooling2D(2, 1, "same")(detail(x))
            image = layers.Add()([_resized(image, [2 * side for side in image.shape[1:3]]), blurred])
        if image.shape[1:3] != tuple(shape[:2]):
            image = layers.Cropping2D(_margins(image.shape[1:3], shape))(image)
        if shape[2] == 1:
            image = keras.ops.mean(image, axis=3, keepdims=True)
        return keras.Model(z, layers.Activation("tanh")(image))

    def discriminators(self, shape: Sequence[int], count: int) -> list[keras.Model]:
        outer, first_map = _plan(shape)
        image = given = keras.Input(shape)
        if shape[2] == 1:
            image = layers.Concatenate()([image] * _RGB)
        if (sides := tuple(side << _CORE_STAGES + outer for side in first_map)) != tuple(shape[:2]):
            image = layers.ZeroPadding2D(_margins(sides, shape))(image)
        x = None
        for stage in range(outer, -1, -1):
            width = self._outer_width(stage) if stage else self.width
            read = self._halving(width, f"image_{stage}")(image)
            x = read if x is None else layers.Add()([read, self._halving(width, f"stage_{stage}")(x)])
            x, image = layers.LeakyReLU(LEAK)(x), layers.AveragePooling2D(2)(image)
        # Batch normalisation hides a whole batch's brightness and contrast, so these go around it.
        levels = layers.Rescaling(_LEVELS_GAIN)(layers.GlobalAveragePooling2D()(x))
        for name, width in (("inner", 2 * self.width), ("last", 4 * self.width)):
            x = layers.LeakyReLU(LEAK)(batch_norm(f"{name}_norm")(self._halving(width, name)(x)))
        features = layers.Concatenate()([layers.Flatten()(_resized(x, _CORE_MAP)), levels])
        return [keras.Model(given, layers.Dense(count, name="heads", **self._initializer())(features))]

    def _class_code(self, label: keras.KerasTensor, classes: int, size: int) -> keras.KerasTensor:
        """Only its direction counts. It starts short, so a new class soon turns to the images it is like."""
        code = layers.Embedding(classes, size, keras.initializers.RandomNormal(0, _FIRST_CODE))(label)
        return layers.Rescaling(size**0.5)(layers.UnitNormalization()(code))

    def _conditional_discriminator(self, network: keras.Model, classes: int) -> keras.Model:
        """The discriminators judge the image alone, and a classifier on their trunk its class."""
        label, features = keras.Input((), dtype="int64"), network.layers[-1].input
        classified = ConditionClassifier(classes, name="classifier")([features, label])
        return keras.Model([network.inputs[0], label], layers.Concatenate()([network.outputs[0], classified]))

    def _outer_width(self, stage: int) -> int:
        return max(self.width >> stage, min(_FEWEST_CHANNELS, self.width))

    def _stage(
        self, convolution: keras.Layer, x: keras.KerasTensor, z: keras.KerasTensor | None = None
    ) -> keras.KerasTensor:
        """With `z`, the noise also scales and shifts each channel (self-modulation, Chen et al., 2019)."""
        name, width = convolution.name, convolution.filters
        x = batch_norm(f"{name}_norm")(convolution(x))
        for join, part, start in ((layers.Multiply, "scale", "ones"), (layers.Add, "shift", "zeros")):
            if z is not None:
                dense = layers.Dense(
                    width, name=f"{name}_{part}", bias_initializer=start, **self._initializer()
                )
                x = join()([x, layers.Reshape((1, 1, width))(dense(z))])
        return layers.ReLU()(x)

    def _refined(self, x: keras.KerasTensor, name: str) -> keras.KerasTensor:
        residual = Conv2D(x.shape[-1], 3, 1, "same", use_bias=False, name=name, **self._initializer())
        return layers.Add()([x, self._stage(residual, x)])

    def _doubling(self, width: int, name: str) -> keras.Layer:
        return Conv2DTranspose(width, 4, 2, "same", use_bias=False, name=name, **self._initializer())

    def _halving(self, width: int, name: str) -> keras.Layer:
        return Conv2D(width, 4, 2, "same", use_bias=False, name=name, **self._initializer())


def _plan(shape: Sequence[int]) -> tuple[int, tuple[int, ...]]:
    """How many outer stages suit images of `shape`, and the sides of the smallest map."""
    core_area = math.prod(_CORE_MAP) * 4**_CORE_STAGES
    outer = max(int(math.log2(shape[0] * shape[1] / core_area) / 2), 0)
    return outer, tuple(math.ceil(side / 2 ** (_CORE_STAGES + outer)) for side in shape[:2])


def _resized(x: keras.KerasTensor, sides: Sequence[int]) -> keras.KerasTensor:
    return x if x.shape[1:3] == tuple(sides) else layers.Resizing(*sides)(x)


def _margins(larger: Sequence[int], smaller: Sequence[int]) -> list[tuple[int, int]]:
    excess = [big - small for big, small in zip(larger, smaller[:2], strict=True)]
    return [(total // 2, total - total // 2) for total in excess]
