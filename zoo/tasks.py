"""The part of a recogniser's preset that describes its data."""

from collections.abc import Sequence
from dataclasses import dataclass

from zoo.data.log_mel import HOP_SECONDS, PAPER_FRAMES, LogMel, frames_for
from zoo.data.pixels import Pixels
from zoo.errors import InputError
from zoo.settings import RunDefaults

_SHORTEST_CLIP, _LONGEST_CLIP = 0.5, 4.0


@dataclass(frozen=True)
class Task(RunDefaults):
    kind: str = "vectors"
    """What the examples are: "audio", "images" (28 × 28, grey) or "vectors"."""
    clip_seconds: float = PAPER_FRAMES * HOP_SECONDS
    default_classes: Sequence[str] = ("0", "1")
    widths: Sequence[int] = ()
    default_widths: Sequence[int] = ()

    def preprocessor(self) -> LogMel | Pixels | None:
        if self.kind != "audio":
            return Pixels(28, 28, 1) if self.kind == "images" else None
        if not _SHORTEST_CLIP <= self.clip_seconds <= _LONGEST_CLIP:
            raise InputError(
                f"--clip_seconds must be from {_SHORTEST_CLIP} to {_LONGEST_CLIP}, not {self.clip_seconds}."
            )
        return LogMel(frames_for(self.clip_seconds))

    def problem(
        self, classes: Sequence[str] | None, example_shape: Sequence[int] | None
    ) -> tuple[Sequence[str], Sequence[int]]:
        """The classes and the shape of an example, with the preset's own filled in."""
        preprocessor = self.preprocessor()
        if preprocessor is not None:
            example_shape = preprocessor.example_shape
        if example_shape is None:
            raise InputError("The vectors preset needs example_shape=(number of columns,).")
        return self.default_classes if classes is None else classes, example_shape
