"""Which examples train, which select the model, and which test it."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.core.errors import InputError
from zoo.data.listing import TEST, TRAIN, VALIDATION

UNUSED = -1
# Positions below the first number are for testing, and from there to the second for validation.
LABELLED_EDGES = (0.15, 0.27)
UNLABELLED_EDGES = (0.05, 0.10)
# Beside a source's own test split, validation takes this share of its training examples.
LABELLED_CARVE, UNLABELLED_CARVE, MAX_CARVED = 0.10, 0.05, 5_000
# Below this, hashes are too uneven to give the shares, so their ranks are used.
FEW_SPEAKERS = 100


@dataclass(frozen=True)
class SplitRule:
    """`by="speaker"` ignores the seed, so separately trained models hold out the same examples.

    The per-class numbers are caps there. With `by="random"`, the paper's split, they are exact.
    """

    by: str = "speaker"
    train_per_class: int | None = None
    validation_per_class: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.by not in ("speaker", "random"):
            raise InputError(f"`split` is speaker or random, not {self.by!r}.")
        for flag in ("train_per_class", "validation_per_class"):
            if (count := getattr(self, flag)) is not None and count < 1:
                raise InputError(f"--{flag} must be at least 1, not {count}.")


def own_parts(parts: np.ndarray) -> np.ndarray:
    """A source's only held-out split is its test split, whatever its name, as with ImageNet."""
    return parts if TEST in parts else np.where(parts == VALIDATION, TEST, parts)


def assign_parts(
    rule: SplitRule,
    labels: np.ndarray,
    classes: Sequence[str],
    speakers: np.ndarray,
    parts: np.ndarray,
    source: str,
) -> np.ndarray:
    """TRAIN, VALIDATION, TEST or UNUSED for each example of a whole source.

    `labels` index `classes`, and are negative for classes that were not chosen. Unlabelled data
    has no classes, and labels of 0. `parts` is the source's own split.
    """
    parts = own_parts(parts).astype(np.int8)
    has_speaker = ~np.isnan(speakers)
    # Splits that come with speakers are speaker splits, which "random" asks to do without.
    if TRAIN not in parts or (rule.by == "random" and has_speaker.any()):
        parts[:] = TRAIN
    free = parts == TRAIN
    edges = _edges(parts, labelled=bool(classes))
    needed = [TRAIN, *(part for part in (VALIDATION, TEST) if part not in parts)]
    if rule.by == "speaker":
        parts[free & has_speaker] = _by_speaker(speakers[free & has_speaker], edges)

    for label, name in enumerate(classes or [""]):
        members = _shuffled(np.flatnonzero(labels == label), name, rule)
        subject = f"Class {name!r} of {source}" if classes else source
        if rule.by == "random":
            pool = members[free[members]]
            parts[pool] = _by_count(len(pool), edges, rule, subject)
        else:
            pool = members[free[members] & ~has_speaker[members]]
            parts[pool] = _by_rank(len(pool), edges)
        for part, cap in ((TRAIN, rule.train_per_class), (VALIDATION, rule.validation_per_class)):
            if cap is not None:
                parts[members[parts[members] == part][cap:]] = UNUSED
        if not np.isin(needed, parts[members]).all():
            raise _too_few(subject, speakers[members[free[members]]], rule, len(needed))
    return np.where(labels < 0, UNUSED, parts)


def _edges(parts: np.ndarray, labelled: bool) -> tuple[float, float]:
    if TEST not in parts:
        return LABELLED_EDGES if labelled else UNLABELLED_EDGES
    if VALIDATION in parts:
        return (0.0, 0.0)
    share = LABELLED_CARVE if labelled else UNLABELLED_CARVE
    return (0.0, min(share, MAX_CARVED / np.count_nonzero(parts == TRAIN)))


def _shuffled(members: np.ndarray, name: str, rule: SplitRule) -> np.ndarray:
    """Keyed by the class's name, so that the choice of other classes changes nothing."""
    seed = rule.seed % 2**32 if rule.by == "random" else 0
    # Unlike Generator, RandomState gives the same numbers in every NumPy release.
    return np.random.RandomState([seed, zlib.crc32(os.fsencode(name))]).permutation(members)


def _by_speaker(speakers: np.ndarray, edges: tuple[float, float]) -> np.ndarray:
    positions, ranks = np.unique(speakers, return_inverse=True)
    if len(positions) < FEW_SPEAKERS:
        return _by_rank(len(positions), edges)[ranks]
    return np.select([speakers < edges[0], speakers < edges[1]], [TEST, VALIDATION], TRAIN)


def _held_out_sizes(count: int, edges: tuple[float, float]) -> tuple[int, int]:
    test = max(1, round(edges[0] * count)) if edges[0] else 0
    if not edges[1]:
        return test, 0
    # Rounding down keeps a carved split under its cap.
    end = round(edges[1] * count) if edges[0] else int(edges[1] * count + 1e-6)
    return test, max(1, end - test)


def _by_rank(count: int, edges: tuple[float, float]) -> np.ndarray:
    test, validation = _held_out_sizes(count, edges)
    ranks = np.arange(count)
    return np.select([ranks < test, ranks < test + validation], [TEST, VALIDATION], TRAIN)


def _by_count(count: int, edges: tuple[float, float], rule: SplitRule, subject: str) -> np.ndarray:
    test, validation = _held_out_sizes(count, edges)
    if validation:
        validation = rule.validation_per_class or validation
    train = rule.train_per_class or max(1, count - validation - test)
    rest = count - train - validation
    if rest < min(test, 1) and (rule.train_per_class or rule.validation_per_class):
        raise InputError(
            f"{subject} has {count} examples to split, too few for {train} in training and "
            f"{validation} in validation{', and some to test' if test else ''}. "
            "Lower `train_per_class` or `validation_per_class`."
        )
    sizes = [train, validation, max(rest, 0)]
    return np.repeat([TRAIN, VALIDATION, TEST if test else UNUSED], sizes)[:count]


def _too_few(subject: str, speakers: np.ndarray, rule: SplitRule, needed: int) -> InputError:
    if rule.by == "speaker" and len(speakers) >= needed and not np.isnan(speakers).all():
        return InputError(
            f"{subject} has too few speakers ({len(np.unique(speakers))}) to give training, "
            "validation and test their own. Add speakers, or pass `split`=random."
        )
    return InputError(
        f"{subject} has too few examples ({len(speakers)}) to train on some and hold out others. "
        f"It needs at least {needed}; add more."
    )
