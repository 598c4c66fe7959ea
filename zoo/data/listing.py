"""What every form of source tells about its examples before any of them is decoded."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zoo.kinds.base import Decoded, Preprocessor
from zoo.kinds.files import Prepared

UNUSED, TRAIN, VALIDATION, TEST = range(-1, 3)
PART_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_LOOSE_PART_NAMES = PART_NAMES | {
    "dev": VALIDATION,
    "development": VALIDATION,
    "eval": TEST,
    "evaluation": TEST,
}
# Speech Commands names its held-out clips in these files.
SPLIT_LISTS = {"validation_list.txt": "validation", "testing_list.txt": "test"}


@dataclass(frozen=True, eq=False)
class Listing:
    """The arrays have one entry for each example.

    Args:
        classes: The names of the source's classes.
        labels: An index into `classes`, or NO_LABEL.
        parts: The source's own split. It is TRAIN where the source has none.
        originals: Yields each example as the source holds it, in any order.
        prepare: Gives the examples at ascending indices, by a preprocessor.
        speakers: See `speaker_position`, where the source tells any.
        paths: Each file's path below the source, where the examples are files.
    """

    classes: tuple[str, ...]
    labels: np.ndarray
    parts: np.ndarray
    originals: Callable[[], Iterator[Decoded]]
    prepare: Callable[[np.ndarray, Preprocessor], Prepared]
    speakers: np.ndarray | None = None
    paths: Sequence[str] | None = None

    def purpose(self, indices: np.ndarray) -> str:
        """Tells apart the uses of one source, such as other classes, but not versions of it."""
        return f"{np.unique(self.labels[indices]).tolist()} {np.unique(self.parts[indices]).tolist()}"


def part_named(name: str) -> int | None:
    """The split that a `name` such as "dev", "test_set" or "train2017" stands for, if any."""
    words = (re.sub("(set|data)$", "", word) for word in re.findall("[a-z]+", name.lower()))
    return next((_LOOSE_PART_NAMES[word] for word in words if word in _LOOSE_PART_NAMES), None)
