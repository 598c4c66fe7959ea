"""Arrays of pixels, in the ranges that people keep them."""

from collections.abc import Callable, Iterable
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from zoo.core import pictures
from zoo.core.errors import InputError
from zoo.keyed import Keys
from zoo.kinds.base import Preprocessor
from zoo.kinds.images import scores
from zoo.kinds.images.augment import ImageAugmenter
from zoo.kinds.vectors.vectors import reshaper

# Resizing and rounding leave values a little outside their range.
TOLERANCE = 0.01
NEARLY_BLACK = 32
# A few images may well be dark. If this many all are, their range is not [0, 255].
_ENOUGH_TO_TELL = 16


@keras.saving.register_keras_serializable("zoo")
class PixelArrays(Preprocessor):
    """Pixels from 0 to 255 in any `example_shape`. Floats with nothing above 1 are read as [0, 1]."""

    noun, example_dtype, limits = "images", "uint8", (0.0, 255.0)
    # This puts the 256 levels strictly inside (0, 1).
    natural_scale = (-0.5, 256.0)
    augmenter = ImageAugmenter()
    generator_metrics: ClassVar = scores.METRICS

    def array_reader(
        self, shape: tuple[int, ...], pieces: Iterable[np.ndarray], name: str
    ) -> Callable[[np.ndarray], np.ndarray]:
        fit, scale = self.fitter(shape, name), _pixel_scale(pieces, name)
        return lambda x: fit(x if scale == 1 else np.minimum(x.clip(0) * np.float32(scale), 255))

    def fitter(self, shape: tuple[int, ...], name: str) -> Callable[[np.ndarray], np.ndarray]:
        """What gives the rows of the array `name`, which has that `shape`, the shape of an example."""
        return reshaper(shape, self, name)

    def in_data_units(self, x: tf.Tensor) -> tf.Tensor:
        if not x.dtype.is_floating:
            return x
        brightest = tf.reduce_max(x, list(range(1, x.shape.rank)), keepdims=True)
        return tf.where(brightest <= 1 + TOLERANCE, tf.clip_by_value(255 * x, 0, 255) + 0 * x, x)

    def quantize(self, x: tf.Tensor) -> tf.Tensor:
        return tf.saturate_cast(tf.round(tf.cast(x, tf.float32)), tf.uint8)

    def picture(
        self, x: np.ndarray, real: np.ndarray | None = None, columns: int | None = None
    ) -> np.ndarray:
        return pictures.grid(x, columns)

    def random_examples(self, keys: Keys) -> tf.Tensor:
        return tf.round(255 * keys.uniform(self.example_shape))

    def served_outputs(self, sample: tf.Tensor) -> dict[str, tf.Tensor]:
        images = sample[..., None] if sample.shape.rank == 3 else sample
        if images.shape.rank != 4 or images.shape[-1] > 4:
            return {}
        # One image is encoded at a time, since the operation takes batches only in recent runtimes.
        return {"png_bytes": tf.map_fn(tf.io.encode_png, images, fn_output_signature=tf.string)}


def _pixel_scale(pieces: Iterable[np.ndarray], name: str) -> int:
    """The factor to [0, 255]. All pieces decide together, so a dark one is read like the rest."""
    low, highs, integers = 0.0, [np.zeros(0)], True
    for piece in pieces:
        finite = np.isfinite(piece)
        low = min(low, float(piece.min(initial=0, where=finite)))
        highs.append(piece.max(tuple(range(1, piece.ndim)), initial=0, where=finite))
        integers &= piece.dtype.kind in "ui"
    each = np.concatenate(highs)
    high = each.max(initial=0)
    scale = 255 if high <= 1 + TOLERANCE and not integers else 1
    too_dark = scale == 1 and 0 < high < NEARLY_BLACK and len(each) >= _ENOUGH_TO_TELL
    if low < -TOLERANCE * max(high, 1) or 2 * np.sum(each >= 255.5) > len(each) or too_dark:
        raise InputError(
            f"{name} has values from {low:g} to {high:g}. Scale its pixels to floats in [0, 1] or [0, 255]."
        )
    return scale
