"""A mixture of independent columns, and the two steps of expectation maximisation (EM) that fit it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from zoo.tabular.slots import Slots

# Every cluster counts this many rows' worth of the slots that the whole sample fills.
_PRIOR_ROWS = 0.5


@dataclass(frozen=True, eq=False)
class Mixture:
    """Clusters in which slots are categorical, and numbers are independent Gaussians.

    Args:
        sizes: The number of rows in each cluster, [K].
        labels: The class that each cluster lies within, [K].
        chances: The probability of each slot within its column, [K, slots].
        means: The mean of each column's numbers, [K, columns].
        variances: Their variance, [K, columns].
    """

    sizes: np.ndarray
    labels: np.ndarray
    chances: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def log_joint(self, rows: Sample) -> np.ndarray:
        """log p(row, cluster), [rows, K], up to a constant. Another class's clusters get −inf."""
        means, variances = (part[:, rows.numeric] for part in (self.means - rows.centre, self.variances))
        constant = -(means**2 / variances + np.log(variances)) / 2
        weights = [np.log(self.chances[:, rows.varied]), constant, means / variances, -0.5 / variances]
        joint = rows.statistics @ np.concatenate(weights, axis=1).T + np.log(self.sizes)
        joint[rows.labels[:, None] != self.labels] = -np.inf
        return joint


@dataclass(frozen=True, eq=False)
class Sample:
    """Weighted rows as the mixture's sufficient statistics: slots, and 1, x and x² of each number.

    Args:
        statistics: Those of each row.
        labels: Each row's class.
        weights: How many rows of the data each row stands for.
        slots: The columns' slots.
        centre: What was subtracted from each column.
        floor: The least variance of each column.
    """

    statistics: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    slots: Slots
    centre: np.ndarray
    floor: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, labels: np.ndarray, slots: Slots) -> Self:
        """The rows `x`, each of weight 1."""
        centre, floor = np.zeros(x.shape[1]), np.ones(x.shape[1])
        for index, column in enumerate(slots.split(x)[1].T):
            values = np.unique(column[~np.isnan(column)]).astype(np.float64)
            if len(values):
                centre[index] = np.median(values)
            if len(values) > 1:
                # No cluster is narrower than the data's rounding, or than float64 can resolve in x².
                floor[index] = max(np.median(np.diff(values)), 1e-7 * np.ptp(values)) ** 2
        return cls(x, labels, labels, slots, centre, floor).alike(x, labels)

    def alike(self, x: np.ndarray, labels: np.ndarray) -> Self:
        """Other rows `x`, in the same units."""
        filled, numbers = self.slots.split(x)
        numbers = (numbers - self.centre)[:, self.numeric]
        known, numbers = ~np.isnan(numbers), np.nan_to_num(numbers)
        statistics = np.concatenate([filled[:, self.varied], known, numbers, numbers**2], axis=1)
        return replace(self, statistics=statistics, labels=labels, weights=np.ones(len(x)))

    @property
    def numeric(self) -> np.ndarray:
        """The columns that hold numbers."""
        return self.slots.columns[np.isinf(self.slots.values)]

    @property
    def varied(self) -> np.ndarray:
        """The slots of the columns that have more than one."""
        return np.flatnonzero(np.array(self.slots.sizes)[self.slots.columns] > 1)

    def parts(self, statistics: np.ndarray) -> list[np.ndarray]:
        """`statistics` split into slots, 1, x and x²."""
        return np.split(statistics, len(self.varied) + len(self.numeric) * np.arange(3), axis=1)

    def subset(self, rows: np.ndarray) -> Self:
        """The rows at the indices `rows`."""
        picked = {name: getattr(self, name)[rows] for name in ("statistics", "labels", "weights")}
        return replace(self, **picked)

    def mixture(self, shares: np.ndarray, labels: np.ndarray) -> Mixture:
        """The M step: the clusters with these `labels` that hold these `shares` [rows, K] of the rows."""
        shares = shares * self.weights[:, None]
        sizes, sums = shares.sum(axis=0) + 1e-9, shares.T @ self.statistics
        filled, known, first, second = self.parts(sums)
        chances = np.ones((len(sizes), len(self.slots.values)))
        usual = (filled.sum(axis=0) + 1e-3) / sizes.sum()
        chances[:, self.varied] = (filled + _PRIOR_ROWS * usual) / (sizes[:, None] + _PRIOR_ROWS)

        # A cluster with under two numbers in a column borrows the rest from the other clusters.
        borrowed = np.maximum(2 - known, 0) / (known.sum(axis=0) + 1e-9)
        known, first, second = (part + borrowed * part.sum(axis=0) for part in (known, first, second))
        means, variances = np.zeros((2, len(sizes), len(self.centre)))
        means[:, self.numeric] = first / (known + 1e-9)
        variances[:, self.numeric] = np.maximum(second / (known + 1e-9) - means[:, self.numeric] ** 2, 0)
        return Mixture(sizes, labels, chances, means + self.centre, variances + self.floor)
