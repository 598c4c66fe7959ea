"""Examples in three splits, with the record of which went where."""

from dataclasses import dataclass, field

from zoo.core.examples import Examples
from zoo.data.listing import TEST
from zoo.data.record import Record
from zoo.kinds import Preprocessor


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three splits, of which the held-out two have no copy of an example that comes before them.

    Args:
        train: What the model learns from.
        validation: What selects and calibrates it.
        test: What scores it.
        classes: The names that the labels index.
        preprocessor: What made the examples.
        record: Which example is in which split. Data that is generated has none.
        earlier: What the models that this one is made from have seen.
        skipped: How many bad files were left out.
        copies: How many held-out examples were left out as copies.
        changes: How the source differs from the record that it was split by.
    """

    train: Examples
    validation: Examples
    test: Examples
    classes: tuple[str, ...]
    preprocessor: Preprocessor
    record: Record | None = None
    earlier: Record | None = None
    skipped: int = 0
    copies: int = 0
    changes: list[str] = field(default_factory=list)

    def speakers(self, part: int = TEST) -> str:
        """Whether the speakers of a held-out `part` are "kept apart", "shared with training" or "unknown"."""
        if self.record is None:
            return "unknown"
        return self.record.before(part, self.earlier).speakers_of(
            self.record.subset(self.record.parts == part)
        )

    def counts(self, with_copies: bool = False) -> dict[str, int]:
        """The sizes of the splits, for a run's config. `with_copies` counts those as test examples."""
        sizes = {f"{split}_examples": len(getattr(self, split)) for split in ("train", "validation", "test")}
        sizes["test_examples"] += self.copies if with_copies else 0
        return sizes | {"skipped_files": self.skipped}
