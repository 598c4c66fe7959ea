"""What every kind of source tells about its examples before any of them is decoded."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from zoo.data.preprocessing import Prepared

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
NO_LABEL = -1


@dataclass(frozen=True, eq=False)
class Listing:
    """The arrays have one entry for each example."""

    classes: tuple[str, ...]
    labels: np.ndarray  # An index into `classes`, or NO_LABEL.
    speakers: np.ndarray  # See `speaker_position`.
    parts: np.ndarray  # The source's own split; TRAIN where it has none.
    prepare: Callable[[np.ndarray], Prepared]  # Model inputs for the given ascending indices.


def speaker_position(file_name: str) -> float:
    """A number in [0, 1) that stands for the speaker, or NaN if the name tells none."""
    speaker, found, _ = file_name.partition("_nohash_")
    if not found:
        return np.nan
    return int.from_bytes(hashlib.sha256(os.fsencode(speaker)).digest()[:8], "big") / 2**64


def class_name(text: str) -> str:
    """macOS stores an accent as its own character; a keyboard types it joined to its letter."""
    return unicodedata.normalize("NFC", text)


def sorted_classes(names: Iterable[str]) -> tuple[str, ...]:
    ordered = sorted(set(names))
    if all(re.fullmatch(r"-?\d+", name) for name in ordered):
        ordered.sort(key=int)
    return tuple(ordered)


def label_indices(names: Iterable[str | None], classes: Sequence[str]) -> np.ndarray:
    index: dict[str | None, int] = {name: label for label, name in enumerate(classes)}
    return np.array([index.get(name, NO_LABEL) for name in names], np.int32)
