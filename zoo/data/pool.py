"""The readable examples of one source, with what identifies each."""

import difflib
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.labels import NO_LABEL, class_name, label_indices
from zoo.data.listing import Listing
from zoo.data.record import Record
from zoo.data.speakers import speaker_position, speakers_by_pattern
from zoo.kinds import Preprocessor
from zoo.kinds.files import Prepared

log = logging.getLogger(__name__)

# Equal examples are copies, unless this share of them would have a twin by chance.
_TWINS_BY_CHANCE = 0.01
_VALUES_TO_TELL_BY = 200_000


@dataclass(frozen=True, eq=False)
class Pool:
    """The examples `x[rows]` of `source`, which are those at `indices` of its `listing`.

    `record` has the source's own split, and `skipped` counts the bad files that were left out.
    """

    source: str
    listing: Listing
    indices: np.ndarray
    x: np.ndarray
    rows: np.ndarray
    record: Record
    skipped: int

    @classmethod
    def read(
        cls,
        source: str,
        listing: Listing,
        wanted: np.ndarray,
        labels: np.ndarray,
        preprocessor: Preprocessor,
        skip_bad_files: bool,
    ) -> Self:
        """Decodes the `wanted` examples in the `listing` of `source` by `preprocessor`, with these `labels`.

        A bad one is an error, unless `skip_bad_files` is set.
        """
        indices = np.flatnonzero(wanted)
        prepared = listing.prepare(indices, preprocessor)
        rows = np.delete(np.arange(len(indices)), _bad_rows(prepared, source, skip_bad_files))
        indices, digests = indices[rows], prepared.digest_pairs()[rows]
        speakers = np.full(len(rows), np.nan) if listing.speakers is None else listing.speakers[indices]
        distinct = np.full(len(rows), not _repeats_by_chance(Examples(prepared.x, rows, None)))
        record = Record(digests, labels[indices], speakers, listing.parts[indices], distinct)
        return cls(source, listing, indices, prepared.x, rows, record, len(prepared.errors))

    def examples(self, chosen: np.ndarray | slice, labelled: bool) -> Examples:
        """The `chosen` examples, with their labels if `labelled`."""
        return Examples(self.x, self.rows[chosen], self.record.labels[chosen] if labelled else None)

    def unchosen(self, usable: np.ndarray) -> Record:
        """The `usable` examples of the classes that were not decoded. Each class has a negative label."""
        others = usable & ~np.isin(self.listing.labels, self.listing.labels[self.indices])
        count, speakers = int(others.sum()), self.listing.speakers
        return Record(
            np.zeros((count, 2), np.uint64),
            NO_LABEL - 1 - self.listing.labels[others],
            np.full(count, np.nan) if speakers is None else speakers[others],
            self.listing.parts[others],
            np.zeros(count, bool),
        )

    def name(self, index: int) -> str:
        """What messages call the example at `index`."""
        place, paths = self.indices[index], self.listing.paths
        return paths[place] if paths else f"{self.source}[{place}]"


def with_speakers(listing: Listing, pattern: str, required: np.ndarray) -> Listing:
    """`listing` with the speakers that `pattern` finds. The `required` examples must have one."""
    if listing.paths is None:
        raise InputError("`speaker_pattern` is for the names of files, in a folder or a manifest.")
    found = speakers_by_pattern(listing.paths, pattern)
    for path, speaker, needed in zip(listing.paths, found, required, strict=True):
        if needed and not speaker:
            raise InputError(f"`speaker_pattern` finds no speaker in {path}. Change it, or rename the file.")
    return replace(listing, speakers=np.array([speaker_position(speaker) for speaker in found]))


def in_a_class(listing: Listing, source: str) -> np.ndarray:
    """Which examples in the `listing` of `source` have a label."""
    labelled = listing.labels != NO_LABEL
    if not labelled.any():
        raise InputError(f"{source} has no labelled examples. Choose a source that has.")
    if not labelled.all():
        log.warning(f"Left out {np.sum(~labelled)} examples of {source} that are in no class.")
    return labelled


def choose_classes(listing: Listing, asked: Sequence[str], source: str) -> tuple[str, ...]:
    """The classes that were `asked` for, or else all in the `listing` of `source`. None may be empty."""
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


def relabel(listing: Listing, classes: Sequence[str]) -> np.ndarray:
    """The labels of `listing` as indices into `classes`, and NO_LABEL for any other."""
    # NO_LABEL, being -1, picks the last entry.
    return label_indices([*listing.classes, None], classes)[listing.labels]


def _repeats_by_chance(examples: Examples) -> bool:
    """Whether independent columns would give twins. A hundred columns are enough to rule that out."""
    x = examples.spread(max(30, min(1000, _VALUES_TO_TELL_BY // math.prod(examples.shape)))).array()
    x = x.reshape(len(x), -1)
    varied = x[:, np.argsort(x.std(axis=0))[-100:]]
    alike = [
        np.sum((np.unique(column, return_counts=True)[1] / len(x)) ** 2) - 1 / len(x) for column in varied.T
    ]
    return bool(len(examples) * np.prod(alike) > _TWINS_BY_CHANCE)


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
    log.warning(f"Skipped {len(messages)} of {len(prepared.x)} in {source}, such as:{shown}")
    return list(prepared.errors)
