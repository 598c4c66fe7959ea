"""Reads and writes the arrays of .npy and .npz files a piece at a time, and never unpickles."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from zoo.core.errors import InputError
from zoo.core.files import atomic_write

ARRAY_ENDINGS = (".npy", ".npz")
BYTES_PER_PIECE = 1 << 22
_ROWS_TO_TELL_A_SPREAD = 30
DAMAGE = (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


def is_array_file(path: str) -> bool:
    """Whether `path` has the ending of a NumPy file."""
    return path.lower().endswith(ARRAY_ENDINGS)


def check_numeric(dtype: np.dtype, name: str) -> None:
    """Refuses the array `name` unless its `dtype` is of real numbers."""
    if dtype.kind not in "buif":
        raise InputError(f"{name} holds {dtype.name} values. Convert them to real numbers.")


def check_precision(x: np.ndarray, name: str) -> None:
    """Refuses the rows `x` of the array `name` if float32 would blur a column that is far from zero."""
    if x.dtype.itemsize < 4 or x.dtype == np.float32 or len(x) < _ROWS_TO_TELL_A_SPREAD:
        return
    flat = x[:1000].reshape(min(len(x), 1000), -1).astype(np.float64)
    with np.errstate(all="ignore"):
        blurred = np.flatnonzero(
            (flat.astype(np.float32) - flat).std(axis=0) > 0.01 * flat.std(axis=0) + 1e-12 * np.abs(flat[0])
        )
    if len(blurred):
        raise InputError(
            f"Column {blurred[0]} of {name} varies too little around {flat[0, blurred[0]]:.6g} for float32. "
            "Subtract that from it."
        )


def write_npy(path: Path, count: int, pieces: Iterable[np.ndarray]) -> None:
    """Writes to `path` the `count` rows that `pieces` yields, whole or not at all."""
    # Plain writes keep memory flat, and raise on a full disk where a memory map would crash.
    with atomic_write(path) as partial, partial.open("wb") as file:
        for piece in pieces:
            if not file.tell():
                header = {"descr": np.lib.format.dtype_to_descr(piece.dtype), "fortran_order": False}
                np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *piece.shape[1:])})
            file.write(piece.tobytes())


class StoredArray:
    """`np.load` can't map the members of an .npz, and would read each one whole."""

    def __init__(self, path: str, member: str | None = None) -> None:
        self.path, self.member = path, member
        self.key = (member or "").removesuffix(".npy")
        self.name = f"{path}:{self.key}" if member else path
        with self._open() as stream:
            self.shape, self._column_major, self.dtype = _read_header(stream)
        if self.dtype.hasobject:
            raise InputError(
                f"{self.name} holds Python objects, which are unsafe to load. Save it as numbers "
                "of one shape, or as strings: array.astype(str)."
            )
        if not self.shape or 0 in self.shape:
            raise InputError(f"{self.name} has shape {self.shape}, so it holds no examples.")

    def __len__(self) -> int:
        return self.shape[0]

    def read(self) -> np.ndarray:
        """The whole array."""
        with self._open() as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    def pieces(self) -> Iterator[np.ndarray]:
        """The rows, a few megabytes at a time."""
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        step = max(1, BYTES_PER_PIECE // row_bytes)
        if self._column_major:  # A row is spread over the whole file.
            whole = self.read() if self.member else self._mapped()
            yield from (whole[start : start + step] for start in range(0, len(self), step))
            return
        with self._open() as stream:
            _read_header(stream)
            for start in range(0, len(self), step):
                rows = min(step, len(self) - start)
                values = np.frombuffer(stream.read(rows * row_bytes), self.dtype)
                yield values.reshape(rows, *self.shape[1:])

    def _mapped(self) -> np.ndarray:
        with _reading(self.path):
            return np.load(self.path, mmap_mode="r")

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with _reading(self.path), Path(self.path).open("rb") as file:
            if self.member is None:
                yield file
                return
            with zipfile.ZipFile(file) as archive, archive.open(self.member) as member:
                yield member


def archive_members(path: str) -> list[str]:
    """The names of the arrays in the .npz file at `path`."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if name.endswith(".npy")]


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} can't be opened: {error.strerror}.") from error
    except DAMAGE as error:
        raise InputError(
            f"{path} is empty, damaged or not a NumPy file. Save it again with np.save (.npy) "
            "or np.savez (.npz)."
        ) from error
