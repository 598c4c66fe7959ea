"""From a source's listing to examples: the chosen classes, without bad files, in three splits."""

import difflib
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.labels import NO_LABEL, class_name, label_indices
from zoo.data.listing import TEST, TRAIN, VALIDATION, Listing
from zoo.data.sources import list_source
from zoo.data.splits import SplitRule, assign_parts, own_parts
from zoo.kinds import Preprocessor
from zoo.kinds.files import Prepared

logger = logging.getLogger(__name__)

DEFAULT_SPLIT = SplitRule()


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three disjoint splits. Labels index `classes`; `skipped` counts the bad files left out."""

    train: Examples
    validation: Examples
    test: Examples
    classes: tuple[str, ...]
    preprocessor: Preprocessor
    skipped: int = 0


def load_dataset(
    source: str,
    preprocessor: Preprocessor,
    *,
    labelled: bool,
    classes: Sequence[str] = (),
    split: SplitRule = DEFAULT_SPLIT,
    skip_bad_files: bool = False,
    resize: bool = False,
    any_labels: bool = False,
) -> Dataset:
    """Training, validation and test examples of `classes`, in that order; by default of all.

    With `any_labels`, data that need not be `labelled` is split as such, but keeps a full set of labels.
    """
    by_class = labelled or bool(classes)
    with_labels = _fully_labelled(source, preprocessor) if any_labels and not by_class else None
    listing = with_labels or list_source(source, preprocessor, by_class)
    usable = _usable(listing, source, by_class)
    if by_class:
        classes = _choose_classes(listing, classes, source)
        labels = _relabel(listing, classes)
    else:
        labels = np.zeros(len(usable), np.int32)

    if resize:
        preprocessor = preprocessor.sized_for(listing.originals())
    wanted = np.flatnonzero(labels != NO_LABEL)
    prepared = listing.prepare(wanted, preprocessor)
    usable[wanted[_bad_rows(prepared, source, skip_bad_files)]] = False

    classes = tuple(classes) if labelled else ()
    labels = labels[usable]
    groups = labels if labelled else np.minimum(labels, 0)
    parts = assign_parts(split, groups, classes, listing.speakers[usable], listing.parts[usable], source)
    rows = np.searchsorted(wanted, np.flatnonzero(usable))
    if with_labels:
        present, labels = np.unique(listing.labels[usable], return_inverse=True)
        classes, labels = tuple(listing.classes[label] for label in present), labels.astype(np.int32)
        # A class whose few examples were all held out could never be drawn.
        parts[~np.isin(labels, labels[parts == TRAIN])] = TRAIN
    everything = Examples(prepared.x, rows, labels if classes else None)
    train, validation, test = (everything.subset(parts == p) for p in (TRAIN, VALIDATION, TEST))
    return Dataset(train, validation, test, classes, preprocessor, len(prepared.errors))


def load_all(
    source: str,
    preprocessor: Preprocessor,
    *,
    labelled: bool,
    classes: Sequence[str] = (),
    only_test: bool,
    skip_bad_files: bool = False,
) -> Examples:
    """A whole source, or with `only_test` its own test split if it has one.

    Labels index `classes` (by default the source's own), and are -1 for any other class.
    """
    listing = list_source(source, preprocessor, labelled)
    wanted = np.flatnonzero(_usable(listing, source, labelled))
    parts = own_parts(listing.parts[wanted])
    if only_test and TEST in parts:
        wanted = wanted[parts == TEST]
    prepared = listing.prepare(wanted, preprocessor)
    rows = np.delete(np.arange(len(wanted)), _bad_rows(prepared, source, skip_bad_files))
    labels = _relabel(listing, classes or listing.classes)[wanted[rows]] if labelled else None
    return Examples(prepared.x, rows, labels)


def _fully_labelled(source: str, preprocessor: Preprocessor) -> Listing | None:
    """The listing with labels, if they put all examples into classes that have several on average."""
    try:
        listing = list_source(source, preprocessor, True)
    except InputError:
        return None
    usable = NO_LABEL not in listing.labels and 1 < len(listing.classes) <= len(listing.labels) // 2
    return listing if usable else None


def _usable(listing: Listing, source: str, labelled: bool) -> np.ndarray:
    usable = listing.labels != NO_LABEL if labelled else np.ones(len(listing.labels), bool)
    if not usable.any():
        raise InputError(f"{source} has no labelled examples. Choose a source that has.")
    if not usable.all():
        logger.warning(f"Left out {np.sum(~usable)} examples of {source} that are in no class.")
    return usable


def _choose_classes(listing: Listing, asked: Sequence[str], source: str) -> tuple[str, ...]:
    chosen = tuple(map(class_name, asked)) or listing.classes
    filled = {listing.classes[label] for label in np.unique(listing.labels) if label != NO_LABEL}
    for name in chosen:
        if name not in listing.classes:
            nearest = difflib.get_close_matches(name, listing.classes, n=5, cutoff=0)
            raise InputError(
                f"`classes` names {name!r}, which {source} lacks. "
                f"Its nearest classes are: {', '.join(nearest)}."
            )
        if name not in filled:
            raise InputError(
                f"Class {name!r} of {source} is empty. Add examples to it, or name the classes "
                "to use with `classes`."
            )
        if chosen.count(name) > 1:
            raise InputError(f"`classes` names {name!r} twice. Name each class once.")
    return chosen


def _relabel(listing: Listing, classes: Sequence[str]) -> np.ndarray:
    # NO_LABEL, being -1, picks the last entry.
    return label_indices([*listing.classes, None], classes)[listing.labels]


def _bad_rows(prepared: Prepared, source: str, skip: bool) -> list[int]:
    messages = list(prepared.errors.values())
    if not messages:
        return []
    if len(messages) == len(prepared.x):
        raise InputError(f"Nothing in {source} can be read. {messages[0]}")
    if not skip:
        others = f" {len(messages) - 1} more can't be read either." if messages[1:] else ""
        raise InputError(f"{messages[0]}{others} To leave out bad ones, pass `skip_bad_files`.")
    shown = "".join(f"\n  {message}" for message in messages[:10])
    logger.warning(f"Skipped {len(messages)} of {len(prepared.x)} in {source}, such as:{shown}")
    return list(prepared.errors)
