"""Says which data a run uses, and loads it."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from zoo.core.errors import InputError, NoLabelsError
from zoo.core.examples import Examples
from zoo.core.labels import NO_LABEL
from zoo.data import sources
from zoo.data.dataset import Dataset
from zoo.data.listing import TEST, TRAIN, UNUSED, VALIDATION, Listing
from zoo.data.pool import Pool, choose_classes, in_a_class, relabel, with_speakers
from zoo.data.record import Record
from zoo.data.speakers import suggest_pattern
from zoo.data.splits import SplitRule, assign_parts, own_parts
from zoo.kinds import Preprocessor, Vectors
from zoo.kinds.vectors.mixtures import MIXTURES

log = logging.getLogger(__name__)

_STACKS_PER_DIGIT = 3
_MIXTURE_SIZES = (500_000, 10_000, 10_000)


@dataclass(frozen=True)
class DataSpec:
    """A source, and how it is split.

    Args:
        data: A folder, a file, `tfds:NAME`, or "ring" or "grid".
        labelled: Whether the examples need labels.
        any_labels: Whether examples that need no labels keep them, where all have one.
        only_class: The class that all examples are taken to have, whatever their labels.
        classes_in: A table's column of labels, where that is not the model's own.
        stacked: Whether each example is three of the source's grey images, as the channels of one.
        classes: The classes to use, in order. By default all.
        split: "speaker" or "random".
        speaker_pattern: A regular expression that finds the speaker in a file's name.
        train_per_class: The most training examples of a class.
        validation_per_class: The same for validation.
        validation_data: A source to validate on, in place of a part of `data`.
        seed: Decides a random split, and data that is made rather than read.
        skip_bad_files: Whether to leave out what can't be read.
        split_version: 1 for the splits of release 0.1.0.
    """

    data: str
    labelled: bool = False
    any_labels: bool = False
    only_class: str | None = None
    classes_in: str | None = None
    stacked: bool = False
    classes: Sequence[str] = ()
    split: str = "speaker"
    speaker_pattern: str | None = None
    train_per_class: int | None = None
    validation_per_class: int | None = None
    validation_data: str | None = None
    seed: int = 0
    skip_bad_files: bool = False
    split_version: int = 2

    def __post_init__(self) -> None:
        if not self.data:
            raise InputError(f"Pass `data`: {sources.FORMS}.")

    def absolute(self) -> Self:
        """The same data, by paths that hold in any working folder."""
        validation_data = self.validation_data and absolute(self.validation_data)
        return replace(self, data=absolute(self.data), validation_data=validation_data)

    def classes_found(self, preprocessor: Preprocessor) -> tuple[str, ...]:
        """The source's own classes, for a model with that `preprocessor`. Without labels it has none."""
        try:
            return self._listing(preprocessor, True).classes
        except NoLabelsError:
            return ()

    def load(
        self,
        preprocessor: Preprocessor,
        resize: bool = False,
        record: Record | None = None,
        earlier: Record | None = None,
    ) -> Dataset:
        """The three splits.

        Args:
            preprocessor: What makes the examples.
            resize: Whether to size the preprocessor for the data first.
            record: A run's own splits. Examples then go where it says, and any others are not used.
            earlier: What the models that this one is made from have seen. None of it is tested on.
        """
        if self.data in MIXTURES:
            draws = (MIXTURES[self.data].draw(n, [self.seed, part]) for part, n in enumerate(_MIXTURE_SIZES))
            train, validation, test = map(Examples.of, draws)
            return Dataset(train, validation, test, (), Vectors((2,)) if resize else preprocessor)
        listing, usable = self._list(preprocessor)
        classes = self._classes(listing)
        labels = relabel(listing, classes) if classes else np.zeros(len(usable), np.int32)
        preprocessor = preprocessor.sized_for(listing.originals()) if resize else preprocessor
        pools = [self._read(listing, labels != NO_LABEL, labels, preprocessor)]
        if self.validation_data:
            other = replace(self, data=self.validation_data, classes=classes, validation_data=None)
            pools.append(other.pool(preprocessor, only_test=False))
        found = Record.joined([pool.record for pool in pools])

        def name(index: int) -> str:
            return (
                pools[0].name(index)
                if index < len(pools[0].rows)
                else pools[1].name(index - len(pools[0].rows))
            )

        if record is None:
            split, copies = self._split(pools[0], found, usable, classes, earlier)
        else:
            places = record.places_of(found)
            split, copies = replace(found, parts=np.where(places < 0, UNUSED, record.parts[places])), 0
        own, last = split.parts[: len(pools[0].rows)], split.parts[-len(pools[-1].rows) :]
        chosen = ((pools[0], own == TRAIN), (pools[-1], last == VALIDATION), (pools[0], own == TEST))
        train, validation, test = (self._stack(pool.examples(rows, bool(classes))) for pool, rows in chosen)
        changes = record.changes(found, name) if record else []
        return Dataset(
            train, validation, test, classes, preprocessor, split, earlier, pools[0].skipped, copies, changes
        )

    def pool(self, preprocessor: Preprocessor, only_test: bool) -> Pool:
        """The whole source by `preprocessor`, or with `only_test` its own test split if it has one.

        Labels index `classes` (by default the source's own), and are NO_LABEL for any other class.
        """
        listing, wanted = self._list(preprocessor)
        parts = own_parts(np.where(wanted, listing.parts, UNUSED))
        if only_test and TEST in parts:
            wanted = parts == TEST
        return self._read(listing, wanted, relabel(listing, self.classes or listing.classes), preprocessor)

    def unseen(
        self, preprocessor: Preprocessor, seen: Record | None, same_source: bool
    ) -> tuple[Examples, str, int]:
        """What a model can be tested on, how its speakers stand to the model's, and how many were left out.

        Args:
            preprocessor: The model's.
            seen: What the model was trained or validated on, if that is known.
            same_source: Whether that came from this source, so that even common rows are the same ones.
        """
        pool, labelled = self.pool(preprocessor, only_test=True), self.labelled or bool(self.only_class)
        if seen is None:
            return pool.examples(slice(None), labelled), "unknown", 0
        old = seen.holds_copy_of(pool.record) | (same_source & (seen.places_of(pool.record) >= 0))
        return pool.examples(~old, labelled), seen.speakers_of(pool.record.subset(~old)), int(old.sum())

    def load_all(self, preprocessor: Preprocessor, only_test: bool) -> Examples:
        """The examples of `pool`, by that `preprocessor` and with that `only_test`."""
        if self.data in MIXTURES:
            return self.load(preprocessor).test
        return self._stack(self.pool(preprocessor, only_test).examples(slice(None), self.labelled))

    def _list(self, preprocessor: Preprocessor) -> tuple[Listing, np.ndarray]:
        """The source's listing, and which of its examples can be used."""
        listing = self.any_labels and self._fully_labelled(preprocessor)
        listing = listing or self._listing(preprocessor, self.labelled and not self.only_class)
        if self.only_class:
            listing = replace(listing, classes=(self.only_class,), labels=np.zeros_like(listing.labels))
        usable = in_a_class(listing, self.data) if self.labelled else np.ones(len(listing.labels), bool)
        if self.speaker_pattern:
            chosen = relabel(listing, self.classes or listing.classes) != NO_LABEL
            listing = with_speakers(listing, self.speaker_pattern, required=chosen)
        elif self.labelled and listing.paths and np.isnan(listing.speakers).all():  # type: ignore[arg-type]
            suggest_pattern(listing.paths, listing.labels, self.data)
        return listing, usable

    def _fully_labelled(self, preprocessor: Preprocessor) -> Listing | None:
        with suppress(InputError):
            return self._listing(preprocessor, True)
        return None

    def _listing(self, preprocessor: Preprocessor, labelled: bool) -> Listing:
        kind = preprocessor.labelled_by(self.classes_in) if self.classes_in else preprocessor
        return sources.list_source(self.data, kind, labelled, self.split_version)

    def _classes(self, listing: Listing) -> tuple[str, ...]:
        if self.labelled or self.only_class:
            return choose_classes(listing, self.classes, self.data)
        # Labels are of use if they put all examples into classes that have several on average.
        usable = NO_LABEL not in listing.labels and 1 < len(listing.classes) <= len(listing.labels) // 2
        if not (self.any_labels and usable):
            return ()
        return tuple(self.classes or [listing.classes[label] for label in np.unique(listing.labels)])

    def _read(
        self, listing: Listing, wanted: np.ndarray, labels: np.ndarray, preprocessor: Preprocessor
    ) -> Pool:
        if self.stacked:
            preprocessor = preprocessor.from_config(preprocessor.get_config() | {"channels": 1})
        return Pool.read(self.data, listing, wanted, labels, preprocessor, self.skip_bad_files)

    def _split(
        self, pool: Pool, found: Record, usable: np.ndarray, classes: Sequence[str], earlier: Record | None
    ) -> tuple[Record, int]:
        """`found` with its splits, and the count of copies left out. It starts with those of `pool`."""
        own = pool.record
        if not self.labelled:
            # A generator must learn how often each example occurs, so repeats count one by one.
            own = replace(own, labels=np.zeros_like(own.labels), distinct=np.zeros_like(own.distinct))
            found = replace(found, distinct=np.zeros_like(found.distinct))
        rule = SplitRule(
            self.split, self.train_per_class, self.validation_per_class, self.seed, self.split_version
        )
        everyone = Record.joined([own, pool.unchosen(usable)])
        parts = assign_parts(rule, everyone, classes if self.labelled else (), self.data)[: len(own.parts)]
        # A class whose few examples were all held out could never be drawn.
        parts[~np.isin(pool.record.labels, pool.record.labels[parts == TRAIN])] = TRAIN
        if self.validation_data:
            parts = np.r_[
                np.where(parts == VALIDATION, UNUSED, parts), [VALIDATION] * (len(found.parts) - len(parts))
            ]
        # A run of 0.1.0 was validated on whatever it was given.
        checked = (VALIDATION, TEST) if self.split_version > 1 else (TEST,)
        split = replace(found, parts=parts).without_copies(checked, earlier)
        if copies := int(np.sum(split.parts != parts)):
            log.warning(
                f"Left out {copies} held-out examples of {self.data} that are copies of earlier ones."
            )
        if VALIDATION not in split.parts:
            raise InputError("Every validation example is a copy of a training example. Validate on others.")
        return split, copies

    def _stack(self, digits: Examples) -> Examples:
        """A random digit in each channel makes 1,000 modes from 10."""
        if not self.stacked:
            return digits
        rng = np.random.default_rng(self.seed)
        orders = [rng.permutation(_STACKS_PER_DIGIT * len(digits)) % len(digits) for _ in range(3)]
        return Examples.of(np.concatenate([digits.take(order) for order in orders], axis=-1))


def absolute(source: str) -> str:
    """`source` as it can be found from any working folder."""
    named = source in MIXTURES or source.startswith(sources.TFDS_PREFIX)
    return source if named else str(Path(source).expanduser().resolve())
