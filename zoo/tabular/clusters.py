"""Clusters of rows: a mixture of independent columns, grown by splitting while the data supports it.

Every decision compares likelihoods, so no column's unit matters, and a small mode is found whether
it lies near a large one or far away.
"""

from dataclasses import replace

import numpy as np

from zoo.core.errors import InputError
from zoo.tabular.mixture import Mixture, Sample
from zoo.tabular.slots import Slots

MOST_CLUSTERS = 128
"""Each class beyond the first adds one to this."""
MOST_CLASSES = 1000
_FEWEST_ROWS = 12
# A cluster of fewer rows than this is made only on strong evidence, since it comes close to copying them.
_AMPLE_ROWS = 120
# The price of a parameter in a small and in an ample cluster, in units of log(rows). BIC charges a half.
_SMALL_PRICE, _AMPLE_PRICE = 0.55, 0.2
# A gap is this many of the smaller part's deviations wide.
_GAP = 1.5
_ODD_ROWS = 2000
_ROUNDS, _EM_STEPS = 16, 4
_PROPOSALS, _SPLIT_STEPS = 8, 8


def find_clusters(
    x: np.ndarray, labels: np.ndarray, slots: Slots, seed: int, most: int = MOST_CLUSTERS
) -> tuple[Mixture, np.ndarray]:
    """Divides each class into clusters.

    Args:
        x: The rows, [N, columns].
        labels: Each row's class, [N]. All are 0 if there are no classes.
        slots: The columns' slots.
        seed: Seeds the search.
        most: The limit on clusters, where there is one class.

    Returns:
        The mixture, and for each row a cluster drawn from its posterior.
    """
    rng = np.random.default_rng(seed)
    size = slots.rows_at_once
    # Every class is in the sample, however rare.
    sample = np.union1d(rng.permutation(len(x))[:size], np.unique(labels, return_index=True)[1])
    rows = Sample.of(x[sample], labels[sample], slots)
    classes = np.unique(labels)
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"The rows have {len(classes):,} classes, and a model takes {MOST_CLASSES:,} at most."
        )
    most += len(classes) - 1
    mixture = _grow(rows.mixture(rows.labels[:, None] == classes, classes), rows, most * 3 // 4, rng)

    def assign(mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
        clusters, fits = [], []
        for start in range(0, len(x), size):
            joint = mixture.log_joint(rows.alike(x[start : start + size], labels[start : start + size]))
            shares, fit = _posterior(joint)
            clusters.append(_draw(shares, rng))
            fits.append(fit)
        return np.concatenate(clusters), np.concatenate(fits)

    if len(sample) < len(x):
        # A sample can miss a rare mode, whose rows are then among those that fit worst.
        odd = np.argsort(assign(mixture)[1])[:_ODD_ROWS]
        usual = np.setdiff1d(sample, odd)
        weights = np.repeat([1, (len(x) - len(odd)) / len(usual)], [len(odd), len(usual)])
        sample = np.concatenate([odd, usual])
        rows = replace(rows.alike(x[sample], labels[sample]), weights=weights)
    mixture = _grow(mixture, rows, most, rng, rare_first=True)
    return mixture, assign(mixture)[0]


def _grow(
    mixture: Mixture, rows: Sample, most: int, rng: np.random.Generator, rare_first: bool = False
) -> Mixture:
    """Splits clusters in rounds, with EM between them. `rare_first` ranks splits by gain per row."""
    idle = 0
    for _ in range(_ROUNDS):
        if len(mixture.sizes) >= most or idle == 2:
            break
        shares = _posterior(mixture.log_joint(rows))[0]
        # Drawn clusters have no sharp borders, which a split would gain from and mistake for structure.
        drawn = _draw(shares, rng)
        splits = []
        for cluster in range(len(mixture.sizes)):
            members = np.flatnonzero(drawn == cluster)
            if len(members) >= 2 * _FEWEST_ROWS:
                gain, part = _best_split(rows.subset(members), rng)
                if gain > 0:
                    splits.append((gain / (part.sum() if rare_first else 1), cluster, members, part))
        room = min(most - len(mixture.sizes), max(len(mixture.sizes) // 2, 4))
        splits = sorted(splits, key=lambda split: -split[0])[:room]
        shares = np.pad(shares, [(0, 0), (0, len(splits))])
        for new, (_, cluster, members, part) in enumerate(splits, len(mixture.sizes)):
            shares[:, cluster], shares[members] = 0, 0
            shares[members, cluster], shares[members, new] = 1 - part, part
        labels = np.append(mixture.labels, mixture.labels[[split[1] for split in splits]])
        before, mixture = len(mixture.sizes), _settle(rows.mixture(shares, labels), rows)
        idle = idle + 1 if len(mixture.sizes) <= before else 0
    return mixture


def _settle(mixture: Mixture, rows: Sample) -> Mixture:
    """Runs EM, and drops the clusters that dwindle, but never the largest of a class."""
    for _ in range(_EM_STEPS):
        peers = np.where(mixture.labels[:, None] == mixture.labels, mixture.sizes, 0)
        kept = mixture.sizes >= np.minimum(_FEWEST_ROWS - 1, peers.max(axis=1))
        mixture = rows.mixture(_posterior(mixture.log_joint(rows)[:, kept])[0], mixture.labels[kept])
    return mixture


def _best_split(rows: Sample, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """The gain in penalised log-likelihood from the best of several splits, and its smaller part."""
    count, label = len(rows.labels), rows.labels[:1]
    whole = rows.mixture(np.ones((count, 1)), label)
    before = whole.log_joint(rows)[:, 0]

    # Each proposal starts from the rows nearest to a seed: one that fits badly, or any.
    worst = np.argsort(before)[[0, _FEWEST_ROWS // 3, _FEWEST_ROWS]]
    seeds = np.append(worst, rng.integers(count, size=_PROPOSALS - len(worst)))
    filled, known, numbers, _ = rows.parts(rows.statistics)
    mean, variance = (whole.means - rows.centre)[0, rows.numeric], whole.variances[0, rows.numeric]
    points = np.concatenate([filled, known * (numbers - mean) / np.sqrt(variance)], axis=1)
    distances = np.sum(points**2, axis=1, keepdims=True) - 2 * points @ points[seeds].T
    reach = [_FEWEST_ROWS] * (_PROPOSALS - 3) + [max(count // n, _FEWEST_ROWS) for n in (8, 3, 2)]
    part = (distances <= np.sort(distances, axis=0)[reach, np.arange(_PROPOSALS)]).astype(float)

    for _ in range(_SPLIT_STEPS):
        halves = rows.mixture(np.concatenate([part, 1 - part], axis=1), np.repeat(label, 2 * _PROPOSALS))
        inside, outside = np.split(halves.log_joint(rows), 2, axis=1)
        part = (1 + np.tanh((inside - outside) / 2)) / 2
    after = np.logaddexp(inside, outside)
    part = np.where(part.mean(axis=0) > 0.5, 1 - part, part)

    # Gains are counted in sampled rows, since those are the evidence.
    sizes, width = part.sum(axis=0), np.sum(known.any(axis=0))
    weight = (rows.weights @ part + 1e-9) / (sizes + 1e-9)
    parameters = np.sum(filled.std(axis=0) > 0) / 2 + 2 * width + 1
    price = np.where(sizes < _AMPLE_ROWS, _SMALL_PRICE, _AMPLE_PRICE) * parameters * np.log(count)
    gains = np.where(
        sizes < _FEWEST_ROWS - 1, -np.inf, rows.weights @ (after - before[:, None]) / weight - price
    )
    # Unless a gap sets it apart, a small cluster gets no credit for what correlations would explain,
    # and pays for its own.
    doubted = np.flatnonzero((gains > 0) & (sizes < _AMPLE_ROWS + 5 * width))
    together = _correlation_gain(rows, [np.ones(count)]) if len(doubted) else 0
    for small, size in zip(doubted, sizes[doubted], strict=True):
        if _is_apart(rows, part[:, small] > 0.5):
            continue
        gains[small] += (_correlation_gain(rows, [part[:, small], 1 - part[:, small]]) - together) / weight[
            small
        ]
        gains[small] -= width * (width - 1) / 4 * size / (size + 2 * width) * np.log(size)
    return float(gains.max()), part[:, gains.argmax()]


def _is_apart(rows: Sample, inside: np.ndarray) -> bool:
    """Whether a gap lies between the rows `inside` and the rest, along the line between their means."""
    if not 0 < inside.sum() < len(inside):
        return False
    _, known, numbers, _ = rows.parts(rows.statistics)
    halves = rows.mixture(np.stack([inside, ~inside], axis=1), rows.labels[:2])
    means, variances = (halves.means - rows.centre)[:, rows.numeric], halves.variances[:, rows.numeric]
    along = known * (numbers - means.mean(axis=0)) @ ((means[0] - means[1]) / variances.sum(axis=0))
    gap = np.quantile(along[inside], 0.1) - np.quantile(along[~inside], 0.98)
    return bool(gap > _GAP * along[inside].std())


def _correlation_gain(rows: Sample, parts: list[np.ndarray]) -> float:
    """The log-likelihood that the `parts` would gain from one correlation matrix that they share."""
    _, known, numbers, _ = rows.parts(rows.statistics)
    scatter = np.zeros((numbers.shape[1],) * 2)
    for part in parts:
        weights = known * (part * rows.weights)[:, None]
        total = weights.sum(axis=0) + 1e-9
        residuals = np.sqrt(weights) * (numbers - np.sum(weights * numbers, axis=0) / total)
        residuals /= np.sqrt(np.sum(residuals**2, axis=0) / total + rows.floor[rows.numeric])
        scatter += residuals.T @ residuals
    scatter += np.eye(len(scatter)) * (1 + len(scatter) / 10)
    scale = np.sqrt(np.diag(scatter))
    return -rows.weights.sum() / 2 * np.linalg.slogdet(scatter / scale / scale[:, None])[1]


def _posterior(joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's share in each cluster, and its log-likelihood."""
    peak = joint.max(axis=1, keepdims=True)
    # Shares that would be subnormal numbers make every later product slow.
    shares = np.exp(np.maximum(joint - peak, -60).astype(np.float32)).astype(np.float64)
    total = shares.sum(axis=1, keepdims=True)
    return shares / total, (peak + np.log(total))[:, 0]


def _draw(shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.argmax(shares.cumsum(axis=1) > rng.random((len(shares), 1)) * (1 - 1e-9), axis=1)
