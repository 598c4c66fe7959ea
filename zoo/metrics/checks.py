"""Checks on the arrays that metrics are given, so that bad input never becomes a fair number."""

import numpy as np
from numpy.typing import ArrayLike

from zoo.core.errors import InputError


def as_rows(name: str, values: ArrayLike, width: int | None = None, at_least: int = 1) -> np.ndarray:
    """`values` as a matrix with a row per sample."""
    rows = np.asarray(values)
    if rows.ndim != 2 or len(rows) < at_least or width not in (None, rows.shape[1]):
        raise InputError(f"{name} must have shape [N, {width or 'D'}] with N ≥ {at_least}, not {rows.shape}.")
    return rows


def as_finite_rows(name: str, values: ArrayLike, width: int | None = None, at_least: int = 1) -> np.ndarray:
    """As `as_rows` with that `name`, `width` and `at_least`, but `values` must be finite too."""
    rows = as_rows(name, values, width, at_least)
    if not np.isfinite(rows).all():
        raise InputError(f"{name} must be finite, but holds NaN or infinity.")
    return rows


def as_probabilities(values: ArrayLike, at_least: int = 1) -> np.ndarray:
    """`values` as `at_least` that many rows, each a distribution."""
    rows = as_finite_rows("probabilities", values, at_least=at_least)
    # The tolerance admits a softmax that was taken in 16 bits.
    if rows.min() < 0 or np.abs(rows.sum(axis=1, dtype=np.float64) - 1).max() > 0.01:
        raise InputError("Each row of probabilities must be a distribution: apply a softmax.")
    return rows


def as_classes(name: str, values: ArrayLike, classes: int, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as class indices, wide enough to be combined without overflow."""
    indices = np.asarray(values)
    if indices.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {indices.shape}.")
    if not np.isin(indices, np.arange(classes)).all():
        raise InputError(f"{name} must be whole numbers from 0 to {classes - 1}.")
    return indices.astype(np.int64)
