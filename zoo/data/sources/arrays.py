""".npz and .npy files as sources of any kind of data."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.core.arrays import StoredArray, archive_members, check_numeric, check_precision
from zoo.core.digests import row_digests
from zoo.core.errors import InputError, NoLabelsError
from zoo.core.labels import flat_labels, label_indices, sorted_classes
from zoo.data.cache import cached, file_stamp
from zoo.data.listing import PART_NAMES, TRAIN, Listing
from zoo.kinds.base import Decoded, Preprocessor
from zoo.kinds.files import Prepared

SUFFIX_PARTS = {"": TRAIN, **{f"_{name}": part for name, part in PART_NAMES.items()}}


class ArraySplit(NamedTuple):
    """An array of examples, the split that it is, and the name of its labels in the file."""

    part: int
    x: StoredArray
    labels_member: str | None


def array_splits(path: str) -> list[ArraySplit]:
    """The arrays of examples in a file: x_train, x_test and the like, or its only array."""
    if path.lower().endswith(".npy"):
        return [ArraySplit(TRAIN, StoredArray(path), None)]
    members = {name.removesuffix(".npy").lower(): name for name in archive_members(path)}
    splits = [
        ArraySplit(part, StoredArray(path, members[f"x{suffix}"]), members.get(f"y{suffix}"))
        for suffix, part in SUFFIX_PARTS.items()
        if f"x{suffix}" in members
    ]
    if not splits and len(members) != 1:
        raise InputError(
            f"{path} holds the arrays {sorted(members)}. Name them x_train and y_train, "
            "and any test set x_test and y_test."
        )
    return splits or [ArraySplit(TRAIN, StoredArray(path, *members.values()), None)]


def list_arrays(path: str, labelled: bool) -> Listing:
    """The rows of the file at `path`. If `labelled`, it must have labels."""
    splits = array_splits(path)
    arrays = [split.x for split in splits]
    parts = np.repeat([split.part for split in splits], [len(array) for array in arrays])
    names = [name for split in splits for name in _labels(split)] if labelled else []
    if labelled and not any(names):
        raise NoLabelsError(f"{path} has no labels. Save an .npz file with x_train and y_train.")
    classes = sorted_classes(name for name in names if name is not None)
    labels = label_indices(names or [None] * len(parts), classes)

    def originals() -> Iterator[Decoded]:
        for array in arrays:
            check_numeric(array.dtype, array.name)
            yield from (Decoded(row) for piece in array.pieces() for row in piece)

    def prepare_rows(indices: np.ndarray, preprocessor: Preprocessor) -> Prepared:
        pieces = prepare_arrays(arrays, preprocessor, np.isin(np.arange(len(parts)), indices))
        use = f"{Path(path).absolute()} {listing.purpose(indices)}"
        return cached(use, preprocessor, [file_stamp(path), indices], len(indices), pieces)

    listing = Listing(classes, labels, parts, originals, prepare_rows)
    return listing


def row_name(arrays: Sequence[StoredArray], index: int) -> str:
    """`file[i]`, or `file:x_test[i]` where the file has several arrays of examples."""
    for array in arrays:
        if index < len(array):
            break
        index -= len(array)
    return f"{array.name if len(arrays) > 1 else array.path}[{index}]"


def prepare_arrays(
    arrays: Sequence[StoredArray], preprocessor: Preprocessor, wanted: np.ndarray | None = None
) -> Iterator[Prepared]:
    """Model inputs for the rows of `arrays`, end to end, or for those where `wanted` is true."""
    for array in arrays:
        check_numeric(array.dtype, array.name)
    readers = [(x, preprocessor.array_reader(x.shape, x.pieces(), x.name)) for x in arrays]
    end = 0
    for piece, read in ((piece, read) for x, read in readers for piece in x.pieces()):
        indices = np.arange(end, end + len(piece))
        end += len(piece)
        if wanted is not None:
            piece, indices = piece[wanted[indices]], indices[wanted[indices]]
        if not len(piece):
            continue
        x = read(piece)
        if wanted is not None and x.ndim == 2:
            check_precision(x, arrays[0].path)
        if x.dtype != preprocessor.example_dtype:
            x = x.astype(np.float32)
        bad = np.flatnonzero(~np.isfinite(x).reshape(len(x), -1).all(axis=1)).tolist()
        problem = "holds NaN or infinite values. Remove or fill them."
        errors = {row: f"{row_name(arrays, indices[row])} {problem}" for row in bad}
        x = x if x.dtype == preprocessor.example_dtype else np.asarray(preprocessor.quantize(x))
        # Inputs that are only read have no use for digests.
        yield Prepared(
            x, errors, None if wanted is None else np.stack([row_digests(x), row_digests(piece)], 1)
        )


def _labels(split: ArraySplit) -> Sequence[str | None]:
    if split.labels_member is None:
        return [None] * len(split.x)
    labels = StoredArray(split.x.path, split.labels_member)
    return flat_labels(labels.read(), len(split.x), labels.name).astype(str).tolist()
