"""Generated sounds and pictures, and folders of them."""

import numpy as np
import soundfile
from PIL import Image

from zoo.data.spec import DataSpec
from zoo.kinds import Pixels

RATE = 16_000


def word(pitch=180.0, seconds=0.4, rate=RATE):
    """A rising vowel: harmonics up to 7 kHz under a smooth envelope, the same at every rate."""
    t = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * pitch * (t + 0.1 * t**2 / seconds)
    voice = sum(np.sin(k * phase + k * k) / k for k in range(1, int(7000 / (1.2 * pitch))))
    return (0.2 * voice * np.sin(np.pi * t / seconds) ** 2).astype(np.float32)


def picture(height=24, width=24):
    """Smooth, colourful, and different under every flip and turn."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return np.rint(255 * np.stack([x, y, x * y], axis=-1)).astype(np.uint8)


def save_audio(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return str(path)


def save_image(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return str(path)


def save_shade(path, shade):
    """A flat picture, which `shades` recognises after any resizing."""
    return save_image(path, np.full((4, 4), shade, np.uint8))


def shades(examples):
    return examples.take(np.arange(len(examples)))[:, 0, 0, 0].tolist()


def load_dataset(source, preprocessor, resize=False, **options):
    return DataSpec(str(source), **options).load(preprocessor, resize)


def load_all(source, preprocessor, only_test, **options):
    return DataSpec(str(source), **options).load_all(preprocessor, only_test)


def channels(source):
    return load_dataset(str(source), Pixels(4, 4, 3), labelled=False, resize=True).preprocessor.channels


def splits(dataset):
    return dataset.train, dataset.validation, dataset.test
