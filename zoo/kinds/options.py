"""From what a preset or a network says about its data to a preprocessor."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from zoo.core.errors import InputError
from zoo.core.settings import choice
from zoo.kinds.audio import LogMel
from zoo.kinds.base import Preprocessor
from zoo.kinds.images import PixelArrays, Pixels
from zoo.kinds.table import Table
from zoo.kinds.vectors import Vectors


@dataclass(frozen=True)
class DataOptions:
    """The part of a preset that describes its data. A size that is None is taken from the data.

    Args:
        kind: "audio", "images", "table" or "vectors".
        clip_seconds: How much sound the model hears.
        pause_seconds: How much more it hears than the clips need, to tell a command by its pauses.
        robust: Whether sound gets the treatment for real recordings: see `LogMel`.
        image_size: What images are cropped and resized to: a side, or a width and a height as in "96x64".
        channels: 1 for grey images, and 3 for colour.
        label_column: The column of a table that holds each row's class.
        categorical: A table's columns that hold categories, whatever they look like.
        ignore: A table's columns to leave out.
    """

    keeps_label: ClassVar[bool] = True
    """Whether a table's label is an element of an example too."""
    kind: str = "vectors"
    clip_seconds: float | None = None
    pause_seconds: float = 0.0
    robust: bool = False
    image_size: int | str = 28
    channels: int | None = 1
    label_column: str | None = None
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()

    @property
    def sized_by_data(self) -> bool:
        """Whether the preprocessor has a size that is left to the data."""
        return {"audio": self.clip_seconds, "images": self.channels}.get(self.kind) is None

    @property
    def image_sides(self) -> tuple[int, int]:
        """The height and the width of `image_size`."""
        found = re.fullmatch(r"(\d+)(?:[x×](\d+))?", str(self.image_size), re.IGNORECASE)
        if not found:
            raise InputError(
                f"`image_size` is a side, or a width and a height as in 96x64, not {self.image_size}."
            )
        return int(found[2] or found[1]), int(found[1])

    def preprocessor(self, example_shape: Sequence[int] | None = None) -> Preprocessor:
        """The preprocessor before it has seen data. Only vectors take an `example_shape`."""
        if self.kind != "table" and (self.label_column or self.categorical or self.ignore):
            raise InputError("`label_column`, `categorical` and `ignore` are for the table preset.")
        match choice("kind", self.kind, ("audio", "images", "table", "vectors")):
            case "table":
                return Table(self.label_column, self.categorical, self.ignore, self.keeps_label)
            case "audio":
                return LogMel.hearing(self.clip_seconds, self.pause_seconds, self.robust)
            case "images":
                return Pixels(*self.image_sides, self.channels or 3)
        return Vectors(example_shape or ())

    def resized(self, like: Preprocessor) -> Preprocessor:
        """The preprocessor, with the sizes of one `like` it."""
        return self.preprocessor().sized_like(like)


def for_generator(shape: tuple[int, ...], pixels: bool) -> Preprocessor:
    """The kind of data that a user's own generator makes, by its output's `shape`, if they are `pixels`."""
    if not pixels:
        return Vectors(shape)
    return Pixels(*shape) if shape[2:] in ((1,), (3,)) else PixelArrays(shape)
