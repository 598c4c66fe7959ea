"""An image file to pixels, or to an error that names it."""

import re
import struct
import warnings
from contextlib import suppress

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, PngImagePlugin

from zoo.core.errors import InputError
from zoo.kinds.files import Decoded, unreadable
from zoo.kinds.images.depth import colour_is_plausible, grey_to_eight_bits
from zoo.kinds.images.orientation import orientation, upright

MAX_PIXELS = 80_000_000
FORMATS = "PNG, JPEG, WebP, TIFF, HEIC or AVIF"
ENDINGS = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".heif", ".avif"}
    | {".jp2", ".pbm", ".pgm", ".ppm", ".pnm"}
)
IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM")
_WHITE_IS_ZERO = 0

pillow_heif.register_heif_opener()
# Colour profiles and editing histories outgrow Pillow's 1 MB. Its limit on their sum stays.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
# Pillow warns of odd EXIF tags as it opens a file, and none of those tags is used here.
warnings.filterwarnings("ignore", "Corrupt EXIF|Tag data larger|Metadata Warning", UserWarning, "PIL")


def read_image(path: str) -> Decoded:
    """Reads a picture, or the first page or frame of several.

    Args:
        path: An image file. Its content tells its format.

    Returns:
        The upright picture as uint8 grey or RGB, followed by alpha if it has any.

    Raises:
        InputError: If the file is unreadable, has more than `MAX_PIXELS`, or has no clear white level.
    """
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            pixels = _eight_bits(image)
            code = _orientation(image)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down."
        ) from error
    except (OSError, EOFError, SyntaxError, ValueError, TypeError, RuntimeError, struct.error) as error:
        raise unreadable(path, FORMATS) from error
    if pixels is None:
        raise InputError(
            f"{path} has 16 or 32 bits a value, but its values don't show which of them is white: it may "
            "hold 8 to 14 bits, or measurements. Save it with 8 bits, or stretch it to the full range."
        )
    return Decoded(pixels if code == 1 else upright(pixels, code).numpy())


def _eight_bits(image: ImageFile.ImageFile) -> np.ndarray | None:
    """[H, W, C], or None where the white level is in doubt."""
    if image.mode.startswith(("I", "F")):
        return _from_deep_grey(image)
    # Pillow keeps only the high byte of 16-bit colour, and forgets that it did once it has loaded.
    had_16_bits = any(re.search(r";16[BLN]", str(tile.args)) for tile in image.tile)
    if had_16_bits and "transparency" in image.info:
        image.info["transparency"] = tuple(value >> 8 for value in image.info["transparency"])
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    pixels = np.atleast_3d(np.asarray(image.convert(mode + "A" if image.has_transparency_data else mode)))
    return pixels if not had_16_bits or colour_is_plausible(pixels) else None


def _from_deep_grey(image: ImageFile.ImageFile) -> np.ndarray | None:
    """Pillow's `convert` would clip these at 255."""
    values, tags = np.atleast_3d(np.asarray(image)), getattr(image, "tag_v2", {})
    if not 0 <= values.min() <= values.max() < (256 if image.mode == "F" else 2**16):
        return None
    if image.mode == "F":
        pixels = np.rint(values * (255 if values.max() <= 1.01 else 1)).clip(0, 255).astype(np.uint8)
    elif tags.get(ExifTags.Base.BitsPerSample) == (12,):
        pixels = (values >> 4).astype(np.uint8)
    else:
        pixels, plausible = (result.numpy() for result in grey_to_eight_bits(values.astype(np.uint16)))
        if not plausible:
            return None
    if tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        pixels = 255 - pixels
    if "transparency" in image.info:
        return np.dstack([pixels, np.uint8(255) * (values != image.info["transparency"])])
    return pixels


def _orientation(image: ImageFile.ImageFile) -> int:
    """Of a loaded image. Pillow has turned a TIFF already."""
    exif, xmp = image.info.get("exif") or b"", image.info.get("xmp") or b""
    # ImageMagick and GIMP keep a PNG's EXIF as hexadecimal text, under three lines of heading.
    with suppress(ValueError):
        exif = exif or bytes.fromhex("".join(image.info.get("Raw profile type exif", "").split("\n")[3:]))
    return int(orientation(exif, xmp)) if (exif or xmp) and image.format != "TIFF" else 1
