"""The pretrained networks through which images are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from safetensors.numpy import load_file

from zoo.core.errors import InputError
from zoo.metrics import downloads
from zoo.metrics.inception_2015 import inception_2015
from zoo.metrics.inception_v3 import inception_v3

# Activations take about 10 MB an image, and larger batches are no faster on a CPU.
IMAGES_PER_CALL = 32
INCEPTION_V3_DTYPES = {"inception_v3_tv": "float32", "inception_v3_tv_bfloat16": "bfloat16"}


@dataclass(frozen=True)
class Extractor:
    """Maps uint8 images [B, H, W, 1 or 3] to features [B, D] and class probabilities [B, C].

    `network` does that for RGB images. `name` becomes part of every score's name.
    """

    name: str
    network: Callable[[np.ndarray], tuple[ArrayLike, ArrayLike]]

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        images = np.asarray(images)
        if images.dtype != np.uint8 or images.shape[3:] not in ((1,), (3,)) or not images.size:
            raise InputError(
                f"Images must be uint8 [B, H, W, 1 or 3], not {images.dtype} {list(images.shape)}."
            )
        rgb = np.broadcast_to(images, (*images.shape[:3], 3))
        batches = np.split(rgb, range(IMAGES_PER_CALL, len(rgb), IMAGES_PER_CALL))
        features, probabilities = zip(*map(self.network, batches), strict=True)
        return np.concatenate(features), np.concatenate(probabilities)


def load_extractor(name_or_path: str = "inception_v3_tv") -> Extractor:
    """Loads the extractor `name_or_path`, downloading it the first time, or raises `ExtractorUnavailable`.

    - `inception_v3_tv`: torchvision's InceptionV3. Its scores differ from published ones.
    - `inception_v3_tv_bfloat16`: nearly twice as fast on a CPU with bfloat16 instructions. It
      moves scores by a percent or two, so they carry its own name.
    - `inception_2015`, or the path of its `.tgz` or `.pb`: the graph behind published scores.
    """
    if dtype := INCEPTION_V3_DTYPES.get(name_or_path):
        return Extractor(name_or_path, inception_v3(load_file(downloads.timm_weights_file()), dtype))

    named = name_or_path == "inception_2015"
    path = downloads.graph_2015_archive() if named else Path(name_or_path).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no extractor {name_or_path}. Choose {', '.join(INCEPTION_V3_DTYPES)}, "
            "inception_2015, or the path of the 2015 graph's .tgz or .pb file."
        )
    return Extractor("inception_2015", inception_2015(path))
