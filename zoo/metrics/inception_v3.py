"""Torchvision's InceptionV3 as a frozen Keras model, built around its weights.

Channels and kernel sizes are read from the weights, so only the wiring is written here.
"""

from collections.abc import Callable, Mapping

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor, layers

IMAGE_SIZE = 299
BATCH_NORM_EPSILON = 1e-3

Weights = Mapping[str, np.ndarray]


def inception_v3(
    weights: Weights, dtype: str = "float32"
) -> Callable[[np.ndarray], tuple[tf.Tensor, tf.Tensor]]:
    """A function from uint8 RGB images of any size to pooled features and class probabilities."""
    trunk = _Builder(weights, dtype).trunk()
    kernel, bias = weights["fc.weight"].T, weights["fc.bias"]

    @tf.function(input_signature=[tf.TensorSpec([None, None, None, 3], tf.uint8)], autograph=False)
    def network(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # timm's preprocessing without its centre crop: a generator answers for its borders too.
        resized = tf.image.resize(images, (IMAGE_SIZE, IMAGE_SIZE), "bicubic", antialias=True)
        maps = trunk(tf.clip_by_value(resized, 0, 255) / 127.5 - 1)
        features = tf.reduce_mean(tf.cast(maps, tf.float32), axis=(1, 2))
        return features, tf.nn.softmax(features @ kernel + bias)

    return network


class _Builder:
    def __init__(self, weights: Weights, dtype: str) -> None:
        self.weights, self.dtype = weights, dtype

    def trunk(self) -> keras.Model:
        images = keras.Input((IMAGE_SIZE, IMAGE_SIZE, 3), dtype=self.dtype)
        x = self.conv(images, "Conv2d_1a_3x3", strides=2, padding="valid")
        x = self.conv(x, "Conv2d_2a_3x3", padding="valid")
        x = self.max_pool(self.conv(x, "Conv2d_2b_3x3"))
        x = self.conv(x, "Conv2d_3b_1x1")
        x = self.max_pool(self.conv(x, "Conv2d_4a_3x3", padding="valid"))
        for block in ("5b", "5c", "5d"):
            x = self.mixed(x, block, {"5x5": 2, "3x3dbl": 3})
        x = self.reduction(x, "6a", {"3x3": 1, "3x3dbl": 3})
        for block in ("6b", "6c", "6d", "6e"):
            x = self.mixed(x, block, {"7x7": 3, "7x7dbl": 5})
        x = self.reduction(x, "7a", {"3x3": 2, "7x7x3": 4})
        for block in ("7b", "7c"):
            x = self.mixed(x, block, {"3x3": 2, "3x3dbl": 3})
        return keras.Model(images, x, name="inception_v3")

    def mixed(self, x: KerasTensor, block: str, depths: dict[str, int]) -> KerasTensor:
        """A block that keeps the resolution. `depths` gives the length of each named branch."""
        prefix = f"Mixed_{block}.branch"
        outputs = [self.conv(x, f"{prefix}1x1")]
        for branch, depth in depths.items():
            *stem, last = _conv_names(prefix + branch, depth)
            y = self.chain(x, stem)
            # In the last two blocks a branch forks into a 1×3 and a 3×1 convolution.
            ends = [f"{last}a", f"{last}b"] if block.startswith("7") else [last]
            outputs += [self.conv(y, end) for end in ends]
        outputs.append(self.pooled_conv(x, f"{prefix}_pool"))
        return layers.concatenate(outputs, dtype=self.dtype)

    def reduction(self, x: KerasTensor, block: str, depths: dict[str, int]) -> KerasTensor:
        """A block that halves the resolution."""
        outputs = []
        for branch, depth in depths.items():
            *stem, last = _conv_names(f"Mixed_{block}.branch{branch}", depth)
            outputs.append(self.conv(self.chain(x, stem), last, strides=2, padding="valid"))
        return layers.concatenate([*outputs, self.max_pool(x)], dtype=self.dtype)

    def chain(self, x: KerasTensor, names: list[str]) -> KerasTensor:
        for name in names:
            x = self.conv(x, name)
        return x

    def conv(self, x: KerasTensor, name: str, strides: int = 1, padding: str = "same") -> KerasTensor:
        kernel, bias = self.folded(name)
        return self.frozen(x, kernel, bias, strides=strides, padding=padding, activation="relu")

    def pooled_conv(self, x: KerasTensor, name: str) -> KerasTensor:
        """A 3×3 average, then a 1×1 convolution.

        The two commute, and averaging after the convolution has far fewer channels to average.
        Torchvision's average counts the zero padding, which Keras's "same" would leave out.
        """
        kernel, bias = self.folded(name)
        x = layers.ZeroPadding2D(1, dtype=self.dtype)(x)
        x = self.frozen(x, kernel, bias)
        x = layers.AveragePooling2D(3, strides=1, dtype=self.dtype)(x)
        return layers.ReLU(dtype=self.dtype)(x)

    def max_pool(self, x: KerasTensor) -> KerasTensor:
        return layers.MaxPooling2D(3, strides=2, dtype=self.dtype)(x)

    def frozen(self, x: KerasTensor, kernel: np.ndarray, bias: np.ndarray, **options: object) -> KerasTensor:
        layer = layers.Conv2D(
            len(bias), kernel.shape[:2], kernel_initializer="zeros", dtype=self.dtype, **options
        )
        output = layer(x)
        layer.set_weights([kernel, bias])
        return output

    def folded(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A convolution's kernel, in Keras's layout, and bias, with its batch norm folded in."""
        gain, shift, mean, variance = (
            self.weights[f"{name}.bn.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
        kernel = self.weights[f"{name}.conv.weight"].transpose(2, 3, 1, 0)
        return kernel * scale, shift - mean * scale


def _conv_names(branch: str, depth: int) -> list[str]:
    return [branch] if depth == 1 else [f"{branch}_{i + 1}" for i in range(depth)]
