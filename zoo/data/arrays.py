"""Users' arrays of pixels and labels, in the forms that people keep them."""

import logging
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from zoo.data.decoding import MAX_PIXELS
from zoo.data.listing import class_name
from zoo.errors import InputError

logger = logging.getLogger(__name__)

# Resizing and rounding leave values a little outside their range.
TOLERANCE = 0.01
NEARLY_BLACK = 32


def as_pixels(array: ArrayLike, name: str) -> np.ndarray:
    """uint8 [N, H, W, C] from integers, or floats in [0, 1] or [0, 255]; the C axis is optional."""
    array = np.asarray(array)
    check_numeric(array.dtype, name)
    images = array.reshape(-1, *image_shape(array.shape, name))
    if images.dtype == np.uint8:
        return images
    if not np.isfinite(images).all():
        raise InputError(f"{name} holds NaN or infinite values. Remove or fill them.")
    return to_uint8(images, pixel_scale([images], name))


def check_numeric(dtype: np.dtype, name: str) -> None:
    if dtype.kind not in "buif":
        raise InputError(f"{name} holds {dtype.name} values. Convert them to real numbers.")


def image_shape(shape: tuple[int, ...], name: str) -> tuple[int, ...]:
    """(H, W, C) of an array of images."""
    if len(shape) == 4 and shape[3] > 4 and shape[1] <= 4:
        raise InputError(
            f"{name} has shape {shape}, with channels first. Move them last: x.transpose(0, 2, 3, 1)."
        )
    image = (*shape[1:], 1) if len(shape) == 3 else shape[1:]
    if len(image) != 3 or image[2] > 4 or 0 in image:
        raise InputError(
            f"{name} has shape {shape}, but this model takes images. "
            "Reshape it to [N, height, width] or [N, height, width, channels]."
        )
    if image[0] * image[1] > MAX_PIXELS:
        raise InputError(f"{name} has images over the limit of {MAX_PIXELS:,} pixels. Scale down.")
    return image


def pixel_scale(pieces: Iterable[np.ndarray], name: str) -> int:
    """The factor to [0, 255]. All pieces decide together, so a dark one is read like the rest."""
    low = high = 0.0
    integers = True
    for piece in pieces:
        finite = np.isfinite(piece)
        low = min(low, float(piece.min(initial=0, where=finite)))
        high = max(high, float(piece.max(initial=0, where=finite)))
        integers &= piece.dtype.kind in "ui"
    scale = 255 if high <= 1 + TOLERANCE and not integers else 1
    if low < -TOLERANCE * max(high, 1) or high >= 255.5:
        raise InputError(
            f"{name} has values from {low:g} to {high:g}. Scale its pixels to [0, 1] or [0, 255]."
        )
    if scale == 1 and 0 < high < NEARLY_BLACK:
        logger.warning(
            f"The range of {name} is ambiguous: its largest value is {high:g}. It is read as "
            "[0, 255], which is nearly black. If that is wrong, scale it to floats in [0, 1]."
        )
    return scale


def to_uint8(images: np.ndarray, scale: int) -> np.ndarray:
    if images.dtype == np.uint8 and scale == 1:
        return images
    return np.rint(images.astype(np.float32) * scale).clip(0, 255).astype(np.uint8)


def label_names(labels: np.ndarray, count: int, name: str) -> list[str]:
    """A class name for each example, from whole numbers, strings or one-hot rows."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.shape != (count,):
        raise InputError(
            f"{name} has shape {labels.shape}, but there are {count} examples. "
            f"Give each one label: shape ({count},)."
        )
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8", "replace")
    if labels.dtype.kind == "U":
        return [class_name(label) for label in labels.tolist()]
    check_numeric(labels.dtype, name)
    if not np.isfinite(labels).all():
        raise InputError(f"{name} holds NaN or infinite labels. Remove those examples.")
    if (labels % 1).any():
        raise InputError(f"{name} holds fractions. Labels are whole numbers or strings.")
    return [str(int(label)) for label in labels.tolist()]
