"""What training and evaluation read: rows of an array that may be larger than memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Examples:
    """The examples `x[rows]`, with one label each or none. Splits share `x`, and copy nothing."""

    x: np.ndarray
    rows: np.ndarray
    labels: np.ndarray | None

    @classmethod
    def of(cls, x: ArrayLike, labels: ArrayLike | None = None) -> Self:
        """All rows of `x`, with their `labels`."""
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

    def take(self, indices: ArrayLike) -> np.ndarray:
        """The examples at `indices`, as an array of shape `indices.shape + self.shape`."""
        return np.asarray(self.x[self.rows[np.asarray(indices)]])

    def spread(self, count: int) -> Self:
        """At most `count` examples, from all over, since a folder's come sorted by class."""
        return self.subset(np.linspace(0, len(self) - 1, min(count, len(self))).astype(int))

    def array(self) -> np.ndarray:
        """All of the examples, in memory."""
        return np.asarray(self.x[self.rows])

    def subset(self, indices: np.ndarray | list[int] | slice) -> Self:
        """The examples at `indices`."""
        labels = None if self.labels is None else self.labels[indices]
        return type(self)(self.x, self.rows[indices], labels)

    def batches(self, size: int) -> Iterator[np.ndarray]:
        """Every example once, in order. The last batch may be smaller."""
        for start in range(0, len(self), size):
            yield np.asarray(self.x[self.rows[start : start + size]])
