"""Decodes data once, into a memory-mapped file. A newer version of the same data replaces it."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from tqdm import tqdm

from zoo.core.arrays import write_npy
from zoo.core.errors import InputError
from zoo.core.files import atomic_write, cache_folder, trim_cache
from zoo.kinds import Preprocessor
from zoo.kinds.files import Prepared

# Raise this when a decoder or a preprocessor starts to give other values for the same file.
FORMAT = 2


def file_stamp(path: str | Path) -> str:
    """Text that changes when the file at `path` does."""
    path = Path(path).absolute()
    try:
        status = path.stat()
    except OSError:  # Reading it will say what is wrong.
        return str(path)
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def cached(
    use: str,
    preprocessor: Preprocessor | None,
    version: Iterable[str | np.ndarray],
    count: int,
    pieces: Iterator[Prepared],
    mended: Callable[[int], bool] = lambda _: False,
) -> Prepared:
    """Examples from the cache.

    Args:
        use: Names the source, and which part of it is wanted.
        preprocessor: What makes the examples.
        version: All that changes when the source does.
        count: How many examples there are.
        pieces: Yields them. It is consumed only if they are not on disk yet.
        mended: Whether the row with this index, which could not be read before, can be read now.
    """
    config = preprocessor and {**preprocessor.get_config(), "name": None, "trainable": None}
    slot = _hash([use, json.dumps(config, sort_keys=True)])
    path = cache_folder() / "data" / f"{slot}-{_hash([str(FORMAT), *version])}.npy"
    # The entry may be absent, or damaged from outside.
    with suppress(OSError, ValueError, EOFError, KeyError, BadZipFile):
        if not any(map(mended, (prepared := _read(path)).errors)):
            return prepared
    try:
        for outdated in path.parent.glob(f"{slot}-*"):
            outdated.unlink(missing_ok=True)
        _write(path, count, pieces)
    except OSError as error:
        raise InputError(
            f"Can't write decoded data to {path.parent}: {error.strerror}. "
            "Free some space, or set ZOO_CACHE to another folder."
        ) from error
    prepared = _read(path)
    trim_cache(keep=path)
    return prepared


def _hash(parts: Iterable[str | np.ndarray]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(ascii(part).encode() if isinstance(part, str) else part.tobytes())
    return digest.hexdigest()[:32]


def _read(path: Path) -> Prepared:
    with np.load(path.with_suffix(".npz")) as notes:
        errors, digests = dict(json.loads(str(notes["errors"]))), notes["digests"]
    with suppress(OSError):  # Trimming goes by the time of last use.
        path.with_suffix(".npz").touch()
    return Prepared(np.load(path, mmap_mode="r"), errors, digests)


def _write(path: Path, count: int, pieces: Iterator[Prepared]) -> None:
    errors: list[tuple[int, str]] = []
    digests = []

    def rows() -> Iterator[np.ndarray]:
        written = 0
        with tqdm(total=count, desc="Reading", unit=" examples", disable=None, leave=False) as progress:
            for piece in pieces:
                errors.extend((written + row, message) for row, message in piece.errors.items())
                digests.append(piece.digest_pairs())
                written += len(piece.x)
                progress.update(len(piece.x))
                yield piece.x

    write_npy(path, count, rows())
    with atomic_write(path.with_suffix(".npz")) as partial:
        np.savez(partial, errors=json.dumps(errors), digests=np.concatenate(digests))
