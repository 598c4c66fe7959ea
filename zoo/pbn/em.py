"""Fits a mixture of Student-t components to coded rows, by expectation maximisation.

One such fit depends much on its start. The mixture is therefore the mean of several, each from k-means
on other random weights of the columns.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special

DEGREES_OF_FREEDOM = 8
_COMPONENTS_OF_A_FIT, _MOST_FITS, _ROWS_OF_A_FIT = 64, 16, 12_000
_ROWS_PER_COMPONENT, _FEWEST_ROWS = 12, 1.5
_K_MEANS_STEPS, _EM_STEPS = 4, 3
# A component leans on what all of them have in common, as if that were so many rows.
_PRIOR_ROWS = 10
# What they have in common leans on a sphere, as if that were so many rows for each column.
_SPHERE_ROWS = 0.1
# The least variance in any direction, which bounds the density where columns are constant or collinear.
_RIDGE = 1e-4
_VAST = 20
_DONORS = 2000


class Components(NamedTuple):
    """The parameters of `zoo.pbn.mixture.StudentMixture`. Each has the components as its first axis."""

    labels: np.ndarray
    log_weights: np.ndarray
    """Within the component's class."""
    means: np.ndarray
    whiteners: np.ndarray
    """A, triangular, such that (z − mean)·A is standard."""
    rest_precisions: np.ndarray
    """In each of the directions that the projection discards."""
    log_chances: np.ndarray
    """Of each slot."""


@dataclass(frozen=True)
class Rows:
    """What the components are fitted to.

    Args:
        z: The projected numbers.
        rest: The squared length of what the projection discards of each row.
        slots: The one-hot slots.
        labels: Each row's class.
        noise: The covariance that dither adds to z.
        rest_noise: The variance that it adds in each discarded direction.
        size: How many numbers a row has before the projection.
        slot_sizes: How many slots each column has.
    """

    z: np.ndarray
    rest: np.ndarray
    slots: sparse.csr_array
    labels: np.ndarray
    noise: np.ndarray
    rest_noise: float
    size: int
    slot_sizes: np.ndarray

    @classmethod
    def of(
        cls,
        numbers: np.ndarray,
        basis: np.ndarray,
        dither: np.ndarray,
        slots: np.ndarray,
        slot_sizes: np.ndarray,
        labels: np.ndarray,
    ) -> Self:
        """From centred `numbers` with the variances `dither`, projected on `basis`, and the other fields."""
        z, (count, columns) = numbers @ basis, slots.shape
        filled = (np.ones(slots.size, np.float32), slots.ravel(), columns * np.arange(count + 1))
        return cls(
            z,
            np.sum((numbers - z @ basis.T) ** 2, axis=1),
            sparse.csr_array(filled, shape=(count, slot_sizes.sum())),
            labels,
            basis.T * (dither + _RIDGE) @ basis,
            _RIDGE + dither.sum() / max(len(dither), 1),
            len(basis),
            slot_sizes,
        )

    def subset(self, chosen: np.ndarray) -> Self:
        """Only the `chosen` rows."""
        return replace(self, **{name: vars(self)[name][chosen] for name in ("z", "rest", "slots", "labels")})


