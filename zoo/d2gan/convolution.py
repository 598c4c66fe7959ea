"""Keras's convolutions for stride 2 and "same" padding, with a faster weight gradient in bfloat16.

On a CPU, oneDNN's weight gradient gains nothing from bfloat16, while its forward pass runs twice as
fast. That gradient is itself a forward convolution, once batch and channels change places.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

# With fewer channels on the larger map, the ordinary gradient is as fast.
_FEWEST_CHANNELS = 64


@keras.saving.register_keras_serializable("zoo")
class Conv2D(keras.layers.Conv2D):
    """Keras's layer and arguments, for stride 2 and "same" padding."""

    def convolution_op(self, inputs: tf.Tensor, kernel: Any) -> tf.Tensor:
        if _gains(inputs, kernel):
            return halve(inputs, tf.convert_to_tensor(kernel))
        return super().convolution_op(inputs, kernel)


@keras.saving.register_keras_serializable("zoo")
class Conv2DTranspose(keras.layers.Conv2DTranspose):
    """Keras's layer and arguments, for stride 2 and "same" padding."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if _gains(inputs, self.kernel):
            return self.activation(double(inputs, tf.convert_to_tensor(self.kernel)) + self.bias)
        return super().call(inputs)


@tf.custom_gradient
def halve(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The convolution of `x` with `kernel`, at stride 2."""

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _doubled(upstream, kernel), _by_kernel(x, upstream, kernel)

    return _halved(x, kernel), gradient


@tf.custom_gradient
def double(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The transposed convolution of `x` with `kernel`."""

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _halved(upstream, kernel), _by_kernel(upstream, x, kernel)

    return _doubled(x, kernel), gradient


def _gains(inputs: tf.Tensor, kernel: Any) -> bool:
    wide = kernel.shape[2] >= _FEWEST_CHANNELS
    return wide and inputs.dtype == tf.bfloat16 and not tf.config.get_visible_devices("GPU")


def _halved(large: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(large, kernel, 2, "SAME")


def _doubled(small: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    shape = [tf.shape(small)[0], 2 * small.shape[1], 2 * small.shape[2], kernel.shape[2]]
    return tf.nn.conv2d_transpose(small, kernel, shape, 2)


def _by_kernel(large: tf.Tensor, small: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    margins = [[(size - 2) // 2, (size - 1) // 2] for size in kernel.shape[:2]]
    images, filters = tf.transpose(large, [3, 1, 2, 0]), tf.transpose(small, [1, 2, 0, 3])
    return tf.transpose(
        tf.nn.conv2d(images, filters, 1, [[0, 0], *margins, [0, 0]], dilations=2), [1, 2, 0, 3]
    )
