"""Decodes data once, into a memory-mapped file named after everything that it depends on."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from zoo.core.arrays import write_npy
from zoo.core.errors import InputError
from zoo.core.files import atomic_write, cache_folder
from zoo.kinds import Preprocessor
from zoo.kinds.files import Prepared

# Raise this when a decoder or a preprocessor starts to give other values for the same file.
FORMAT = 2


def file_stamp(path: str | Path) -> str:
    """Text that changes when the file does."""
    path = Path(path).absolute()
    try:
        status = path.stat()
    except OSError:  # Reading it will say what is wrong.
        return str(path)
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_mode}"


def cache_key(preprocessor: Preprocessor | None, parts: Iterable[str | np.ndarray]) -> str:
    digest = hashlib.sha256(f"format {FORMAT}".encode())
    if preprocessor is not None:
        config = {**preprocessor.get_config(), "name": None, "trainable": None}
        digest.update(json.dumps(config, sort_keys=True).encode())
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
    errors = json.loads(path.with_suffix(".json").read_text())
    return Prepared(np.load(path, mmap_mode="r"), dict(errors))


def _write(path: Path, count: int, pieces: Iterator[Prepared]) -> None:
    errors: list[tuple[int, str]] = []

    def rows() -> Iterator[np.ndarray]:
        written = 0
        with tqdm(total=count, desc="Reading", unit=" examples", disable=None, leave=False) as progress:
            for piece in pieces:
                errors.extend((written + row, message) for row, message in piece.errors.items())
                written += len(piece.x)
                progress.update(len(piece.x))
                yield piece.x

    write_npy(path, count, rows())
    with atomic_write(path.with_suffix(".json")) as partial:
        partial.write_text(json.dumps(errors))