def filled_in(numbers: np.ndarray, missing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`numbers`, with the `missing` ones taken from the nearest rows among some that `rng` picks."""
    from sklearn.impute import KNNImputer

    if not missing.any():
        return numbers
    holed = np.where(missing, np.nan, numbers)
    donors = holed[rng.permutation(len(holed))[:_DONORS]]
    return KNNImputer(n_neighbors=3, keep_empty_features=True).fit(donors).transform(holed)


def principal_axes(numbers: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal columns for the `count` directions in which the centred `numbers` vary most."""
    from sklearn.utils.extmath import randomized_svd

    if count == numbers.shape[1]:
        return np.eye(count, dtype=numbers.dtype)
    padded = np.pad(numbers, [(0, max(count - len(numbers), 0)), (0, 0)])
    return randomized_svd(padded, count, n_iter=3, random_state=0)[2].T


def spread_over_classes(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The indices of about `count` of `labels` at most, by `rng`. A large class gives up rows first."""
    classes = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    return np.concatenate([own[: max(count // len(classes), _ROWS_PER_COMPONENT)] for own in classes])


def fit(rows: Rows, most_components: int, rng: np.random.Generator) -> Components:
    """A mixture of at most `most_components` for `rows`, by `rng`. It needs room for one in each class."""
    _, counts = np.unique(rows.labels, return_counts=True)
    spare = (
        max(min(_COMPONENTS_OF_A_FIT, most_components) - len(counts), 0)
        * np.sqrt(counts)
        / np.sqrt(counts).sum()
    )
    sizes = np.clip(counts // _ROWS_PER_COMPONENT, 1, 1 + spare.astype(int))
    fits = [
        _one_fit(rows.subset(spread_over_classes(rows.labels, _ROWS_OF_A_FIT, rng)), sizes, rng)
        for _ in range(min(most_components // int(sizes.sum()), _MOST_FITS))
    ]
    joined = Components(*map(np.concatenate, zip(*fits, strict=True)))
    return joined._replace(log_weights=joined.log_weights - np.log(len(fits)))


def _one_fit(rows: Rows, sizes: np.ndarray, rng: np.random.Generator) -> Components:
    shares = _k_means(rows, sizes, rng)
    components = _maximise(rows, shares, shares)
    for _ in range(_EM_STEPS - 1):
        components = _maximise(rows, *_expect(rows, components))
    return components


def _k_means(rows: Rows, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One-hot clusters [rows, components], of which each class has as many as `sizes` says."""
    stretch = np.sqrt(rng.exponential(size=rows.z.shape[1] + len(rows.slot_sizes))).astype(np.float32)
    z = rows.z * stretch[: rows.z.shape[1]]
    slots = (rows.slots * np.repeat(stretch[z.shape[1] :], rows.slot_sizes)).tocsr()
    clusters, classes = np.zeros(len(z), int), np.unique(rows.labels)
    for label, size, first in zip(classes, sizes, np.cumsum(sizes) - sizes, strict=True):
        own = np.flatnonzero(rows.labels == label)
        parts = z[own], slots[own]
        # The rows come in random order, so the first ones serve as seeds.
        members = np.eye(len(own), size, dtype=np.float32)
        for _ in range(_K_MEANS_STEPS):
            centres = [part.T @ members / np.maximum(members.sum(axis=0), 1) for part in parts]
            distances = sum(np.sum(c**2, axis=0) - 2 * (p @ c) for p, c in zip(parts, centres, strict=True))
            members = np.eye(size, dtype=np.float32)[np.argmin(distances, axis=1)]
        clusters[own] = first + members.argmax(axis=1)
    return np.eye(sizes.sum(), dtype=np.float32)[clusters]


def _expect(rows: Rows, components: Components) -> tuple[np.ndarray, np.ndarray]:
    """Each component's share of each row, and that share times the weight that its tails give the row."""
    pairs = zip(components.means, components.whiteners, strict=True)
    white = ((rows.z - mean) @ whitener for mean, whitener in pairs)
    squares = np.stack([np.einsum("ij,ij->i", y, y) for y in white], axis=1)
    squares += np.outer(rows.rest, components.rest_precisions)
    log_dets = np.log(np.einsum("kii->ki", components.whiteners)).sum(axis=1)
    log_dets += (rows.size - rows.z.shape[1]) * np.log(components.rest_precisions) / 2
    logs = components.log_weights + log_dets + rows.slots @ components.log_chances.T
    logs -= (DEGREES_OF_FREEDOM + rows.size) / 2 * np.log1p(squares / DEGREES_OF_FREEDOM)
    shares = special.softmax(np.where(rows.labels[:, None] == components.labels, logs, -np.inf), axis=1)
    shares[shares < 0.01] = 0
    return shares, shares * (DEGREES_OF_FREEDOM + rows.size) / (DEGREES_OF_FREEDOM + squares)


def _maximise(rows: Rows, shares: np.ndarray, weights: np.ndarray) -> Components:
    counts, labels = shares.sum(axis=0), rows.labels[shares.argmax(axis=0)]
    # A component for one stray row would make its like seem normal.
    largest = counts == np.max(counts * (labels[:, None] == labels), axis=1)
    kept = (counts > 0) & (largest | (counts >= _FEWEST_ROWS))
    counts, labels, shares = counts[kept].astype(np.float64), labels[kept], shares[:, kept]
    weights = weights[:, kept] / weights[:, kept].sum(axis=0)
    means, scatters = weights.T @ rows.z, []
    for mean, own in zip(means, weights.T, strict=True):
        deviations = (rows.z[own > 0] - mean).astype(np.float64)
        scatters.append(deviations.T * own[own > 0] @ deviations)
    covariances, rests = _shrunk(rows, counts, np.stack(scatters), rows.rest @ weights)

    usual = (rows.slots.sum(axis=0) + 0.5) / np.repeat(len(shares) + rows.slot_sizes / 2, rows.slot_sizes)
    chances = ((rows.slots.T @ shares).T + usual) / (counts[:, None] + 1)
    parameters = (
        np.log(counts / np.bincount(labels, counts)[labels]),
        means,
        np.linalg.inv(np.linalg.cholesky(covariances)).transpose(0, 2, 1),
        1 / rests,
        np.log(chances),
    )
    return Components(labels, *(each.astype(rows.z.dtype) for each in parameters))


def _shrunk(
    rows: Rows, counts: np.ndarray, covariances: np.ndarray, rests: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The components' `covariances` of z, and variances beyond it, as their `counts` of rows warrant."""
    rank, shares = rows.z.shape[1], counts / counts.sum()
    # A few wild rows make a vast component, which must not swamp what the others have in common.
    totals = np.einsum("kii->k", covariances) + rests + np.trace(rows.noise) + _RIDGE
    shares *= np.minimum(_VAST * np.quantile(totals, 0.75, weights=shares, method="inverted_cdf") / totals, 1)
    common, common_rest = np.tensordot(shares, covariances, 1), shares @ rests
    sphere = (np.trace(common) + common_rest) / max(rows.size, 1)
    trust = counts.sum() / (counts.sum() + _SPHERE_ROWS * rows.size)
    discarded = max(rows.size - rank, 1)
    common = trust * common + (1 - trust) * sphere * np.eye(rank)
    common_rest = trust * common_rest / discarded + (1 - trust) * sphere
    # A tight component takes the common shape at its own size.
    sizes = np.tensordot(covariances, np.linalg.inv(common + rows.noise), 2) / max(rank, 1)
    borrowed = _PRIOR_ROWS / (counts + _PRIOR_ROWS)
    lent = borrowed * (counts * sizes + 2) / (counts + 2)
    return (
        (1 - borrowed)[:, None, None] * covariances + lent[:, None, None] * common + rows.noise,
        (1 - borrowed) * rests / discarded + lent * common_rest + rows.rest_noise,
    )
