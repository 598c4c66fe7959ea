"""Keras's strided convolutions with "same" padding, rearranged where a CPU is slow at them.

- Next to an image, with its few channels, the transposed convolution takes four times as long as it need.
  There, blocks of pixels become channels, and the stride becomes 1.
- In bfloat16, oneDNN's weight gradient gains nothing, while its forward pass runs twice as fast. That
  gradient is itself a forward convolution, once batch and channels change places.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

# With fewer channels on the larger map, the ordinary gradient is as fast.
_FEWEST_CHANNELS = 64
_MOST_IMAGE_CHANNELS = 4


@keras.saving.register_keras_serializable("zoo")
class Conv2D(keras.layers.Conv2D):
    """Keras's layer and arguments, for square kernels and strides, and "same" padding."""

    def convolution_op(self, inputs: tf.Tensor, kernel: Any) -> tf.Tensor:
        stride, kernel = self.strides[0], tf.convert_to_tensor(kernel)
        if _is_at_image(kernel, stride) and not any(side % stride for side in inputs.shape[1:3]):
            blocked, margin = _in_blocks(kernel, stride)
            blocks = tf.nn.space_to_depth(tf.pad(inputs, [[0, 0], margin, margin, [0, 0]]), stride)
            return tf.nn.conv2d(blocks, blocked, 1, "VALID")
        if _gains(inputs, kernel, stride):
            return halve(inputs, kernel)
        return super().convolution_op(inputs, kernel)


@keras.saving.register_keras_serializable("zoo")
class Conv2DTranspose(keras.layers.Conv2DTranspose):
    """Keras's layer and arguments, for square kernels and strides, and "same" padding."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        stride, kernel = self.strides[0], tf.convert_to_tensor(self.kernel)
        if _is_at_image(kernel, stride):
            blocked, (before, _) = _in_blocks(kernel, stride)
            sides = [side + blocked.shape[0] - 1 for side in inputs.shape[1:3]]
            shape = [tf.shape(inputs)[0], *sides, blocked.shape[2]]
            padded = tf.nn.depth_to_space(tf.nn.conv2d_transpose(inputs, blocked, shape, 1, "VALID"), stride)
            outputs = tf.slice(
                padded, [0, before, before, 0], [-1, *(stride * n for n in inputs.shape[1:3]), -1]
            )
        elif _gains(inputs, kernel, stride):
            outputs = double(inputs, kernel)
        else:
            return super().call(inputs)
        return self.activation(tf.nn.bias_add(outputs, self.bias) if self.use_bias else outputs)


def _is_at_image(kernel: tf.Tensor, stride: int) -> bool:
    return kernel.shape[2] <= _MOST_IMAGE_CHANNELS and 1 < stride < kernel.shape[0]


def _in_blocks(kernel: tf.Tensor, stride: int) -> tuple[tf.Tensor, list[int]]:
    """`kernel` for an image in blocks of `stride`, and the margins that the image then needs."""
    size, _, channels, filters = kernel.shape
    blocks, before = -(-size // stride), (size - stride) // 2
    kernel = tf.pad(kernel, [[0, blocks * stride - size]] * 2 + [[0, 0]] * 2)
    kernel = tf.transpose(tf.reshape(kernel, [blocks, stride, blocks, -1]), [0, 2, 1, 3])
    margin = [before, (blocks - 1) * stride - before]
    return tf.reshape(kernel, [blocks, blocks, stride**2 * channels, filters]), margin


@tf.custom_gradient
def halve(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The convolution of `x` with `kernel`, at stride 2."""

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.nn.conv2d_transpose(upstream, kernel, tf.shape(x), 2), _by_kernel(x, upstream, kernel)

    return _halved(x, kernel), gradient


@tf.custom_gradient
def double(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The transposed convolution of `x` with `kernel`."""

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _halved(upstream, kernel), _by_kernel(upstream, x, kernel)

    return _doubled(x, kernel), gradient


def _gains(inputs: tf.Tensor, kernel: tf.Tensor, stride: int) -> bool:
    wide = stride == 2 and kernel.shape[2] >= _FEWEST_CHANNELS
    return wide and inputs.dtype == tf.bfloat16 and not tf.config.get_visible_devices("GPU")


def _halved(large: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(large, kernel, 2, "SAME")


def _doubled(small: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    shape = [tf.shape(small)[0], 2 * small.shape[1], 2 * small.shape[2], kernel.shape[2]]
    return tf.nn.conv2d_transpose(small, kernel, shape, 2)


def _by_kernel(large: tf.Tensor, small: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    excess = [2 * (small.shape[axis] - 1) + kernel.shape[0] - large.shape[axis] for axis in (1, 2)]
    margins = [[total // 2, total - total // 2] for total in excess]
    images, filters = tf.transpose(large, [3, 1, 2, 0]), tf.transpose(small, [1, 2, 0, 3])
    return tf.transpose(
        tf.nn.conv2d(images, filters, 1, [[0, 0], *margins, [0, 0]], dilations=2), [1, 2, 0, 3]
    )
