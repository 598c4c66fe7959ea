"""Differentiable augmentation (Zhao et al., 2020), for all images that a discriminator sees.

Real and generated images get the same kinds of change, so none of it leaks into the samples. A
discriminator can then no longer learn a few thousand images by heart.
"""

import tensorflow as tf

from zoo.keyed import Keys
from zoo.kinds.augmenter import interpolation

_PER_IMAGE = [1, 1, 1]


def diff_augment(images: tf.Tensor, keys: Keys, strength: tf.Tensor | float = 1.0) -> tf.Tensor:
    """Colour, translation and cutout, drawn from `keys`, on `images` [B, H, W, C] from −1 to 1.

    `strength`, from 0 to 1, scales the extent of each change.
    """

    def factor(name: str, reach: float) -> tf.Tensor:
        return 1 + strength * keys.fold(name).uniform(_PER_IMAGE, -reach, reach)

    images += strength * keys.fold("brightness").uniform(_PER_IMAGE, -0.5, 0.5)
    grey = tf.reduce_mean(images, axis=3, keepdims=True)
    images = grey + (images - grey) * factor("saturation", 1.0)
    mean = tf.reduce_mean(images, axis=[1, 2, 3], keepdims=True)
    images = mean + (images - mean) * factor("contrast", 0.5)
    (row_shift, row_cut), (column_shift, column_cut) = (
        _shift_and_cut(keys.fold(axis), images.shape[axis], strength) for axis in (1, 2)
    )
    images = tf.einsum("bij,bjwc->biwc", row_shift, images)
    images = tf.einsum("bij,bhjc->bhic", column_shift, images)
    return images * (1 - row_cut[:, :, None, None] * column_cut[:, None, :, None])


def _shift_and_cut(keys: Keys, size: int, strength: tf.Tensor | float) -> tuple[tf.Tensor, tf.Tensor]:
    """Along one axis: a matrix that shifts by up to an eighth, and a mask over up to a half."""
    positions = tf.range(size, dtype=tf.float32)
    shift = tf.round(strength * keys.fold("shift").uniform([1], -size / 8, size / 8))
    cut = tf.abs(positions - keys.fold("cut").uniform([1], 0, size)) < strength * size / 4
    return interpolation(positions + shift, size), tf.cast(cut, tf.float32)
