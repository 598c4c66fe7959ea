"""The Speech Commands data that the PBN's benchmarks share."""

from pathlib import Path

from absl import flags

from benchmarks import harness
from zoo.data.dataset import Dataset
from zoo.data.spec import DataSpec
from zoo.kinds import LogMel

DATA = flags.DEFINE_string("data", None, "A Speech Commands folder.", required=True)


def pairs() -> list[str]:
    """The paper's three. Where the folder lacks "tree", "two" stands in, and is far easier."""
    first = "three,tree" if (Path(DATA.value) / "tree").is_dir() else "three,two"
    return [first, "no,go", *harness.size(["bird,bed"], [])]


def dataset(classes: tuple[str, ...], **split: object) -> Dataset:
    return DataSpec(DATA.value, labelled=True, classes=classes, **split).load(LogMel())
