"""What every form of source tells about its examples before any of them is decoded."""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from zoo.kinds.base import Decoded, Preprocessor
from zoo.kinds.files import Prepared

TRAIN, VALIDATION, TEST = range(3)
PART_NAMES = {
    "train": TRAIN,
    "training": TRAIN,
    "val": VALIDATION,
    "valid": VALIDATION,
    "validation": VALIDATION,
    "test": TEST,
    "testing": TEST,
}
# Speech Commands names its held-out clips in these files.
SPLIT_LISTS = {"validation_list.txt": "validation", "testing_list.txt": "test"}


@dataclass(frozen=True, eq=False)
class Listing:
    """The arrays have one entry for each example."""

    classes: tuple[str, ...]
    labels: np.ndarray  # An index into `classes`, or NO_LABEL.
    speakers: np.ndarray  # See `speaker_position`.
    parts: np.ndarray  # The source's own split; TRAIN where it has none.
    originals: Callable[[], Iterator[Decoded]]  # Each as the source holds it, in any order.
    prepare: Callable[[np.ndarray, Preprocessor], Prepared]  # The examples at ascending indices.


def speaker_position(file_name: str) -> float:
    """A number in [0, 1) that stands for the speaker, or NaN if the name tells none."""
    speaker, found, _ = file_name.partition("_nohash_")
    if not found:
        return np.nan
    return int.from_bytes(hashlib.sha256(os.fsencode(speaker)).digest()[:8], "big") / 2**64
