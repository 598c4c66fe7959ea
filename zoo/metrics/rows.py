"""How alike two sets of rows are. `zoo.metrics.row_space` says what rows and `categories` are."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from zoo.metrics.row_space import Embedding, Regions, at_most, one_hot_bins

_MOST_ROWS, _MOST_FOR_REGIONS, _FOLDS, _MOST_REPEATS = 20_000, 50_000, 3, 3
_MOST_CELLS, _MOST_TREE_CATEGORIES = 2_000_000, 255
_MOST_QUERIES, _SUBSETS = 2_000, 8
_PSEUDOCOUNT = 0.5
# A share counts as missed when it is under half of what is due, and chance is less likely than this to do so.
_CHANCE = 1e-4


def detection(a: np.ndarray, b: np.ndarray, categories: Sequence[int]) -> float:
    """The cross-validated AUC of boosted trees at telling as many rows of `a` from rows of `b`.

    0.5 means that they can't be told apart. Far less than that means that one set holds copies of the other.
    """
    count = min(len(a), len(b), _MOST_ROWS)
    # On a few hundred rows, one choice of rows and folds is off by up to 0.1.
    seeds = range(int(np.clip(1_000 // count, 1, _MOST_REPEATS)))
    return float(np.mean([_detection(a, b, categories, count, seed) for seed in seeds]))


def _detection(a: np.ndarray, b: np.ndarray, categories: Sequence[int], count: int, seed: int) -> float:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    x = np.vstack([at_most(count, a, 2 * seed), at_most(count, b, 2 * seed + 1)]).astype(np.float64)
    # The trees can't bin a column that a fold has no values of, so a missing cell is below all the others.
    x = np.where(np.isnan(x), np.nanmin(x, axis=0, initial=0) - 1, x)
    trees = HistGradientBoostingClassifier(
        categorical_features=[0 < size < _MOST_TREE_CATEGORIES for size in categories],
        min_samples_leaf=int(np.clip(count // 10, 1, 20)),
        random_state=0,
    )
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    y = np.repeat([0, 1], count)
    # The trees' threads wait for each other, so on a busy computer one alone is many times faster.
    with threadpool_limits(1, "openmp"):
        return float(cross_val_score(trees, x, y, cv=folds, scoring="roc_auc", error_score="raise").mean())


def column_distances(real: np.ndarray, other: np.ndarray, categories: Sequence[int]) -> np.ndarray:
    """For each column, the Kolmogorov–Smirnov distance of numbers or the total variation of categories.

    Missing cells are one more category, or a number above all the others.
    """
    distances = []
    for size, a, b in zip(categories, real.T, other.T, strict=True):
        values, codes = np.unique(np.concatenate([a, b]), return_inverse=True)
        p, q = (np.bincount(part, minlength=len(values)) / len(part) for part in np.split(codes, [len(a)]))
        distances.append(np.abs(p - q).sum() / 2 if size else np.abs(np.cumsum(p - q)).max())
    return np.array(distances)


def dependence_distances(real: np.ndarray, other: np.ndarray, categories: Sequence[int]) -> np.ndarray:
    """For each pair of columns, in the order of `np.triu_indices(columns, 1)`, how its dependence differs.

    A pair's dependence is its table of joint shares less the product of its margins, so an error in one
    column alone hardly counts. The result is half the sum of the two tables' absolute differences.
    """
    columns = real.shape[1]
    count = min(_MOST_ROWS, _MOST_CELLS // columns)
    real = at_most(count, real)

    def dependence(rows: np.ndarray) -> np.ndarray:
        bins = one_hot_bins(real, rows, categories).reshape(len(rows), -1)
        bins -= bins.mean(axis=0)
        return bins.T @ bins / len(rows)

    gaps = np.abs(dependence(real) - dependence(at_most(count, other)))
    gaps = gaps.reshape(columns, len(gaps) // columns, columns, -1).sum(axis=(1, 3), dtype=np.float64)
    return gaps[np.triu_indices(columns, 1)] / 2


def are_missed(real_counts: np.ndarray, other_counts: np.ndarray) -> np.ndarray:
    """Which groups hold under half their share of the other rows, by more than chance explains."""
    from scipy import stats

    due = other_counts.sum() / (real_counts.sum() + other_counts.sum())
    chance = stats.binom.cdf(other_counts, real_counts + other_counts, due)
    return (other_counts / other_counts.sum() < real_counts / real_counts.sum() / 2) & (chance < _CHANCE)


def find_regions(real: np.ndarray, categories: Sequence[int]) -> Regions:
    """The regions of the real rows, or of a sample where they are very many."""
    return Regions(at_most(_MOST_FOR_REGIONS, real), categories)


def copies(real: np.ndarray, other: np.ndarray | None = None) -> np.ndarray:
    """Which rows of `other` equal a real row in every column, or which of `real` equal another one."""
    import pandas as pd

    def hashes(rows: np.ndarray) -> pd.Series:
        return pd.util.hash_pandas_object(pd.DataFrame(rows.astype(np.float64) + 0), index=False)

    known = hashes(real)
    return (known.duplicated(keep=False) if other is None else hashes(other).isin(known)).to_numpy()


def nearest_distance(real: np.ndarray, other: np.ndarray | None, categories: Sequence[int]) -> float:
    """The median distance from a row of `other`, or without it from a real row, to the nearest real one."""
    real = at_most(_MOST_FOR_REGIONS, real)
    embed = Embedding(real, categories)
    queries = real[:_MOST_QUERIES] if other is None else at_most(_MOST_QUERIES, other)
    return float(np.median(_distances(embed(real), embed(queries), 2 if other is None else 1)))


def nearer_to_training(
    training: np.ndarray, held_out: np.ndarray, other: np.ndarray, categories: Sequence[int]
) -> float:
    """The share of `other` that lies nearer to training rows than to as many held-out ones. Ties count half.

    It is 0.5 for a model that has memorised nothing.
    """
    count = min(len(training), len(held_out), _MOST_ROWS // 4)
    training = at_most(_SUBSETS * count, training)
    embed = Embedding(training, categories)
    queries = embed(at_most(_MOST_QUERIES, other))
    to_held_out = _distances(embed(at_most(count, held_out)), queries)
    subsets = embed(training[: len(training) // count * count]).reshape(-1, count, queries.shape[1])
    margins = [np.round(to_held_out - _distances(subset, queries), 5) for subset in subsets]
    return float(np.mean(np.sign(margins)) + 1) / 2


def _distances(points: np.ndarray, queries: np.ndarray, rank: int = 1) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=rank, algorithm="brute").fit(points).kneighbors(queries)[0][:, -1]


class RowScore:
    """A quick score of drawn rows, for choosing a checkpoint. No shift or scale of a column changes it.

    It is minus the sum of three errors: the mean column distance, the mean dependence distance, and the
    symmetric KL divergence between the shares of the modes, of their regions' inner and outer halves, and
    of the strays. The last makes a lost mode of 1% cost 0.03 to 0.1, where a distance gives 0.01 at most.

    Args:
        real: Real rows, enough of them to hold the rare modes.
        categories: For each column, the number of its categories, or 0.
    """

    def __init__(self, real: np.ndarray, categories: Sequence[int]) -> None:
        self.real, self.categories = at_most(_MOST_FOR_REGIONS, real), categories
        self.regions = find_regions(self.real, categories)
        self.modes = self.regions.joined(np.ones(len(self.regions), bool))
        self.counts = self._counts(self.real)

    def __call__(self, drawn: np.ndarray) -> dict[str, float]:
        """`score`, of which more is better, and its parts."""
        if np.isinf(drawn).any() or np.isnan(drawn).all():
            return {"score": -np.inf}
        both = (self.counts, self._counts(drawn))
        least = _PSEUDOCOUNT / max(len(self.real), len(drawn))
        p, q = (2 * counts / counts.sum() + least for counts in both)
        pairs = dependence_distances(self.real, drawn, self.categories)
        errors = {
            "mode_divergence": float((p - q) @ np.log(p / q)),
            "shape_error": float(column_distances(self.real, drawn, self.categories).mean()),
            "dependence_error": float(pairs.mean()) if len(pairs) else 0.0,
        }
        return {"score": -sum(errors.values()), **errors}

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        """Counts each row twice: by its half of a region, and by its whole mode."""
        region, inner = self.regions(rows)
        counts = np.bincount(2 * region + inner, minlength=2 * len(self.regions) + 1)
        modes = self.modes @ counts[:-1].reshape(-1, 2).sum(axis=1)
        return np.concatenate([counts, modes, counts[-1:]])
