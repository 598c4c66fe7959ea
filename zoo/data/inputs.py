"""Streams the files, folders and arrays that a user asks a trained model about."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from zoo.core.arrays import is_array_file
from zoo.core.errors import InputError
from zoo.data.sources import form_of
from zoo.data.sources.arrays import array_splits, prepare_arrays, row_name
from zoo.data.sources.folders import expand_folders
from zoo.kinds import Preprocessor
from zoo.kinds.files import FilePreprocessor, Prepared, chunks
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
    takes_files = "a folder" in preprocessor.source_forms
    for are_files, group in itertools.groupby(paths, lambda path: takes_files and not is_array_file(path)):
        if are_files:
            yield from _file_batches(group, cast(FilePreprocessor, preprocessor), batch_size)
            continue
        for path in group:
            try:
                rows_of = _table_rows if form_of(path, preprocessor) == "a table" else _array_rows
                yield from _row_batches(*rows_of(path, preprocessor), batch_size)
            except InputError as error:
                nothing = np.zeros((0, *preprocessor.example_shape), preprocessor.example_dtype)
                yield InputBatch([], nothing, [error])


def _file_batches(paths: Iterable[str], kind: FilePreprocessor, batch_size: int) -> Iterator[InputBatch]:
    to_name, to_read = itertools.tee(chunks(expand_folders(paths, kind), batch_size))
    for names, prepared in zip(to_name, kind.prepare_files(to_read), strict=True):
        yield _batch(map(str, names), prepared.x, prepared.errors)


def _table_rows(path: str, table: Preprocessor) -> tuple[Iterator[str], Iterable[Prepared]]:
    return (f"{path}[{row}]" for row in itertools.count()), [Prepared(table.examples(read_table(path)))]


def _array_rows(path: str, preprocessor: Preprocessor) -> tuple[Iterator[str], Iterable[Prepared]]:
    arrays = [split.x for split in array_splits(path)]
    return (row_name(arrays, index) for index in itertools.count()), prepare_arrays(arrays, preprocessor)


def _row_batches(names: Iterator[str], pieces: Iterable[Prepared], batch_size: int) -> Iterator[InputBatch]:
    for piece in pieces:
        for start in range(0, len(piece.x), batch_size):
            x = piece.x[start : start + batch_size]
            errors = {row - start: message for row, message in piece.errors.items()}
            yield _batch(itertools.islice(names, len(x)), x, errors)


def _batch(names: Iterable[str], x: np.ndarray, errors: dict[int, str]) -> InputBatch:
    good = [row not in errors for row in range(len(x))]
    bad = [InputError(errors[row]) for row in range(len(x)) if row in errors]
    return InputBatch(list(itertools.compress(names, good)), x[good], bad)
