"""An audio file to samples, or to an error that names it."""

import numpy as np
import soundfile

from zoo.core.errors import InputError
from zoo.kinds.files import Decoded, unreadable

MAX_SECONDS = 120
MIN_RATE, MAX_RATE = 1_000, 384_000
FORMATS = "WAV, FLAC, OGG or MP3"
ENDINGS = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac"}
)


def read_audio(path: str) -> Decoded:
    try:
        with soundfile.SoundFile(path) as sound:
            rate = sound.samplerate
            check_clip_size(path, sound.frames, rate)
            samples = sound.read(sound.frames, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        raise unreadable(path, FORMATS) from error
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
