"""The discriminators' convolution, with a faster weight gradient for bfloat16 on a CPU."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

# With fewer input channels, the ordinary gradient is as fast.
_FEWEST_CHANNELS = 64


@keras.saving.register_keras_serializable("zoo")
class Conv2D(keras.layers.Conv2D):
    """Keras's layer, for stride 2 and "same" padding on even sizes.

    oneDNN's weight gradient gains nothing from bfloat16, while its forward pass runs twice as fast.
    That gradient is itself a forward convolution, once batch and channels change places.
    """

    def convolution_op(self, inputs: tf.Tensor, kernel: Any) -> tf.Tensor:
        gains = inputs.dtype == tf.bfloat16 and inputs.shape[-1] >= _FEWEST_CHANNELS
        if gains and not tf.config.get_visible_devices("GPU"):
            return halve(inputs, tf.convert_to_tensor(kernel))
        return super().convolution_op(inputs, kernel)


@tf.custom_gradient
def halve(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        margins = [[(size - 2) // 2, (size - 1) // 2] for size in kernel.shape[:2]]
        images, filters = tf.transpose(x, [3, 1, 2, 0]), tf.transpose(upstream, [1, 2, 0, 3])
        by_kernel = tf.nn.conv2d(images, filters, 1, [[0, 0], *margins, [0, 0]], dilations=2)
        return tf.nn.conv2d_transpose(upstream, kernel, tf.shape(x), 2), tf.transpose(by_kernel, [1, 2, 0, 3])

    return tf.nn.conv2d(x, kernel, 2, "SAME"), gradient
