"""Streams the files, folders and arrays that a user asks a trained model about."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from zoo.core.arrays import is_array_file
from zoo.core.errors import InputError
from zoo.data.sources.arrays import array_splits, prepare_arrays, row_name
from zoo.data.sources.folders import expand_folders
from zoo.kinds import Preprocessor, Table
from zoo.kinds.files import FilePreprocessor, chunks
from zoo.kinds.table import read_table


class InputBatch(NamedTuple):
    """`x[i]` is the model's input for `names[i]`. Both are empty if there are only errors."""

    names: list[str]
    x: np.ndarray
    errors: list[InputError]


def read_inputs(
    paths: Sequence[str], preprocessor: Preprocessor, batch_size: int = 256
) -> Iterator[InputBatch]:
    """Batches of at most `batch_size` examples by `preprocessor`, in the order of `paths`.

    A bad input stops no other.
    """
    for are_arrays, group in itertools.groupby(paths, is_array_file):
        if isinstance(preprocessor, Table):
            for path in group:
                yield from _table_batches(path, preprocessor, batch_size)
            continue
        if are_arrays or not isinstance(preprocessor, FilePreprocessor):
            for path in group:
                yield from _array_batches(path, preprocessor, batch_size)
            continue
        to_name, to_read = itertools.tee(chunks(expand_folders(group, preprocessor), batch_size))
        for names, prepared in zip(to_name, preprocessor.prepare_files(to_read), strict=True):
            yield _batch(map(str, names), prepared.x, prepared.errors)


def _table_batches(path: str, table: Table, batch_size: int) -> Iterator[InputBatch]:
    try:
        x = table.examples(read_table(path))
    except InputError as error:
        yield InputBatch([], np.zeros((0, *table.example_shape), np.float32), [error])
        return
    for rows in chunks(range(len(x)), batch_size):
        yield InputBatch([f"{path}[{row}]" for row in rows], x[rows], [])


def _array_batches(path: str, preprocessor: Preprocessor, batch_size: int) -> Iterator[InputBatch]:
    try:
        if not is_array_file(path):
            raise InputError(f"{path} is not an .npy or .npz file, and this model takes {preprocessor.noun}.")
        arrays = [split.x for split in array_splits(path)]
        names = (row_name(arrays, index) for index in itertools.count())
        for piece in prepare_arrays(arrays, preprocessor):
            for start in range(0, len(piece.x), batch_size):
                x = piece.x[start : start + batch_size]
                errors = {row - start: message for row, message in piece.errors.items()}
                yield _batch(itertools.islice(names, len(x)), x, errors)
    except InputError as error:
        yield InputBatch([], np.zeros((0, *preprocessor.example_shape), preprocessor.example_dtype), [error])


def _batch(names: Iterable[str], x: np.ndarray, errors: dict[int, str]) -> InputBatch:
    good = [row not in errors for row in range(len(x))]
    bad = [InputError(errors[row]) for row in range(len(x)) if row in errors]
    return InputBatch(list(itertools.compress(names, good)), x[good], bad)
