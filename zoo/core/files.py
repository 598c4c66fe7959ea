"""Where the zoo keeps things on disk, and how it writes them without ever leaving half a file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

PARTIAL_PREFIX = ".partial-"


def cache_folder() -> Path:
    """The folder for decoded data and feature statistics. All of it can be deleted and rebuilt."""
    return Path(os.environ.get("ZOO_CACHE") or platformdirs.user_cache_dir("d2gan-pbn-zoo")).expanduser()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a scratch file name that replaces `path` once the block has ended without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as scratch:
        partial = Path(scratch) / path.name
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    """Makes a rename outlast a power cut, on the systems that allow it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
