"""What a run trained, validated and tested on, by content."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from zoo.core.digests import numbered
from zoo.core.errors import InputError
from zoo.core.files import atomic_write
from zoo.data.listing import TRAIN, UNUSED, VALIDATION


@dataclass(frozen=True, eq=False)
class Record:
    """The arrays have one entry for each example.

    Args:
        digests: [N, 2]: of its decoded values, which a copy in another format shares, and of its stored
            bytes, which outlast a change of decoder. Either one identifies it.
        labels: The index of its class.
        speakers: A number that stands for its speaker, or NaN.
        parts: TRAIN, VALIDATION, TEST or UNUSED.
        distinct: Whether it is one of a kind, so that anything equal to it is a copy. That is not so in data
            with few possible values.
    """

    digests: np.ndarray
    labels: np.ndarray
    speakers: np.ndarray
    parts: np.ndarray
    distinct: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Self:
        """The record that `write` left at `path`."""
        try:
            with np.load(path) as arrays:
                return cls(**arrays)
        except Exception as error:  # NumPy passes on the errors of zipfile and zlib.
            raise InputError(f"{path} is damaged, so the run's splits are not known.") from error

    def write(self, path: Path) -> None:
        """Saves the record at `path`."""
        with atomic_write(path) as partial:
            np.savez(partial, **asdict(self))

    @classmethod
    def joined(cls, records: Sequence[Record]) -> Self:
        """`records`, end to end."""
        return cls(
            **{name: np.concatenate([vars(each)[name] for each in records]) for name in vars(records[0])}
        )

    def subset(self, chosen: np.ndarray) -> Self:
        """Only the `chosen` examples."""
        return type(self)(**{name: values[chosen] for name, values in vars(self).items()})

    def seen(self) -> Self:
        """Only the examples that had a part in making the model."""
        return self.subset(np.isin(self.parts, (TRAIN, VALIDATION)))

    def holds_copy_of(self, other: Record) -> np.ndarray:
        """For each example of `other`, whether it is a copy of one of these."""
        return np.asarray(np.isin(other.digests, self.digests[self.distinct]).any(axis=1))

    def places_of(self, other: Record) -> np.ndarray:
        """Where each example of `other` stands among these, or −1. Equal examples pair up in order."""
        places = np.full(len(other.parts), -1)
        for own, others in zip(self.digests.T, other.digests.T, strict=True):
            _, here, there = np.intersect1d(numbered(own), numbered(others), return_indices=True)
            places[there] = here
        return places

    def before(self, part: int, earlier: Record | None) -> Record:
        """What a model has seen when it comes to the held-out `part`: of these, and of the `earlier` ones."""
        everything = Record.joined([self, earlier] if earlier else [self])
        return everything.subset((everything.parts >= TRAIN) & (everything.parts < part))

    def without_copies(self, parts: Sequence[int], earlier: Record | None) -> Self:
        """Without the examples of the held-out `parts` that copy one `before` them, or an `earlier` one."""
        kept = self.parts.copy()
        for part in parts:
            kept[(kept == part) & self.before(part, earlier).holds_copy_of(self)] = UNUSED
        return replace(self, parts=kept)

    def speakers_of(self, tested: Record) -> str:
        """Whether the speakers of the `tested` examples were kept apart from those of these."""
        if np.isin(tested.speakers, self.speakers).any():
            return "shared with training"
        unknown = np.isnan(np.r_[tested.speakers, self.speakers])
        return "unknown" if unknown.any() else "kept apart"

    def changes(self, now: Record, name: Callable[[int], str]) -> list[str]:
        """How the examples of `now` differ from these. `name` tells one by its index."""
        places = self.places_of(now)
        relabelled = (places >= 0) & (self.labels[places] != now.labels)
        other_speaker = ~np.isclose(self.speakers[places], now.speakers, 0, 0, equal_nan=True)
        found = {
            "new or altered": places < 0,
            "with another label": relabelled,
            "with another speaker": (places >= 0) & other_speaker,
        }
        changes = [f"{m.sum()} {how}, such as {name(int(m.argmax()))}" for how, m in found.items() if m.any()]
        gone = len(self.parts) - np.count_nonzero(places >= 0)
        return [*changes, f"{gone} gone"] if gone else changes
