"""From a source's name to examples: `tfds:NAME`, a folder, or an .npz or .npy file."""

import difflib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.array_files import array_channels, list_arrays
from zoo.data.examples import Dataset, Examples, Preprocessor
from zoo.data.folders import folder_channels, list_folder
from zoo.data.listing import NO_LABEL, TEST, TRAIN, VALIDATION, Listing, class_name, label_indices
from zoo.data.log_mel import HOP_SECONDS, LogMel
from zoo.data.preprocessing import Prepared
from zoo.data.splits import SplitRule, assign_parts, own_parts
from zoo.data.stored_arrays import is_array_file
from zoo.errors import InputError

logger = logging.getLogger(__name__)

TFDS_PREFIX = "tfds:"
MANY_OVERLONG = 0.1
DEFAULT_SPLIT = SplitRule()


def load_dataset(
    source: str,
    preprocessor: Preprocessor,
    *,
    labelled: bool,
    classes: Sequence[str] = (),
    split: SplitRule = DEFAULT_SPLIT,
    skip_bad_files: bool = False,
) -> Dataset:
    """Training, validation and test examples of `classes`, in that order; by default of all."""
    by_class = labelled or bool(classes)
    listing = _list(source, preprocessor, by_class)
    usable = _usable(listing, source, by_class)
    if by_class:
        classes = _choose_classes(listing, classes, source)
        labels = _relabel(listing, classes)
    else:
        labels = np.zeros(len(usable), np.int32)

    wanted = np.flatnonzero(labels != NO_LABEL)
    prepared = listing.prepare(wanted)
    usable[wanted[_bad_rows(prepared, source, skip_bad_files)]] = False
    if isinstance(preprocessor, LogMel) and prepared.overlong > MANY_OVERLONG * len(wanted):
        logger.warning(
            f"{prepared.overlong} of the {len(wanted)} clips in {source} hold more speech than "
            f"fits the model's window of {preprocessor.frames * HOP_SECONDS:.2f} s, and the rest "
            "is cut off. Raise --clip_seconds."
        )

    classes = tuple(classes) if labelled else ()
    labels = labels[usable]
    groups = labels if labelled else np.minimum(labels, 0)
    parts = assign_parts(split, groups, classes, listing.speakers[usable], listing.parts[usable], source)
    rows = np.searchsorted(wanted, np.flatnonzero(usable))
    everything = Examples(prepared.x, rows, labels if labelled else None)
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
    listing = _list(source, preprocessor, labelled)
    wanted = np.flatnonzero(_usable(listing, source, labelled))
    parts = own_parts(listing.parts[wanted])
    if only_test and TEST in parts:
        wanted = wanted[parts == TEST]
    prepared = listing.prepare(wanted)
    rows = np.delete(np.arange(len(wanted)), _bad_rows(prepared, source, skip_bad_files))
    labels = _relabel(listing, classes or listing.classes)[wanted[rows]] if labelled else None
    return Examples(prepared.x, rows, labels)


def image_channels(source: str) -> int:
    """1 if all of the source's images are grey, else 3."""
    if source.startswith(TFDS_PREFIX):
        from zoo.data.tfds_datasets import tfds_channels

        return tfds_channels(source.removeprefix(TFDS_PREFIX))
    path = _local_path(source)
    return folder_channels(path) if Path(path).is_dir() else array_channels(path)


def _list(source: str, preprocessor: Preprocessor, labelled: bool) -> Listing:
    if source.startswith(TFDS_PREFIX):
        from zoo.data.tfds_datasets import list_tfds

        return list_tfds(source.removeprefix(TFDS_PREFIX), preprocessor, labelled=labelled)
    path = _local_path(source)
    reader = list_folder if Path(path).is_dir() else list_arrays
    return reader(path, preprocessor, labelled=labelled)


def _local_path(source: str) -> str:
    path = Path(source).expanduser()  # Shells leave the ~ of --data=~/clips alone.
    if source and (path.is_dir() or (path.exists() and is_array_file(source))):
        return str(path)
    problem = "is not a data set" if source and path.exists() else "does not exist"
    raise InputError(f"{source} {problem}. Name a folder, an .npz or .npy file, or tfds:NAME.")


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
                f"--classes names {name!r}, which {source} lacks. "
                f"Its nearest classes are: {', '.join(nearest)}."
            )
        if name not in filled:
            raise InputError(
                f"Class {name!r} of {source} is empty. Add examples to it, or name the classes "
                "to use with --classes."
            )
        if chosen.count(name) > 1:
            raise InputError(f"--classes names {name!r} twice. Name each class once.")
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
        raise InputError(f"{messages[0]}{others} To leave out bad ones, pass --skip_bad_files.")
    shown = "".join(f"\n  {message}" for message in messages[:10])
    logger.warning(f"Skipped {len(messages)} of {len(prepared.x)} in {source}, such as:{shown}")
    return list(prepared.errors)
