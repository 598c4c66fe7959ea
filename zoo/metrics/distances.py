"""How far apart two sets of feature vectors are."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from zoo.core.errors import InputError
from zoo.metrics.checks import as_finite_rows

DISTANCES_PER_BLOCK = 2**24


@dataclass(eq=False)
class Moments:
    """A mean and covariance, accumulated batch by batch in float64.

    Args:
        count: The rows so far.
        mean: Their mean.
        scatter: The sum of their deviations' outer products.
    """

    count: int = 0
    mean: np.ndarray = field(default_factory=lambda: np.zeros(()))
    scatter: np.ndarray = field(default_factory=lambda: np.zeros(()))

    def update(self, batch: ArrayLike) -> Moments:
        """Adds the rows of `batch`, and returns these moments."""
        width = len(self.mean) if self.count else None
        rows = as_finite_rows("features", batch, width).astype(np.float64)
        # Chan's update sums squares about the mean, so a large offset costs no digits.
        batch_mean = rows.mean(axis=0)
        shift = batch_mean - self.mean
        weight = len(rows) / (self.count + len(rows))
        deviations = np.vstack([rows - batch_mean, np.sqrt(self.count * weight) * shift])
        self.scatter = self.scatter + deviations.T @ deviations
        self.mean = self.mean + weight * shift
        self.count += len(rows)
        return self

    @property
    def covariance(self) -> np.ndarray:
        """The sample covariance."""
        if self.count < 2:
            raise InputError(f"A covariance needs at least 2 samples, not {self.count}.")
        return self.scatter / (self.count - 1)


def frechet_distance(a: Moments, b: Moments) -> float:
    """‖μa − μb‖² + tr(Σa + Σb − 2 √(Σa Σb)), for `a` and `b`. On Inception's features it is the FID.

    With Σa = R Rᵀ, the product has the eigenvalues of the symmetric Rᵀ Σb R. They stay real when
    there are fewer samples than features, where a general matrix root fails.
    """
    covariance_a, covariance_b = a.covariance, b.covariance
    if a.mean.shape != b.mean.shape:
        raise InputError(f"The features differ in width: {len(a.mean)} and {len(b.mean)}.")
    # LAPACK's threads wait for each other: on a busy computer, one alone is ten times faster.
    with threadpool_limits(1, "blas"):
        variances, axes = np.linalg.eigh(covariance_a)
        root = axes * _root_of_spectrum(variances)
        shared = _root_of_spectrum(np.linalg.eigvalsh(root.T @ covariance_b @ root)).sum()
    spread = covariance_a.trace() + covariance_b.trace() - 2 * shared
    return float(np.sum((a.mean - b.mean) ** 2) + max(spread, 0))


def precision_recall(
    real_features: ArrayLike, generated_features: ArrayLike, k: int = 3
) -> tuple[float, float]:
    """Precision and recall of `generated_features` against `real_features`, as in Kynkäänniemi et al. (2019).

    A set's manifold is the union of the balls that reach from each member to its k-th neighbour.
    Precision is the share of generated samples on the real manifold; recall is the converse.
    """
    if k < 1:
        raise InputError(f"k must be at least 1, not {k}.")
    real = as_finite_rows("real_features", real_features, at_least=k + 1)
    generated = as_finite_rows("generated_features", generated_features, real.shape[1], k + 1)
    # Distances come from dot products, which lose digits far from the origin.
    origin = real.mean(axis=0, dtype=np.result_type(real, np.float32))
    real, generated = real - origin, generated - origin
    real_reach, generated_reach = _squared_reach(real, k), _squared_reach(generated, k)
    precise, recalled = np.zeros(len(generated), bool), np.zeros(len(real), bool)
    for rows, distances in _squared_distances(generated, real):
        precise[rows] = (distances <= real_reach).any(axis=1)
        recalled |= (distances <= generated_reach[rows, None]).any(axis=0)
    return float(precise.mean()), float(recalled.mean())


def _root_of_spectrum(eigenvalues: np.ndarray) -> np.ndarray:
    """Square roots, with rounding noise set to zero first: a root would magnify it."""
    noise = np.finfo(np.float64).eps * np.abs(eigenvalues).max()
    return np.sqrt(np.where(eigenvalues > noise, eigenvalues, 0))


def _squared_reach(features: np.ndarray, k: int) -> np.ndarray:
    reach = np.empty(len(features), features.dtype)
    for rows, distances in _squared_distances(features, features):
        reach[rows] = np.partition(distances, k, axis=1)[:, k]  # place 0 is the row itself
    return reach


def _squared_distances(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields the matrix of squared distances from `a` to `b`, a block of rows at a time."""
    norms_a, norms_b = np.einsum("ij,ij->i", a, a), np.einsum("ij,ij->i", b, b)
    height = max(DISTANCES_PER_BLOCK // len(b), 1)
    for start in range(0, len(a), height):
        rows = slice(start, start + height)
        yield rows, (norms_a[rows, None] + norms_b - 2 * a[rows] @ b.T).clip(min=0)
