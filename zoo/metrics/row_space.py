"""Rows of numbers and categories as bins, points and regions, none of which a shift or a scale changes.

A row has one element for each column, which is NaN for a missing cell. `categories` gives, for each column,
the number of its categories, whose codes start at 0, or 0 for a column of numbers.
"""

from collections.abc import Sequence

import numpy as np

_BINS, _COMMON_CATEGORIES = 6, 30
# Beyond this many spreads from the median a number is compressed, so that a long tail takes little room.
_LINEAR_REACH = 30
_MOST_REGIONS, _ROWS_PER_REGION, _SMALLEST_REGION = 64, 20, 3
# A row is a stray if it is this many times as far from its region's centre as the region's outer real rows.
_STRAY_REACH = 1.5


def at_most(count: int, rows: np.ndarray, seed: int = 0) -> np.ndarray:
    """A random `count` of the rows, or all of them, in a random order."""
    return rows[np.random.default_rng(seed).permutation(len(rows))[:count]]


def _commonest(column: np.ndarray, count: int) -> np.ndarray:
    codes, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return codes[np.argsort(-counts, kind="stable")[:count]]


def one_hot_bins(real: np.ndarray, rows: np.ndarray, categories: Sequence[int]) -> np.ndarray:
    """float32 [rows, columns, bins]: each cell's sixth of the real numbers, or its common category.

    The last two bins hold all other categories, and the missing cells.
    """
    bins = np.empty(rows.shape, np.intp)
    for place, (known, column) in enumerate(zip(real.T, rows.T, strict=True)):
        known = known[~np.isnan(known)]
        if categories[place] or not len(known):
            bins[:, place] = _BINS
            for code, value in enumerate(_commonest(known, _BINS)):
                bins[column == value, place] = code
        else:
            edges = np.quantile(known, np.arange(1, _BINS) / _BINS, method="lower")
            bins[:, place] = np.searchsorted(edges, column)
    bins[np.isnan(rows)] = _BINS + 1
    return np.eye(_BINS + 2, dtype=np.float32)[bins]


class Embedding:
    """Makes rows points, with numbers in units of their real spread and categories one-hot.

    Args:
        real: The rows that set the units.
        categories: For each column, the number of its categories, or 0.
    """

    def __init__(self, real: np.ndarray, categories: Sequence[int]) -> None:
        self.common = {c: _commonest(real[:, c], _COMMON_CATEGORIES) for c in np.flatnonzero(categories)}
        self.gaps = np.isnan(real).any(axis=0)
        self.numeric = (np.asarray(categories) == 0) & ~np.isnan(real).all(axis=0)
        numbers = real[:, self.numeric].astype(np.float64)
        low, self.centre, high = np.nanquantile(numbers, [0.16, 0.5, 0.84], axis=0).reshape(3, -1)
        # Quantiles ignore a far mode, which would otherwise flatten the near ones. A spike makes them equal.
        spread = np.where(high > low, (high - low) / 2, np.nanstd(numbers, axis=0))
        self.spread = np.where(spread > 0, spread, 1)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """float64 [rows, dimensions]."""
        scaled = (rows[:, self.numeric] - self.centre) / self.spread
        numbers = np.nan_to_num(_LINEAR_REACH * np.arcsinh(scaled / _LINEAR_REACH))
        one_hot = [rows[:, [place]] == codes for place, codes in self.common.items()]
        return np.hstack([numbers, *one_hot, np.isnan(rows[:, self.gaps]), np.zeros((len(rows), 1))])


class Regions:
    """The real rows' modes, as the cells that k-means finds. A large mode is made of several.

    Args:
        real: The real rows.
        categories: For each column, the number of its categories, or 0.
    """

    def __init__(self, real: np.ndarray, categories: Sequence[int]) -> None:
        from sklearn.cluster import KMeans

        self.embed = Embedding(real, categories)
        points = self.embed(real)
        distinct = len(np.unique(points[: 50 * _MOST_REGIONS], axis=0))
        count = max(min(_MOST_REGIONS, len(real) // _ROWS_PER_REGION, distinct), 1)
        found = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(points)
        sizes = np.bincount(found.labels_, minlength=count)
        self.centres = found.cluster_centers_[sizes >= sizes.max().clip(max=_SMALLEST_REGION)]
        nearest, distance = self._nearest(points)
        radii = [np.quantile(distance[nearest == region], [0.5, 0.95]) for region in range(len(self))]
        # The margin keeps rounding errors from deciding, where all of a region's rows are equal.
        self.core, self.reach = np.transpose(radii) * [[1], [_STRAY_REACH]] + 1e-3

    def __len__(self) -> int:
        return len(self.centres)

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's region, which is `len(self)` for a stray, and whether it lies in its inner half."""
        nearest, distance = self._nearest(self.embed(rows))
        return np.where(distance <= self.reach[nearest], nearest, len(self)), distance <= self.core[nearest]

    def joined(self, among: np.ndarray) -> np.ndarray:
        """Groups of neighbouring regions, as a 0/1 matrix [groups, regions]. Only those `among` take part."""
        from scipy.sparse.csgraph import connected_components
        from scipy.spatial.distance import cdist

        touch = cdist(self.centres, self.centres) <= self.reach[:, None] + self.reach
        groups = connected_components(touch & among & among[:, None], directed=False)[1]
        return (np.unique(groups[among])[:, None] == groups).astype(int)

    def _nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.metrics import pairwise_distances_argmin_min

        return pairwise_distances_argmin_min(points, self.centres)
