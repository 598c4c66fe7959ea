"""Pairs of slots that never share a row, such as a town and another state (structural zeros)."""

import math

import numpy as np

from zoo.tabular.slots import Slots

# The pairs are counted among the commonest slots, and cost the square of their number to check.
_MOST_SLOTS = 512


def find_exclusions(x: np.ndarray, slots: Slots, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Finds the pairs that would have met by chance, were they independent.

    Args:
        x: The rows.
        slots: Their columns' slots.
        rates: About the share of rows that fill each slot.

    Returns:
        The indices of at least one slot, and for each pair of those whether they exclude each other.
    """
    common = np.argsort(-rates * (1 - rates), kind="stable")[:_MOST_SLOTS]
    together = np.zeros((len(common), len(common)))
    for start in range(0, len(x), slots.rows_at_once):
        filled = slots.split(x[start : start + slots.rows_at_once])[0][:, common].astype(np.float32)
        together += filled.T @ filled
    expected = np.outer(together.diagonal(), together.diagonal()) / len(x)
    # A pair stays apart by chance with probability exp(−expected), so hardly one of all pairs will.
    excluded = (together == 0) & (expected > 1 + 2 * math.log(len(common)))
    excluded &= slots.columns[common, None] != slots.columns[common]
    involved = np.flatnonzero(excluded.any(axis=0)) if excluded.any() else np.arange(1)
    return common[involved], excluded[np.ix_(involved, involved)]
