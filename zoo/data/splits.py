"""Which examples train, which select the model, and which test it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.core.digests import numbered
from zoo.core.errors import InputError
from zoo.data import ranked_splits
from zoo.data.listing import TEST, TRAIN, UNUSED, VALIDATION
from zoo.data.record import Record

# Positions below the first number are for testing, and from there to the second for validation.
LABELLED_EDGES = (0.15, 0.27)
UNLABELLED_EDGES = (0.05, 0.10)
# Beside a source's own test split, validation takes this share of its training examples.
LABELLED_CARVE, UNLABELLED_CARVE, MAX_CARVED = 0.10, 0.05, 5_000
# Chance can hold out far too many of a few examples or speakers. Training keeps at least this share.
_LEAST_TRAINING_SHARE = 0.6
# It can also hold out far too few. A held-out split gets at least this much of its share.
_LEAST_OF_A_SHARE = 0.5


@dataclass(frozen=True)
class SplitRule:
    """How a source without splits of its own is divided.

    Args:
        by: With "speaker", an example's side follows from its speaker, or else from its content, so
            separately trained models hold out the same examples. "random" is the PBN paper's split.
        train_per_class: A cap for "speaker", and the exact number for "random".
        validation_per_class: The same for validation.
        seed: Decides a random split.
        version: 1 is the rule of release 0.1.0, which its runs keep.
    """

    by: str = "speaker"
    train_per_class: int | None = None
    validation_per_class: int | None = None
    seed: int = 0
    version: int = 2

    def __post_init__(self) -> None:
        if self.by not in ("speaker", "random"):
            raise InputError(f"`split` is speaker or random, not {self.by!r}.")
        for name in ("train_per_class", "validation_per_class"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise InputError(f"`{name}` must be at least 1, not {count}.")


def own_parts(parts: np.ndarray) -> np.ndarray:
    """A source's own `parts`. Its only held-out split is its test split, whatever its name."""
    return parts if TEST in parts else np.where(parts == VALIDATION, TEST, parts)


def assign_parts(rule: SplitRule, examples: Record, classes: Sequence[str], source: str) -> np.ndarray:
    """TRAIN, VALIDATION, TEST or UNUSED for each of the `examples` of the whole `source`, by `rule`.

    Their labels index `classes`, and are negative for classes that were not chosen. Unlabelled data
    has no classes, and labels of 0. Their parts are the source's own.
    """
    labels, speakers, parts = examples.labels, examples.speakers, own_parts(examples.parts).astype(np.int8)
    has_speaker = ~np.isnan(speakers)
    # Splits that come with speakers are speaker splits, which "random" asks to do without.
    if TRAIN not in parts or (rule.by == "random" and has_speaker.any()):
        parts[:] = TRAIN
    free, edges = parts == TRAIN, _edges(parts, labelled=bool(classes))
    needed = [TRAIN, *(part for part in (VALIDATION, TEST) if part not in parts)]
    own = np.where(examples.distinct, examples.digests[:, 0], numbered(examples.digests[:, 0])) / 2**64
    by_position = rule.by == "speaker" and rule.version > 1
    if by_position:
        positions = np.where(has_speaker, speakers, own)
        parts[free] = _by_position(positions[free], labels[free], edges, needed[1:])
    elif rule.by == "speaker":
        parts[free & has_speaker] = ranked_splits.by_speaker(speakers[free & has_speaker], edges)

    for label, name in enumerate(classes or [""]):
        members = np.flatnonzero(labels == label)
        subject = f"Class {name!r} of {source}" if classes else source
        if by_position:
            members = members[np.argsort(own[members], kind="stable")]
        elif rule.by == "random":
            members = ranked_splits.shuffled(members, name, rule.seed)
            pool, counts = members[free[members]], (rule.train_per_class, rule.validation_per_class)
            parts[pool] = ranked_splits.by_count(len(pool), edges, *counts, subject)
        else:
            members = ranked_splits.shuffled(members, name, 0)
            pool = members[free[members] & ~has_speaker[members]]
            parts[pool] = ranked_splits.by_rank(len(pool), edges)
        for part, cap in ((TRAIN, rule.train_per_class), (VALIDATION, rule.validation_per_class)):
            if cap is not None:
                parts[members[parts[members] == part][cap:]] = UNUSED
        if not np.isin(needed, parts[members]).all():
            raise _too_few(subject, examples.subset(members[free[members]]), rule, len(needed))
    return np.where(labels < 0, UNUSED, parts)


def _edges(parts: np.ndarray, labelled: bool) -> tuple[float, float]:
    if TEST not in parts:
        return LABELLED_EDGES if labelled else UNLABELLED_EDGES
    if VALIDATION in parts:
        return (0.0, 0.0)
    share = LABELLED_CARVE if labelled else UNLABELLED_CARVE
    return (0.0, min(share, MAX_CARVED / np.count_nonzero(parts == TRAIN)))


def _by_position(
    positions: np.ndarray, labels: np.ndarray, edges: tuple[float, float], held_out: Sequence[int]
) -> np.ndarray:
    """Examples of one position stay together. Only a class that chance has starved moves any of them."""
    groups, group_of = np.unique(positions, return_inverse=True)
    sides = np.select([groups < edges[0], groups < edges[1]], [TEST, VALIDATION], TRAIN)
    shares = {TEST: edges[0], VALIDATION: edges[1] - edges[0]}
    # Each class's groups, from those nearest to testing to those deepest in training.
    of_classes = sorted((np.unique(group_of[labels == label]) for label in np.unique(labels)), key=min)
    for own in of_classes:
        while np.mean(sides[own] == TRAIN) < _LEAST_TRAINING_SHARE:
            fullest = max(held_out, key=lambda part: np.count_nonzero(sides[own] == part))
            if len(spare := own[sides[own] == fullest]) < 2:
                break
            sides[spare[-1]] = TRAIN
    for own in of_classes:
        for part in held_out[::-1]:
            least = max(int(_LEAST_OF_A_SHARE * shares[part] * len(own)), 1)
            lacking = max(least - np.count_nonzero(sides[own] == part), 0)
            sides[own[sides[own] == TRAIN][:-1][:lacking]] = part
    return sides[group_of]


def _too_few(subject: str, examples: Record, rule: SplitRule, needed: int) -> InputError:
    count = len(np.unique(examples.digests[:, 0]))
    if rule.by == "speaker" and count >= needed and not np.isnan(examples.speakers).all():
        return InputError(
            f"{subject} has too few speakers ({len(np.unique(examples.speakers))}) to give training, "
            "validation and test their own. Add speakers, or pass `split`=random."
        )
    return InputError(
        f"{subject} has too few different examples ({count}) to train on some and hold out others. "
        f"It needs at least {needed}; add more."
    )
