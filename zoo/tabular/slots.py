"""The values of each column that are treated as categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

ANY_NUMBER = np.inf
"""The value of the slot that stands for every number with no slot of its own."""
_FEW_VALUES = 20
_FEWEST_REPEATS = 20
_MOST_SPIKES = 32
_SPIKE_SHARE = 0.001
_SPIKE_HEIGHT = 2.5
_NEIGHBOURS = 4
_MOST_ROWS, _MOST_CELLS = 40_000, 8_000_000


@dataclass(frozen=True, eq=False)
class Slots:
    """A one-hot code in which every cell of a row fills exactly one of its column's slots.

    Each category has a slot. So has a missing cell (NaN), each value of a column with few values,
    and a spike, such as the zeros among incomes. All other numbers share the slot `ANY_NUMBER`.

    Args:
        sizes: The number of slots of each column.
        values: What each slot stands for, column after column.
    """

    sizes: tuple[int, ...]
    values: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, categories: Sequence[int]) -> Self:
        """Finds the slots of the rows `x`, whose columns hold numbers where `categories` is 0."""
        each = [_slot_values(column, bool(count)) for column, count in zip(x.T, categories, strict=True)]
        return cls(tuple(map(len, each)), np.concatenate(each).astype(np.float32))

    @cached_property
    def columns(self) -> np.ndarray:
        """The column that each slot belongs to."""
        return owners(self.sizes)

    @property
    def rows_at_once(self) -> int:
        """How many rows to code at a time, so that memory stays bounded."""
        return max(min(_MOST_ROWS, _MOST_CELLS // (len(self.values) + 2 * len(self.sizes))), 1000)

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The one-hot code of the rows `x`, and their numbers, with NaN where a slot says it all."""
        cells = x[:, self.columns]
        filled = (cells == self.values) | (np.isnan(cells) & np.isnan(self.values))
        named = np.logical_or.reduceat(filled, np.cumsum([0, *self.sizes[:-1]]), axis=1)
        filled |= (self.values == ANY_NUMBER) & ~named[:, self.columns]
        return filled, np.where(named, np.nan, x)


def owners(sizes: Sequence[int]) -> np.ndarray:
    """The column that each slot belongs to, where the columns have `sizes` slots."""
    return np.repeat(np.arange(len(sizes)), sizes)


def _slot_values(column: np.ndarray, is_category: bool) -> np.ndarray:
    missing = np.isnan(column)
    values, counts = np.unique(column[~missing], return_counts=True)
    if not is_category and not (len(values) <= _FEW_VALUES and is_discrete(counts)):
        spikes = _spikes(counts)
        values = np.append(values[spikes], [ANY_NUMBER] * (len(spikes) < len(values)))
    return np.append(values, [np.nan] * int(missing.any()))


def is_discrete(counts: np.ndarray) -> bool:
    """Whether a new row would nearly always repeat a value, given the `counts` of those seen.

    The chance of a new value is about the share of rows whose value is unique (Good, 1953).
    """
    return bool(np.sum(counts == 1) <= 0.05 * counts.sum())


def _spikes(counts: np.ndarray) -> np.ndarray:
    """The indices of the values that far more rows hold than hold the values around them."""
    common = np.flatnonzero(counts >= max(_FEWEST_REPEATS, _SPIKE_SHARE * counts.sum()))
    around = [np.median(counts[max(i - _NEIGHBOURS, 0) : i + _NEIGHBOURS + 1]) for i in common]
    spikes = common[counts[common] >= _SPIKE_HEIGHT * np.array(around)]
    return np.sort(spikes[np.argsort(-counts[spikes], kind="stable")[:_MOST_SPIKES]])
