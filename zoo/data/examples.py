"""What training and evaluation read: rows of an array that may be larger than memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from zoo.data.log_mel import LogMel
from zoo.data.pixels import Pixels

# None stands for a model that takes plain vectors.
Preprocessor = LogMel | Pixels | None


@dataclass(frozen=True, eq=False)
class Examples:
    """The examples `x[rows]`, with one label each or none. Splits share `x`, and copy nothing."""

    x: np.ndarray
    rows: np.ndarray
    labels: np.ndarray | None

    @classmethod
    def of(cls, x: ArrayLike, labels: ArrayLike | None = None) -> Self:
        x = np.asarray(x)
        if labels is not None:
            labels = np.asarray(labels, np.int32).reshape(len(x))
        return cls(x, np.arange(len(x)), labels)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one example."""
        return self.x.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.x.dtype

    def take(self, indices: ArrayLike) -> np.ndarray:
        """The examples at `indices`, as an array of shape `indices.shape + self.shape`."""
        return np.asarray(self.x[self.rows[np.asarray(indices)]])

    def subset(self, indices: np.ndarray | list[int] | slice) -> Self:
        labels = None if self.labels is None else self.labels[indices]
        return type(self)(self.x, self.rows[indices], labels)

    def batches(self, size: int) -> Iterator[np.ndarray]:
        """Every example once, in order. The last batch may be smaller."""
        for start in range(0, len(self), size):
            yield np.asarray(self.x[self.rows[start : start + size]])


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three disjoint splits. Labels index `classes`; `skipped` counts the bad files left out."""

    train: Examples
    validation: Examples
    test: Examples
    classes: tuple[str, ...]
    preprocessor: Preprocessor
    skipped: int = 0
