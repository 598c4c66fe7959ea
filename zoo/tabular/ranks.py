"""Numbers as normal scores, which are ranks spread like a standard Gaussian."""

from statistics import NormalDist

import numpy as np

from zoo.tabular.slots import is_discrete

KNOTS = 257
REACH = 4.0
SCORES = np.linspace(-REACH, REACH, KNOTS)
"""The normal scores at which a quantile function is stored."""
LEVELS = np.array([NormalDist().cdf(score) for score in SCORES])
_MASSES = np.gradient(LEVELS)
# With fewer numbers than this, a column's fine shape is mostly chance.
_FEWEST_TO_MATCH = 1000
_LARGEST_MOVE = 16


def quantile_knots(column: np.ndarray, clusters: np.ndarray, count: int) -> tuple[np.ndarray, bool]:
    """Each cluster's quantiles of one column.

    Args:
        column: The numbers, with NaN where there is none.
        clusters: The cluster of each.
        count: The number of clusters.

    Returns:
        The quantiles at `SCORES`, [count, KNOTS], and whether they are the only values to draw.
    """
    known = ~np.isnan(column)
    if not known.any():
        return np.zeros((count, KNOTS)), True
    column, clusters = column[known].astype(np.float64), clusters[known]
    sizes = np.bincount(clusters, minlength=count)
    groups = np.split(column[np.argsort(clusters)], np.cumsum(sizes)[:-1])
    knots = np.array([_smooth(np.sort(group if len(group) else column)) for group in groups])
    if len(column) >= _FEWEST_TO_MATCH:
        knots = _matched(knots, sizes, np.sort(column))
    values, repeats = np.unique(column, return_counts=True)
    if is_discrete(repeats):
        return values[np.searchsorted((values[1:] + values[:-1]) / 2, knots)], True
    return np.clip(knots, values[0], values[-1]), False


def normal_scores(column: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The score of each number of `column` under the quantiles `knots`. Ties get their middle rank."""
    values, value = np.unique(knots, return_inverse=True)
    levels = np.bincount(value, LEVELS * _MASSES) / np.bincount(value, _MASSES)
    scores = np.interp(column, values, np.interp(levels, LEVELS, SCORES))
    return np.where(np.isnan(column), np.nan, scores)


def _smooth(ordered: np.ndarray) -> np.ndarray:
    """A line through the means of blocks of neighbouring ranks, whose ends run on as Gaussian tails.

    The blocks narrow as rows grow. Following every row of a small cluster would copy those rows.
    """
    count = len(ordered)
    scores = np.interp((np.arange(count) + 0.625) / (count + 0.25), LEVELS, SCORES)
    blocks = max(round(0.7 * count**0.4), 2)
    block = np.searchsorted(np.linspace(scores[0], scores[-1], blocks + 1)[1:-1], scores)
    _, block, sizes = np.unique(block, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return np.full(KNOTS, ordered[0])
    at, means = (np.bincount(block, values) / sizes for values in (scores, ordered))
    slopes = np.diff(means) / np.diff(at)
    tails = slopes[0] * np.minimum(SCORES - at[0], 0) + slopes[-1] * np.maximum(SCORES - at[-1], 0)
    return np.interp(SCORES, at, means) + tails


def _matched(knots: np.ndarray, sizes: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Gives the clusters together the fine shape of the whole column, which smoothing took from each."""
    order, masses = np.argsort(knots, axis=None, kind="stable"), np.outer(sizes, _MASSES).ravel()
    ranks = np.empty(knots.size)
    ranks[order] = np.cumsum(masses[order]) - masses[order] / 2
    matched = np.interp(ranks - 0.5, np.arange(len(ordered)), ordered).reshape(knots.shape)
    # The bounds keep a knot from crossing a gap between modes.
    padded = np.pad(knots, [(0, 0), (_LARGEST_MOVE, _LARGEST_MOVE)], "edge")
    return np.clip(matched, padded[:, :KNOTS], padded[:, -KNOTS:])
