"""Decodes data once, into a memory-mapped file named after everything that it depends on."""

import hashlib
import inspect
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from zoo.data.examples import Preprocessor
from zoo.data.preprocessing import Prepared
from zoo.errors import InputError
from zoo.files import atomic_write, cache_folder

# Raise this when a reader starts to give other values for the same file.
FORMAT = 1


def file_stamp(path: str | Path) -> str:
    """Text that changes when the file does."""
    path = Path(path).absolute()
    try:
        status = path.stat()
    except OSError:  # Reading it will say what is wrong.
        return str(path)
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_mode}"


def cache_key(preprocessor: Preprocessor, parts: Iterable[str | np.ndarray]) -> str:
    digest = hashlib.sha256(f"format {FORMAT}".encode())
    if preprocessor is not None:
        config = {**preprocessor.get_config(), "name": None, "trainable": None}
        digest.update(json.dumps(config, sort_keys=True).encode())
        # The layer's code and constants shape its output, and are not in its config.
        module = sys.modules[type(preprocessor).__module__]
        constants = {name: value for name, value in vars(module).items() if name.isupper()}
        digest.update(f"{constants}{inspect.getsource(module)}".encode())
    for part in parts:
        digest.update(ascii(part).encode() if isinstance(part, str) else part.tobytes())
    return digest.hexdigest()[:32]


def cached(key: str, count: int, pieces: Iterator[Prepared]) -> Prepared:
    """The `count` rows that `pieces` yields. It is consumed only if they are not on disk yet."""
    path = cache_folder() / "data" / f"{key}.npy"
    try:
        return _read(path)
    except (OSError, ValueError, EOFError):  # Absent, or damaged from outside.
        pass
    try:
        _write(path, count, pieces)
    except OSError as error:
        raise InputError(
            f"Can't write decoded data to {path.parent}: {error.strerror}. "
            "Free some space, or set ZOO_CACHE to another folder."
        ) from error
    return _read(path)


def _read(path: Path) -> Prepared:
    notes = json.loads(path.with_suffix(".json").read_text())
    return Prepared(np.load(path, mmap_mode="r"), dict(notes["errors"]), notes["overlong"])


def _write(path: Path, count: int, pieces: Iterator[Prepared]) -> None:
    errors: list[tuple[int, str]] = []
    written = overlong = 0
    # Plain writes, not a map: memory stays flat, and a full disk raises instead of crashing.
    with (
        atomic_write(path) as partial,
        partial.open("wb") as file,
        tqdm(total=count, desc="Reading", unit=" examples", disable=None, leave=False) as progress,
    ):
        for piece in pieces:
            if not file.tell():
                header = {
                    "descr": np.lib.format.dtype_to_descr(piece.x.dtype),
                    "fortran_order": False,
                    "shape": (count, *piece.x.shape[1:]),
                }
                np.lib.format.write_array_header_1_0(file, header)
            file.write(piece.x.tobytes())
            errors += [(written + row, message) for row, message in piece.errors.items()]
            overlong += piece.overlong
            written += len(piece.x)
            progress.update(len(piece.x))
    with atomic_write(path.with_suffix(".json")) as partial:
        partial.write_text(json.dumps({"errors": errors, "overlong": overlong}))
