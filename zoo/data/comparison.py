"""Reads two sources as one kind of data, so that either can be judged against the other."""

from collections.abc import Sequence
from pathlib import Path

from zoo.core.arrays import is_array_file
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.data.sources import list_source
from zoo.data.sources.arrays import array_splits
from zoo.data.spec import DataSpec
from zoo.kinds import Pixels, Preprocessor, Table, Vectors
from zoo.kinds.table import is_table_file

_IMAGE_SIDE = 64


def preprocessor_for(
    source: str, categorical: Sequence[str] = (), ignore: Sequence[str] = ()
) -> Preprocessor:
    """The preprocessor that suits a source for which there is no model.

    Args:
        source: A table, an array of vectors or images, or a folder of images.
        categorical: Columns of a table that hold categories, whatever they look like.
        ignore: Columns of a table to leave out.
    """
    path = Path(source).expanduser()
    kind: Preprocessor = Pixels(_IMAGE_SIDE, _IMAGE_SIDE, 3)
    if is_table_file(path):
        kind = Table(categorical=categorical, ignore=ignore)
    elif categorical or ignore:
        raise InputError(f"`categorical` and `ignore` name columns of a table, and {source} is none.")
    elif is_array_file(source) and path.is_file():
        shape = array_splits(str(path))[0].x.shape
        kind = Vectors(()) if len(shape) <= 2 else Pixels(shape[1], shape[2], 3)
    return kind.sized_for(list_source(source, kind, labelled=False).originals())


def whole(source: str, preprocessor: Preprocessor) -> Examples:
    """All of the examples in `source`, by `preprocessor`."""
    return DataSpec(source).load_all(preprocessor, only_test=False)
