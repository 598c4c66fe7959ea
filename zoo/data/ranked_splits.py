"""Splits with exact shares: the PBN paper's random one, and those that runs of release 0.1.0 keep."""

import os
import zlib

import numpy as np

from zoo.core.errors import InputError
from zoo.data.listing import TEST, TRAIN, UNUSED, VALIDATION

# Below this, release 0.1.0 went by the ranks of the speakers' positions.
FEW_SPEAKERS = 100

Edges = tuple[float, float]


def shuffled(members: np.ndarray, name: str, seed: int) -> np.ndarray:
    """The `members` of a class, in an order by `seed` and its `name`, which no other class changes."""
    # Unlike Generator, RandomState gives the same numbers in every NumPy release.
    return np.random.RandomState([seed % 2**32, zlib.crc32(os.fsencode(name))]).permutation(members)


def by_speaker(speakers: np.ndarray, edges: Edges) -> np.ndarray:
    """A part for each example, by where its entry in `speakers` falls among the `edges`."""
    positions, ranks = np.unique(speakers, return_inverse=True)
    if len(positions) < FEW_SPEAKERS:
        return by_rank(len(positions), edges)[ranks]
    return np.select([speakers < edges[0], speakers < edges[1]], [TEST, VALIDATION], TRAIN)


def by_rank(count: int, edges: Edges) -> np.ndarray:
    """The parts of `count` examples in a row, in the shares that `edges` give."""
    test, validation = _held_out_sizes(count, edges)
    ranks = np.arange(count)
    return np.select([ranks < test, ranks < test + validation], [TEST, VALIDATION], TRAIN)


def by_count(count: int, edges: Edges, train: int | None, validation: int | None, subject: str) -> np.ndarray:
    """The same for the `count` examples of `subject`, with `train` and `validation` as sizes if given."""
    exact, (test, usual) = bool(train or validation), _held_out_sizes(count, edges)
    validation = usual and (validation or usual)
    train = train or max(1, count - validation - test)
    rest = count - train - validation
    if rest < min(test, 1) and exact:
        raise InputError(
            f"{subject} has {count} examples to split, too few for {train} in training and "
            f"{validation} in validation{', and some to test' if test else ''}. "
            "Lower `train_per_class` or `validation_per_class`."
        )
    sizes = [train, validation, max(rest, 0)]
    return np.repeat([TRAIN, VALIDATION, TEST if test else UNUSED], sizes)[:count]


def _held_out_sizes(count: int, edges: Edges) -> tuple[int, int]:
    test = max(1, round(edges[0] * count)) if edges[0] else 0
    if not edges[1]:
        return test, 0
    # Rounding down keeps a carved split under its cap.
    end = round(edges[1] * count) if edges[0] else int(edges[1] * count + 1e-6)
    return test, max(1, end - test)
