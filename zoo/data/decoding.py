"""One file to samples or pixels, or to an error that names it."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from PIL import Image, ImageOps

from zoo.errors import InputError

MAX_SECONDS = 120
MAX_PIXELS = 80_000_000
MIN_RATE, MAX_RATE = 1_000, 384_000

# Formats that can't be read (M4A, HEIC...) are listed too, to be refused rather than overlooked.
AUDIO_ENDINGS = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac"}
)
IMAGE_ENDINGS = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".avif"}
)
IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF")


class Decoded(NamedTuple):
    """float32 [samples, channels] with its rate in hertz, or uint8 [H, W, C]."""

    values: np.ndarray
    rate: int = 0


def read_audio(path: str) -> Decoded:
    try:
        with soundfile.SoundFile(path) as sound:
            rate = sound.samplerate
            check_clip_size(path, sound.frames, rate)
            samples = sound.read(sound.frames, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        raise _unreadable(path, audio=True) from error
    if not samples.size:
        raise InputError(f"{path} holds no sound: it has 0 samples. Replace or remove it.")
    if not np.isfinite(samples).all():
        raise InputError(f"{path} holds NaN or infinite samples. Replace or remove it.")
    return Decoded(samples, rate)


def check_clip_size(name: str, samples: int, rate: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise InputError(
            f"{name} is sampled at {rate:,} Hz, outside {MIN_RATE:,} to {MAX_RATE:,} Hz. "
            "Resample it to 16,000 Hz."
        )
    if samples > MAX_SECONDS * rate:
        raise InputError(
            f"{name} lasts {samples / rate:,.1f} s, and the limit is {MAX_SECONDS} s. "
            "Cut it into clips of one word each."
        )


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
        raise _unreadable(path, audio=False) from error


def _eight_bits(image: Image.Image) -> np.ndarray:
    if image.mode == "I;16":  # `convert` would clip these at 255.
        return (np.asarray(image) >> 8).astype(np.uint8)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(mode + "A" if image.has_transparency_data else mode))


def _unreadable(path: str, audio: bool) -> InputError:
    try:
        with Path(path).open("rb") as file:
            empty = not file.read(1)
    except OSError as error:
        return InputError(f"{path} can't be opened: {error.strerror}.")
    if empty:
        return InputError(f"{path} is empty. Replace or remove it.")
    if Path(path).suffix.lower() in (IMAGE_ENDINGS if audio else AUDIO_ENDINGS):
        given, taken = ("an image", "audio") if audio else ("audio", "images")
        return InputError(f"{path} is {given}, but this model takes {taken}.")
    formats = "WAV, FLAC, OGG or MP3" if audio else "PNG, JPEG or WebP"
    return InputError(f"{path} is damaged, or is not {formats}. Save it again as one of these.")
