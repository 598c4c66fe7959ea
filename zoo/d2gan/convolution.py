"""Keras's convolutions with "same" padding, rearranged where a CPU is slow at them.

- Towards a map with few channels, such as an image, the transposed convolution takes up to four times as long
  as it need. There, blocks of 2 × 2 pixels become channels, and the stride becomes 1.
- In bfloat16, oneDNN's weight gradient gains nothing, while its forward pass runs twice as fast. That
  gradient is itself a forward convolution, once batch and channels change places.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
import tensorflow as tf

_MOST_IMAGE_CHANNELS, _MOST_CHANNELS_IN_BLOCKS = 4, 48
_REARRANGING = ContextVar("rearranging", default=True)


@contextmanager
def twice_differentiable() -> Iterator[None]:
    """Layers run as Keras's here, since a CPU can't differentiate the rearranged weight gradient."""
    with _REARRANGING.set(False):
        yield


@keras.saving.register_keras_serializable("zoo")
class Conv2D(keras.layers.Conv2D):
    """Keras's layer and arguments, for square kernels and strides, and "same" padding."""

    def convolution_op(self, inputs: tf.Tensor, kernel: Any) -> tf.Tensor:
        stride, kernel = self.strides[0], tf.convert_to_tensor(kernel)
        if _gains(inputs, kernel):
            return convolve(inputs, kernel, stride)
        return super().convolution_op(inputs, kernel)


@keras.saving.register_keras_serializable("zoo")
class Conv2DTranspose(keras.layers.Conv2DTranspose):
    """Keras's layer and arguments, for square kernels and strides, and "same" padding."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        stride, kernel = self.strides[0], tf.convert_to_tensor(self.kernel)
        if stride != 2 or not _gains(inputs, kernel):
            return super().call(inputs)
        outputs = double(inputs, kernel)
        return self.activation(tf.nn.bias_add(outputs, self.bias) if self.use_bias else outputs)


def convolve(x: tf.Tensor, kernel: tf.Tensor, stride: int) -> tf.Tensor:
    """The convolution of `x` with `kernel`, at that `stride`."""

    @tf.custom_gradient
    def forward(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return _transposed(upstream, kernel, x.shape[1:3], stride), _by_kernel(
                x, upstream, kernel, stride
            )

        return tf.nn.conv2d(x, kernel, stride, "SAME"), gradient

    return forward(x, kernel)


@tf.custom_gradient
def double(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The transposed convolution of `x` with `kernel`, at stride 2."""

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.nn.conv2d(upstream, kernel, 2, "SAME"), _by_kernel(upstream, x, kernel, 2)

    return _transposed(x, kernel, [2 * side for side in x.shape[1:3]], 2), gradient


def _gains(inputs: tf.Tensor, kernel: tf.Tensor) -> bool:
    slow = inputs.dtype == tf.bfloat16 or kernel.shape[2] <= _MOST_IMAGE_CHANNELS
    return slow and _REARRANGING.get() and not tf.config.get_visible_devices("GPU")


def _transposed(small: tf.Tensor, kernel: tf.Tensor, sides: Sequence[int], stride: int) -> tf.Tensor:
    """The transposed convolution of `small`, to a map with these `sides`."""
    size, _, channels, filters = kernel.shape
    batch = tf.shape(small)[0]
    if stride != 2 or channels > _MOST_CHANNELS_IN_BLOCKS:
        return tf.nn.conv2d_transpose(small, kernel, [batch, *sides, channels], stride)
    blocks = -(-size // 2)
    kernel = tf.reshape(tf.pad(kernel, [[0, size % 2]] * 2 + [[0, 0]] * 2), [blocks, 2, blocks, -1])
    kernel = tf.reshape(tf.transpose(kernel, [0, 2, 1, 3]), [blocks, blocks, 4 * channels, filters])
    rows, columns = (side + blocks - 1 for side in small.shape[1:3])
    large = tf.nn.conv2d_transpose(small, kernel, [batch, rows, columns, 4 * channels], 1, "VALID")
    # This is depth_to_space, whose own operation moves one number at a time.
    large = tf.transpose(tf.reshape(large, [-1, columns, 2, 2 * channels]), [0, 2, 1, 3])
    top, left = ((size - 2 + side % 2) // 2 for side in sides)
    large = tf.reshape(large, [-1, 2 * rows, 2 * columns * channels])
    cropped = tf.slice(large, [0, top, left * channels], [-1, sides[0], sides[1] * channels])
    return tf.reshape(cropped, [-1, *sides, channels])


def _by_kernel(large: tf.Tensor, small: tf.Tensor, kernel: tf.Tensor, stride: int) -> tf.Tensor:
    excess = [stride * (small.shape[axis] - 1) + kernel.shape[0] - large.shape[axis] for axis in (1, 2)]
    margins = [[total // 2, total - total // 2] for total in excess]
    images, filters = tf.transpose(large, [3, 1, 2, 0]), tf.transpose(small, [1, 2, 0, 3])
    return tf.transpose(
        tf.nn.conv2d(images, filters, 1, [[0, 0], *margins, [0, 0]], dilations=stride), [1, 2, 0, 3]
    )
