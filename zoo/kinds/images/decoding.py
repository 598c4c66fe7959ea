"""An image file to pixels, or to an error that names it."""

import struct

import numpy as np
from PIL import Image, ImageOps

from zoo.core.errors import InputError
from zoo.kinds.files import Decoded, unreadable

MAX_PIXELS = 80_000_000
FORMATS = "PNG, JPEG or WebP"
ENDINGS = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".avif"}
)
IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF")


def read_image(path: str) -> Decoded:
    """The upright picture as grey or RGB, followed by alpha if it has any."""
    too_large = f"{path} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down."
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            return Decoded(np.atleast_3d(_eight_bits(image)))
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except (OSError, SyntaxError, ValueError, TypeError, struct.error) as error:
        raise unreadable(path, FORMATS) from error


def _eight_bits(image: Image.Image) -> np.ndarray:
    if image.mode == "I;16":  # `convert` would clip these at 255.
        return (np.asarray(image) >> 8).astype(np.uint8)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(mode + "A" if image.has_transparency_data else mode))
