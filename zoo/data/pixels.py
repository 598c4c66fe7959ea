"""The image front end: any decoded picture to the size and channels that a model takes."""

from typing import Any

import keras
import tensorflow as tf

from zoo.errors import InputError

# Drawings and scans with a clear background mostly have dark ink, which black would swallow.
BACKGROUND = 255.0
LUMA = (0.299, 0.587, 0.114)


@keras.saving.register_keras_serializable("zoo")
class Pixels(keras.layers.Layer):
    """uint8 [B, H, W, C] of any size -> uint8 [B, height, width, channels].

    C is 1 (grey), 2 (grey, alpha), 3 (RGB) or 4 (RGBA). Transparent parts become white.
    """

    def __init__(self, height: int, width: int, channels: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        if channels not in (1, 3):
            raise InputError(f"Images have 1 channel (grey) or 3 (colour), not {channels}.")
        self.height, self.width, self.channels = int(height), int(width), int(channels)
        self.built = True

    @property
    def example_shape(self) -> tuple[int, ...]:
        return (self.height, self.width, self.channels)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        opaque = _on_background(tf.cast(self._crop_to_aspect(images), tf.float32))
        resized = tf.image.resize(opaque, (self.height, self.width), antialias=True)
        pixels = resized + tf.zeros(3)  # Grey broadcasts to RGB.
        if self.channels == 1:
            pixels = tf.reduce_sum(pixels * LUMA, axis=-1, keepdims=True)
        pixels = tf.saturate_cast(tf.round(pixels), tf.uint8)
        return tf.ensure_shape(pixels, [None, *self.example_shape])

    def _crop_to_aspect(self, images: tf.Tensor) -> tf.Tensor:
        height, width = tf.shape(images)[1], tf.shape(images)[2]
        rows = tf.clip_by_value(width * self.height // self.width, 1, height)
        columns = tf.clip_by_value(height * self.width // self.height, 1, width)
        top, left = (height - rows) // 2, (width - columns) // 2
        return images[:, top : top + rows, left : left + columns]

    def get_config(self) -> dict[str, Any]:
        size = {"height": self.height, "width": self.width, "channels": self.channels}
        return {**super().get_config(), **size}


def _on_background(images: tf.Tensor) -> tf.Tensor:
    def composite() -> tf.Tensor:
        return BACKGROUND + (images[..., :-1] - BACKGROUND) * (images[..., -1:] / 255)

    has_alpha = tf.shape(images)[-1] % 2 == 0
    return tf.cond(has_alpha, composite, lambda: images)
