"""Changes to small images, such as handwritten digits. Pixels run from 0 to 255."""

import tensorflow as tf

from zoo.keyed import Keys
from zoo.kinds.augmenter import Augmenter
from zoo.kinds.images.diff_augment import diff_augment


class ImageAugmenter(Augmenter):
    """Dither and affine maps for recognisers, and DiffAugment for discriminators."""

    def dither(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        # Just short of half a level, so that rounding never puts 255 on the edge of the range.
        return x + keys.fold("dither").uniform(x.shape[1:], -0.499, 0.499)

    def differentiable(self, x: tf.Tensor, keys: Keys, strength: tf.Tensor | float = 1.0) -> tf.Tensor:
        return diff_augment(x, keys, strength)

    def distort(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """A random affine map about the centre: rotation, shear, scale and shift together."""
        height, width = x.shape[1:3]
        centre = tf.constant([(width - 1) / 2, (height - 1) / 2])
        linear = tf.eye(2) + keys.fold("linear").uniform([2, 2], -1, 1) * [[0.15, 0.2], [0.2, 0.15]]
        moved = centre * keys.fold("shift").uniform([2], 0.85, 1.15)
        offset = moved - tf.reduce_sum(linear * centre, axis=-1)
        affine = tf.reshape(tf.concat([linear, offset[..., None]], axis=-1), [-1, 6])
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=x,
            transforms=tf.pad(affine, [[0, 0], [0, 2]]),
            output_shape=[height, width],
            fill_value=0.0,
            interpolation="BILINEAR",
            fill_mode="NEAREST",
        )
