"""The preprocessor of images: any decoded picture to the size and channels that a model takes."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.keyed import Keys
from zoo.kinds.base import Decoded, Signature
from zoo.kinds.files import FilePreprocessor, traced
from zoo.kinds.images import decoding, scores, serving, writing
from zoo.kinds.images.arrays import PixelArrays
from zoo.kinds.metric import Draw

LUMA = (0.299, 0.587, 0.114)
# Ink that nowhere darkens white by this share of the range is too pale to be meant for white.
_PALE = 1 / 3
# A picture that covers more than this share has its own background, and only its edges are clear.
_MOST_INK = 0.75


@keras.saving.register_keras_serializable("zoo")
class Pixels(FilePreprocessor, PixelArrays):
    """uint8 [B, H, W, C] of any size -> uint8 [B, height, width, channels].

    C is 1 (grey), 2 (grey, alpha), 3 (RGB) or 4 (RGBA). Transparent parts become white, or black
    where the ink is so pale that white would swallow it.

    Args:
        height: The rows of pixels that the model takes.
        width: The columns.
        channels: 1 for grey, and 3 for colour.
    """

    endings, formats, tfds_feature = decoding.ENDINGS, decoding.FORMATS, "Image"
    output_endings = (".npy", "/")
    decoded_specs = (tf.TensorSpec([None] * 4, tf.uint8),)

    def __init__(self, height: int, width: int, channels: int, **kwargs: Any) -> None:
        kwargs.pop("example_shape", None)
        super().__init__((height, width, channels), **kwargs)
        if channels not in (1, 3):
            raise InputError(f"Images have 1 channel (grey) or 3 (colour), not {channels}.")
        self.height, self.width, self.channels = self.example_shape

    def call(self, images: tf.Tensor) -> tf.Tensor:
        """`images` is one image or a batch, with or without a last axis of channels."""
        if images.shape.rank < 4 and _is_one_image(images.shape):
            images = images[None]
        images = self.in_data_units(images[..., None] if images.shape.rank == 3 else images)
        images = self._crop_to_aspect(images if images.dtype == tf.uint8 else self.quantize(images))
        has_alpha = tf.shape(images)[-1] % 2 == 0
        resized = tf.cond(
            has_alpha, lambda: self._scaled(_on_background(images)), lambda: self._scaled(images)
        )
        pixels = resized + tf.zeros(3)  # Grey broadcasts to RGB.
        if self.channels == 1:
            pixels = tf.reduce_sum(pixels * LUMA, axis=-1, keepdims=True)
        return tf.ensure_shape(self.quantize(pixels), [None, *self.example_shape])

    def _scaled(self, images: tf.Tensor) -> tf.Tensor:
        """uint8 goes in as it is, since a photograph in floats takes four times the memory."""
        return tf.image.resize(images, (self.height, self.width), antialias=True)

    def _crop_to_aspect(self, images: tf.Tensor) -> tf.Tensor:
        height, width = tf.shape(images)[1], tf.shape(images)[2]
        rows = tf.clip_by_value(width * self.height // self.width, 1, height)
        columns = tf.clip_by_value(height * self.width // self.height, 1, width)
        top, left = (height - rows) // 2, (width - columns) // 2
        return images[:, top : top + rows, left : left + columns]

    def sized_for(self, originals: Iterable[Decoded]) -> Pixels:
        """Goes by the pixels, since grey pictures are often saved as RGB or with a palette."""
        coloured = (x.shape[2:] in ((3,), (4,)) and (x[..., :2] != x[..., 1:3]).any() for x, _ in originals)
        return Pixels(self.height, self.width, 3 if any(coloured) else 1)

    def decode(self, path: str) -> Decoded:
        return decoding.read_image(path)

    def from_tfds(self, value: tf.Tensor) -> tf.Tensor:
        return tf.image.convert_image_dtype(value, tf.uint8, saturate=True)

    def batch_key(self, item: Decoded) -> Hashable:
        return item.values.shape

    def run_batch(self, alike: list[Decoded]) -> np.ndarray:
        return self._resize(np.stack([item.values for item in alike]))

    def as_rows(self, array: np.ndarray) -> np.ndarray:
        array = super().as_rows(array)
        fits = array.shape[1:] == self.example_shape[:2]
        return array[None] if _is_one_image(array.shape) and not fits else array

    def fitter(self, shape: tuple[int, ...], name: str) -> Callable[[np.ndarray], np.ndarray]:
        image = (*shape[1:], 1) if len(shape) == 3 else shape[1:]
        if len(shape) == 4 and shape[3] > 4 and shape[1] <= 4:
            remedy = "It has channels first. Move them last: x.transpose(0, 2, 3, 1)"
        elif image[:2] != self.example_shape[:2] and _is_one_image(shape):
            remedy = "Reshape it to [N, height, width, channels]. If it is one image, save x[None]"
        elif len(image) != 3 or image[2] > 4 or 0 in image:
            remedy = "Reshape it to [N, height, width] or [N, height, width, channels]"
        elif image[0] * image[1] > decoding.MAX_PIXELS:
            remedy = f"Scale them down to the limit of {decoding.MAX_PIXELS:,} pixels"
        else:
            return lambda x: self._resize(x.reshape(-1, *image))
        raise InputError(f"{name} has shape {shape}, and this model takes images. {remedy}.")

    def _resize(self, images: np.ndarray) -> np.ndarray:
        if images.shape[1:] == self.example_shape:
            return images
        resized = traced(self)(images if images.dtype == np.uint8 else self.quantize(images)).numpy()
        finite = np.isfinite(images).all(axis=(1, 2, 3), keepdims=True)
        return resized if images.dtype == np.uint8 else np.where(finite, resized, np.float32("nan"))

    def write_folder(self, batches: Iterable[np.ndarray], path: Path, count: int) -> None:
        writing.write_folder(batches, path, count)

    def judged_picture(self, draw: Draw, real: Examples) -> np.ndarray:
        return scores.beside_nearest(draw, real)

    def raw_signatures(self, keys: Keys) -> dict[str, Signature]:
        pngs = tf.io.encode_png(self.quantize(self.random_examples(keys)))
        return {
            "from_image": Signature(partial(serving.image_pixels, preprocessor=self), "image_bytes", pngs)
        }

    def get_config(self) -> dict[str, Any]:
        size = {"height": self.height, "width": self.width, "channels": self.channels}
        return {**super().get_config(), **size}


def _is_one_image(shape: tuple[int | None, ...]) -> bool:
    """[H, W, C] has channels last. As a batch, it would be images over three times as high as wide."""
    if len(shape) != 3:
        return len(shape) == 2
    _, width, channels = shape
    return bool(width and channels and channels <= 4 and width > 3 * channels)


def _on_background(images: tf.Tensor) -> tf.Tensor:
    colour, alpha = images[..., :-1], images[..., -1:]

    def contrast(difference: tf.Tensor) -> tf.Tensor:
        """The most that the ink changes a background from which it has this `difference`, from 0 to 1."""
        shown = tf.reduce_max(
            tf.cast(difference, tf.uint16) * tf.cast(alpha, tf.uint16), [1, 2], keepdims=True
        )
        return tf.reduce_sum(tf.cast(shown, tf.float32) / 255**2 * LUMA, axis=-1, keepdims=True)

    on_black, on_white = contrast(colour), contrast(tf.bitwise.invert(colour))
    opacity = tf.cast(alpha, tf.float32) / 255
    covered = tf.reduce_mean(opacity, axis=[1, 2], keepdims=True)
    swallowed = (on_white < _PALE) & (on_black > 2 * on_white) & (covered < _MOST_INK)
    background = tf.where(swallowed, 0.0, 255.0)
    return background + (tf.cast(colour, tf.float32) - background) * opacity
