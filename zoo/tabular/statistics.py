"""All that is measured on the training rows before any network sees them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from zoo.tabular.clusters import MOST_CLUSTERS, find_clusters
from zoo.tabular.exclusions import find_exclusions
from zoo.tabular.mixture import Mixture
from zoo.tabular.ranks import LEVELS, SCORES, normal_scores, quantile_knots
from zoo.tabular.slots import Slots

# A cluster's own correlations count as much as the pooled ones once it has this many rows for each column.
_PRIOR_ROWS = 2.0 ** np.arange(-6, 12)
_POOLED_ROWS = 6
# The square of the number of standard errors within which a correlation is put down to chance.
_CHANCE = 4


@dataclass(frozen=True, eq=False)
class RowStatistics:
    """The rows as clusters, each with its own marginals and a Gaussian copula.

    Args:
        slots: The values of each column that are treated as categories.
        mixture: The clusters.
        knots: Each cluster's quantiles of each column, [K, columns, KNOTS].
        discrete: For each column, whether only the knots themselves are valid values.
        correlations: Within each cluster, between the normals that pick each column's slot and then
            the normal scores of its numbers, [K, 2 columns, 2 columns].
        exclusions: Some slots, and which pairs of them never share a row.
    """

    slots: Slots
    mixture: Mixture
    knots: np.ndarray
    discrete: np.ndarray
    correlations: np.ndarray
    exclusions: tuple[np.ndarray, np.ndarray]

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        labels: np.ndarray | None,
        categories: Sequence[int],
        seed: int,
        label_column: int | None = None,
        most_clusters: int = MOST_CLUSTERS,
    ) -> Self:
        """Measures the rows `x`.

        Args:
            x: float32 [N, columns], with NaN for a missing cell.
            labels: Each row's class as an index, if there are classes.
            categories: For each column, the number of its categories, or 0 for a number.
            seed: Seeds the search for clusters.
            label_column: The column of `x` that repeats the labels, if one does.
            most_clusters: As for `find_clusters`.
        """
        slots = Slots.fit(x, categories)
        labels = np.zeros(len(x), int) if labels is None else labels
        mixture, clusters = find_clusters(x, labels, slots, seed, most_clusters)
        mixture = replace(mixture, chances=_shrunk_chances(mixture, slots))
        if label_column is not None:
            # A cluster draws its own class, and no other.
            own = np.nan_to_num(slots.values, nan=-1) == mixture.labels[:, None]
            chances = np.where(slots.columns == label_column, np.maximum(own, 1e-30), mixture.chances)
            mixture = replace(mixture, chances=chances)
        pieces = np.array_split(x, math.ceil(len(x) / slots.rows_at_once))
        numbers = np.concatenate([slots.split(piece)[1] for piece in pieces])
        count = len(mixture.sizes)
        each, discrete = zip(*(quantile_knots(column, clusters, count) for column in numbers.T), strict=True)
        knots = np.stack(each, axis=1).astype(np.float32)
        correlations = _correlations(x, clusters, slots, mixture.chances, knots)
        exclusions = find_exclusions(x, slots, np.average(mixture.chances, 0, mixture.sizes))
        return cls(slots, mixture, knots, np.array(discrete), correlations, exclusions)


def _shrunk_chances(mixture: Mixture, slots: Slots) -> np.ndarray:
    """Pulls a column's chances towards its overall rates, as far as clusters agree (empirical Bayes)."""
    from scipy.special import gammaln

    def shrunk(counts: np.ndarray) -> np.ndarray:
        prior = _PRIOR_ROWS[:, None, None] * counts.sum(axis=0) / counts.sum()
        evidence = np.sum(gammaln(counts + prior) - gammaln(prior), axis=2)
        evidence -= gammaln((counts + prior).sum(axis=2)) - gammaln(prior.sum(axis=2))
        counts = counts + prior[evidence.sum(axis=1).argmax()]
        return counts / counts.sum(axis=1, keepdims=True)

    columns = np.split(mixture.chances * mixture.sizes[:, None], np.cumsum(slots.sizes)[:-1], axis=1)
    return np.concatenate([shrunk(counts) for counts in columns], axis=1)


def _slot_scores(chances: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean of a standard normal that picks each of a column's slots, and the variance of those means."""
    borders = np.interp(np.cumsum(chances)[:-1], LEVELS, SCORES)
    density = np.pad(np.exp(-(borders**2) / 2) / math.sqrt(2 * math.pi), 1)
    means = np.clip(-np.diff(density) / chances, SCORES[0], SCORES[-1])
    return means, chances @ means**2


def _correlations(
    x: np.ndarray, clusters: np.ndarray, slots: Slots, chances: np.ndarray, knots: np.ndarray
) -> np.ndarray:
    """Each pair of normals is measured on the rows that show both, and shrunk to the clusters' mean."""
    width = 2 * len(slots.sizes)
    own, pairs = np.zeros((2, len(knots), width, width))
    for cluster in range(len(knots)):
        filled, numbers = slots.split(x[np.flatnonzero(clusters == cluster)[: slots.rows_at_once]])
        starts = np.cumsum([0, *slots.sizes[:-1]])
        means, shown = zip(*map(_slot_scores, np.split(chances[cluster], starts[1:])), strict=True)
        picks = np.add.reduceat(filled * np.concatenate(means), starts, axis=1)
        scores = np.column_stack([picks, *map(normal_scores, numbers.T, knots[cluster], strict=True)])
        known, scores = 1.0 - np.isnan(scores), np.nan_to_num(scores)
        squares = (scores**2).T @ known
        # A slot shows only a part of its normal, which weakens both correlations and their evidence.
        shown = np.outer(*[np.append(shown, np.ones(len(shown)))] * 2)
        own[cluster] = np.clip(scores.T @ scores / np.sqrt(squares * squares.T * shown + 1e-12), -1, 1)
        pairs[cluster] = known.T @ known * shown
    evidence = pairs.sum(axis=0)
    pooled = np.sum(own * pairs, axis=0) / (evidence + 1e-9)
    # A slot's correlation is dropped if chance explains it. It could spoil those of the numbers.
    is_pick = np.arange(width) < width // 2
    doubt = np.where(is_pick | is_pick[:, None], _CHANCE, 0) / (evidence * pooled**2 + 1e-9)
    trust = np.maximum(1 - doubt, 0)
    own, pooled = own * trust, pooled * trust
    prior = _POOLED_ROWS * max(int(np.sum(pairs.sum(axis=0).diagonal() > 0.1 * len(x))), 1)
    shrunk = (pairs * own + prior * pooled) / (pairs + prior)
    # Correlations that were measured pair by pair may have negative eigenvalues.
    values, vectors = np.linalg.eigh(np.where(np.eye(width, dtype=bool), 1, shrunk))
    return (vectors * np.maximum(values, 1e-6)[:, None]) @ vectors.transpose(0, 2, 1)
