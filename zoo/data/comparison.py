"""Reads two sources as one kind of data, so that either can be judged against the other."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.core.arrays import is_array_file
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.data.sources import list_source
from zoo.data.sources.arrays import array_splits
from zoo.data.spec import DataSpec
from zoo.kinds import Pixels, Preprocessor, Table, Vectors
from zoo.kinds.table import is_table_file

_LONGEST_SIDE, _IMAGES_TO_SIZE_BY = 256, 25


def preprocessor_for(
    sources: Sequence[str], categorical: Sequence[str] = (), ignore: Sequence[str] = ()
) -> Preprocessor:
    """The preprocessor that suits sources for which there is no model.

    Args:
        sources: Tables, arrays of vectors or images, or folders of images. The first tells the kind.
        categorical: Columns of a table that hold categories, whatever they look like.
        ignore: Columns of a table to leave out.
    """
    source, path = sources[0], Path(sources[0]).expanduser()
    if is_table_file(path):
        kind: Preprocessor = Table(categorical=categorical, ignore=ignore)
    elif categorical or ignore:
        raise InputError(f"`categorical` and `ignore` name columns of a table, and {source} is none.")
    elif is_array_file(source) and path.is_file() and len(array_splits(str(path))[0].x.shape) <= 2:
        kind = Vectors(())
    else:
        # The larger images are brought to the size of the smaller, as they would be for training.
        return Pixels(*min(map(_image_size, sources), key=math.prod), 3)
    return kind.sized_for(list_source(source, kind, labelled=False).originals())


def _image_size(source: str) -> tuple[int, int]:
    """The usual height and width in `source`."""
    originals = list_source(source, Pixels(1, 1, 3), labelled=False).originals()
    shapes = [image.values.shape[:2] for image in itertools.islice(originals, _IMAGES_TO_SIZE_BY)]
    if not shapes or len(shapes[0]) < 2:
        raise InputError(f"{source} holds no images that can be read.")
    size: np.ndarray = np.median(np.array(shapes), axis=0)
    height, width = np.ceil(size * min(_LONGEST_SIDE / size.max(), 1)).astype(int).tolist()
    return height, width


def whole(source: str, preprocessor: Preprocessor) -> Examples:
    """All of the examples in `source`, by `preprocessor`."""
    return DataSpec(source).load_all(preprocessor, only_test=False)
