"""How well points in the plane match a mixture of Gaussians."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from zoo.core.errors import InputError
from zoo.metrics.checks import as_finite_rows, as_rows

BINS_PER_AXIS = 30
PSEUDOCOUNT = 0.5
LEAST_SHARE_OF_A_MODE = 0.2  # of an equal share
RAYLEIGH_MEDIAN = np.sqrt(2 * np.log(2))


def symmetric_kl(a: ArrayLike, b: ArrayLike, extent: float = 3.0) -> float:
    """KL(a‖b) + KL(b‖a) between 30×30 histograms on [−extent, extent]², with half a count per bin.

    Points that are outside the square, or not finite, share one more bin. Two draws of 10,000
    points from the ring score about 0.036.
    """
    p, q = (_smoothed_histogram(as_rows("points", points, 2), extent) for points in (a, b))
    return float((p - q) @ np.log(p / q))


def wasserstein(a: ArrayLike, b: ArrayLike, extent: float = 3.0) -> float:
    """The exact earth mover's distance between 30×30 histograms of `a` and `b` on [−extent, extent]².

    A point outside the square is counted at the nearest edge, and the difference between the two
    sets' mean distances from the square is added, so the result grows as a generator runs away.
    It is infinite if any point is not finite.
    """
    sets = [as_rows("points", points, 2).astype(np.float64) for points in (a, b)]
    if not all(np.isfinite(points).all() for points in sets):
        return float("inf")
    shares, overshoots = [], []
    for points in sets:
        clipped = points.clip(-extent, extent)
        shares.append(_counts(clipped, extent) / len(points))
        overshoots.append(np.linalg.norm(points - clipped, axis=1).mean())
    bin_width = 2 * extent / BINS_PER_AXIS
    inside = bin_width * _cheapest_transport(shares[0] - shares[1])
    return float(inside + abs(overshoots[0] - overshoots[1]))


def mode_statistics(points: ArrayLike, centres: ArrayLike, sigma: float) -> dict[str, float]:
    """Compares `points` with equally likely Gaussians of deviation `sigma`, each with its nearest centre.

    - `modes`: the centres that hold, within 3σ, at least a fifth of an equal share of all points.
    - `within_3_sigma`: the share of points that near to a centre; 0.989 for a perfect sampler.
    - `worst_share_error`: among those points, the largest relative deviation of a mode's share
      from equal; at least 1 if a mode is empty.
    - `sigma_ratio`: the median distance of all points from their centres, over a perfect
      sampler's. With a mean, a few strays would hide modes that have shrunk.
    """
    if not sigma > 0:
        raise InputError(f"sigma must be positive, not {sigma}.")
    points = as_rows("points", points, 2).astype(np.float64)
    centres = as_finite_rows("centres", centres, 2)
    distances = np.linalg.norm(points[:, None] - centres, axis=-1) / sigma
    distances[np.isnan(distances)] = np.inf
    nearest, radii = distances.argmin(axis=1), distances.min(axis=1)
    held = np.bincount(nearest[radii <= 3], minlength=len(centres))
    return {
        "modes": int(np.sum(held * len(centres) >= LEAST_SHARE_OF_A_MODE * len(points))),
        "within_3_sigma": float(held.sum() / len(points)),
        "worst_share_error": float(np.abs(held * len(centres) / max(int(held.sum()), 1) - 1).max()),
        "sigma_ratio": float(np.median(radii) / RAYLEIGH_MEDIAN),
    }


def _counts(points: np.ndarray, extent: float) -> np.ndarray:
    if not extent > 0:
        raise InputError(f"extent must be positive, not {extent}.")
    edges = np.linspace(-extent, extent, BINS_PER_AXIS + 1)
    return np.histogram2d(points[:, 0], points[:, 1], bins=(edges, edges))[0]


def _smoothed_histogram(points: np.ndarray, extent: float) -> np.ndarray:
    inside = _counts(points, extent)
    counts = np.append(inside, len(points) - inside.sum()) + PSEUDOCOUNT
    return counts / counts.sum()


def _cheapest_transport(surplus: np.ndarray) -> float:
    """The least cost, in bin widths, of levelling a grid whose entries sum to zero.

    Under a metric cost the mass that two histograms share stays put. Moving only their difference
    leaves a linear programme with at most a quarter of the variables, and usually far fewer.
    """
    sources, sinks = np.argwhere(surplus > 0), np.argwhere(surplus < 0)
    if not len(sources) or not len(sinks):
        return 0.0
    leaving = scipy.sparse.kron(scipy.sparse.eye(len(sources)), np.ones((1, len(sinks))))
    arriving = scipy.sparse.kron(np.ones((1, len(sources))), scipy.sparse.eye(len(sinks)))
    # The solver's tolerances are absolute, so the average bin is given a mass of about one.
    scale = surplus.size / np.abs(surplus).sum()
    plan = scipy.optimize.linprog(
        np.linalg.norm(sources[:, None] - sinks, axis=-1).ravel(),
        A_eq=scipy.sparse.vstack([leaving, arriving]),
        b_eq=scale * np.concatenate([surplus[surplus > 0], -surplus[surplus < 0]]),
        options={"presolve": False},
    )
    if not plan.success:
        raise RuntimeError(f"The transport problem was not solved: {plan.message}")
    return plan.fun / scale
