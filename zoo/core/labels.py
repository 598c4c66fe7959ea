"""Labels and class names, in the forms that people keep them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from zoo.core.arrays import check_numeric
from zoo.core.errors import InputError

NO_LABEL = -1
NORMAL = "normal"
"""The name of the one class of data that has no labels."""


def flat_labels(labels: np.ndarray, count: int, name: str) -> np.ndarray:
    """One whole number or class name for each of `count` examples, also from one-hot rows."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.shape != (count,):
        raise InputError(
            f"{name} has shape {labels.shape}, but there are {count} examples. "
            f"Give each one label, in shape ({count},), or a one-hot row."
        )
    if labels.dtype.kind == "O":
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8", "replace")
    if labels.dtype.kind == "U":
        return np.array([class_name(label) for label in labels.tolist()])
    check_numeric(labels.dtype, name)
    if not np.isfinite(labels).all():
        raise InputError(f"{name} holds NaN or infinite labels. Remove those examples.")
    if (labels % 1).any():
        raise InputError(f"{name} holds fractions. Labels are whole numbers or strings.")
    return labels.astype(np.int64)


def class_name(text: str) -> str:
    """`text` as a keyboard types it. macOS stores an accent apart, and old file names are in Latin-1."""
    text = re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text)
    return unicodedata.normalize("NFC", text)


def sorted_classes(names: Iterable[str]) -> tuple[str, ...]:
    """The distinct `names` in order, which is by value if all are numbers."""
    ordered = sorted(set(names))
    if all(re.fullmatch(r"-?\d+", name) for name in ordered):
        ordered.sort(key=int)
    return tuple(ordered)


def label_indices(names: Iterable[str | None], classes: Sequence[str]) -> np.ndarray:
    """Where each of `names` stands in `classes`, or NO_LABEL."""
    index: dict[str | None, int] = {name: label for label, name in enumerate(classes)}
    return np.array([index.get(name, NO_LABEL) for name in names], np.int32)


def balancing_weights(labels: np.ndarray) -> dict[int, float]:
    """For each class among `labels`, the weight that makes all of them count alike. The mean weight is 1."""
    present, counts = np.unique(labels, return_counts=True)
    return dict(zip(present.tolist(), (counts.mean() / counts).tolist(), strict=True))
