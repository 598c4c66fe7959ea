"""Says which data a run uses, fully enough to rebuild the same splits later."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.data import loading, sources
from zoo.data.loading import Dataset
from zoo.data.splits import SplitRule
from zoo.kinds import Preprocessor, Vectors
from zoo.kinds.vectors.mixtures import MIXTURES

_STACKS_PER_DIGIT = 3
_MIXTURE_SIZES = (500_000, 10_000, 10_000)


@dataclass(frozen=True)
class DataSpec:
    """A source, and how it is split.

    Args:
        data: A folder, a file, `tfds:NAME`, or "ring" or "grid".
        labelled: Whether the examples need labels.
        stacked: Whether each example is three of the source's grey images, as the channels of one.
        classes: The classes to use, in order. By default all.
        split: "speaker" or "random".
        train_per_class: The most training examples of a class.
        validation_per_class: The same for validation.
        validation_data: A source to validate on, in place of a part of `data`.
        seed: Decides a random split, and data that is made rather than read.
        skip_bad_files: Whether to leave out what can't be read.
        any_labels: Whether unlabelled data keeps the source's labels, if every example has one.
    """

    data: str
    labelled: bool = False
    stacked: bool = False
    classes: Sequence[str] = ()
    split: str = "speaker"
    train_per_class: int | None = None
    validation_per_class: int | None = None
    validation_data: str | None = None
    seed: int = 0
    skip_bad_files: bool = False
    any_labels: bool = False

    def __post_init__(self) -> None:
        if not self.data:
            raise InputError(f"Pass `data`: {sources.FORMS}.")

    def absolute(self) -> Self:
        """The same data, by paths that hold in any working folder."""
        return replace(
            self, data=absolute(self.data), validation_data=absolute(self.validation_data or "") or None
        )

    def load(self, preprocessor: Preprocessor, resize: bool = False) -> Dataset:
        """The three splits, by `preprocessor`. With `resize`, that is first sized for the data."""
        if self.data in MIXTURES:
            draws = (MIXTURES[self.data].draw(n, [self.seed, part]) for part, n in enumerate(_MIXTURE_SIZES))
            train, validation, test = map(Examples.of, draws)
            return Dataset(train, validation, test, (), Vectors((2,)) if resize else preprocessor)
        dataset = loading.load_dataset(
            self.data,
            self._reader(preprocessor),
            labelled=self.labelled,
            classes=self.classes,
            split=SplitRule(self.split, self.train_per_class, self.validation_per_class, self.seed),
            skip_bad_files=self.skip_bad_files,
            resize=resize,
            any_labels=self.any_labels,
        )
        if self.stacked:
            train, validation, test = map(self._stack, (dataset.train, dataset.validation, dataset.test))
            dataset = replace(
                dataset, train=train, validation=validation, test=test, preprocessor=preprocessor
            )
        if self.validation_data:
            spec = replace(self, data=self.validation_data, classes=dataset.classes)
            dataset = replace(dataset, validation=spec.load_all(dataset.preprocessor, only_test=False))
        return dataset

    def load_all(self, preprocessor: Preprocessor, only_test: bool) -> Examples:
        """The whole source by `preprocessor`, or with `only_test` its own test split if it has one."""
        if self.data in MIXTURES:
            return self.load(preprocessor).test
        options = {name: getattr(self, name) for name in ("labelled", "classes", "skip_bad_files")}
        examples = loading.load_all(self.data, self._reader(preprocessor), only_test=only_test, **options)
        return self._stack(examples) if self.stacked else examples

    def _reader(self, preprocessor: Preprocessor) -> Preprocessor:
        return (
            preprocessor.from_config(preprocessor.get_config() | {"channels": 1})
            if self.stacked
            else preprocessor
        )

    def _stack(self, digits: Examples) -> Examples:
        """A random digit in each channel makes 1,000 modes from 10."""
        rng = np.random.default_rng(self.seed)
        orders = [rng.permutation(_STACKS_PER_DIGIT * len(digits)) % len(digits) for _ in range(3)]
        return Examples.of(np.concatenate([digits.take(order) for order in orders], axis=-1))


def absolute(source: str) -> str:
    """`source` as it can be found from any working folder."""
    named = not source or source in MIXTURES or source.startswith(sources.TFDS_PREFIX)
    return source if named else str(Path(source).expanduser().resolve())
