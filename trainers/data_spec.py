"""Says which data a run uses, fully enough to rebuild the same splits later."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from absl import flags

from zoo.data import sources
from zoo.data.examples import Dataset, Examples, Preprocessor
from zoo.data.pixels import Pixels
from zoo.data.splits import SplitRule
from zoo.data.synthetic import MIXTURES, stack_digits
from zoo.errors import InputError

_STACKS_PER_DIGIT = 3


@dataclass(frozen=True)
class DataSpec:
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

    @classmethod
    def from_flags(cls, values: flags.FlagValues, **known: Any) -> Self:
        chosen: dict[str, Any] = {f.name: values[f.name].value for f in fields(cls) if f.name in values}
        chosen |= known
        if not chosen["data"]:
            raise InputError("Pass --data: a folder, an .npz or .npy file, or tfds:NAME.")
        for name in ("data", "validation_data"):
            source = chosen.get(name)
            if source and source not in MIXTURES and not source.startswith(sources.TFDS_PREFIX):
                chosen[name] = str(Path(source).expanduser().resolve())
        return cls(**chosen)

    def load(self, preprocessor: Preprocessor) -> Dataset:
        if self.data in MIXTURES:
            return MIXTURES[self.data].dataset(self.seed)
        rule = SplitRule(self.split, self.train_per_class, self.validation_per_class, self.seed)
        dataset = sources.load_dataset(self.data, self._reader(preprocessor), split=rule, **self._options())
        if self.validation_data:
            spec = replace(self, data=self.validation_data, classes=dataset.classes)
            dataset = replace(dataset, validation=spec.load_all(preprocessor, only_test=False))
        train, validation, test = map(self._stack, (dataset.train, dataset.validation, dataset.test))
        return replace(dataset, train=train, validation=validation, test=test)

    def load_all(self, preprocessor: Preprocessor, only_test: bool) -> Examples:
        if self.data in MIXTURES:
            return self.load(preprocessor).test
        reader = self._reader(preprocessor)
        return self._stack(sources.load_all(self.data, reader, only_test=only_test, **self._options()))

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("labelled", "classes", "skip_bad_files")}

    def _reader(self, preprocessor: Preprocessor) -> Preprocessor:
        if self.stacked and isinstance(preprocessor, Pixels):
            return Pixels(preprocessor.height, preprocessor.width, 1)
        return preprocessor

    def _stack(self, examples: Examples) -> Examples:
        return stack_digits(examples, _STACKS_PER_DIGIT, self.seed) if self.stacked else examples
