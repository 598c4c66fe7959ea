"""Streams the files, folders and arrays that a user asks a trained model about."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.data.array_files import array_splits, prepare_arrays, row_name
from zoo.data.examples import Preprocessor
from zoo.data.folders import find_files
from zoo.data.log_mel import LogMel
from zoo.data.pixels import Pixels
from zoo.data.preprocessing import chunks, prepare_files
from zoo.data.stored_arrays import is_array_file
from zoo.errors import InputError


@dataclass(frozen=True, eq=False)
class InputBatch:
    """`x[i]` is the model's input for `names[i]`. Both are empty if there are only errors."""

    names: list[str]
    x: np.ndarray
    errors: list[InputError]


def read_inputs(
    paths: Sequence[str], preprocessor: Preprocessor, batch_size: int = 256
) -> Iterator[InputBatch]:
    """Batches of at most `batch_size` inputs, in argument order. A bad one stops no other."""
    for are_arrays, group in itertools.groupby(paths, is_array_file):
        if are_arrays or preprocessor is None:
            for path in group:
                yield from _array_batches(path, preprocessor, batch_size)
        else:
            yield from _file_batches(list(group), preprocessor, batch_size)


def _file_batches(paths: list[str], preprocessor: LogMel | Pixels, batch_size: int) -> Iterator[InputBatch]:
    files = _expand_folders(paths, audio=isinstance(preprocessor, LogMel))
    to_name, to_read = itertools.tee(chunks(files, batch_size))
    for group, prepared in zip(to_name, prepare_files(to_read, preprocessor), strict=True):
        yield _batch(map(str, group), prepared.x, prepared.errors)


def _expand_folders(paths: list[str], audio: bool) -> Iterator[str | InputError]:
    for path in paths:
        try:
            yield from find_files(path, audio=audio) if Path(path).is_dir() else [path]
        except InputError as error:
            yield error


def _array_batches(path: str, preprocessor: Preprocessor, batch_size: int) -> Iterator[InputBatch]:
    try:
        if not is_array_file(path):
            raise InputError(f"{path} is not an .npy or .npz file, and this model takes vectors.")
        arrays = [split.x for split in array_splits(path)]
        names = (row_name(arrays, index) for index in itertools.count())
        for piece in prepare_arrays(arrays, preprocessor):
            for start in range(0, len(piece.x), batch_size):
                x = piece.x[start : start + batch_size]
                errors = {row - start: message for row, message in piece.errors.items()}
                yield _batch(itertools.islice(names, len(x)), x, errors)
    except InputError as error:
        shape = (0,) if preprocessor is None else preprocessor.example_shape
        dtype = np.uint8 if isinstance(preprocessor, Pixels) else np.float32
        yield InputBatch([], np.zeros((0, *shape), dtype), [error])


def _batch(names: Iterable[str], x: np.ndarray, errors: dict[int, str]) -> InputBatch:
    good = [row not in errors for row in range(len(x))]
    bad = [InputError(errors[row]) for row in range(len(x)) if row in errors]
    return InputBatch(list(itertools.compress(names, good)), x[good], bad)
