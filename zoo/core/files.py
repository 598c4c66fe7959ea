"""Where the zoo keeps things on disk, and how it writes them without ever leaving half a file."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from zoo.core.errors import InputError

PARTIAL_PREFIX = ".partial-"
CACHE_GIGABYTES = 10


def cache_folder() -> Path:
    """The folder for decoded data and feature statistics. All of it can be deleted and rebuilt."""
    return Path(os.environ.get("ZOO_CACHE") or platformdirs.user_cache_dir("d2gan-pbn-zoo")).expanduser()


def trim_cache(keep: Path) -> None:
    """Deletes the entries that were used longest ago, until the cache fits its limit. `keep` stays."""
    try:
        room = 1e9 * float(os.environ.get("ZOO_CACHE_GB") or CACHE_GIGABYTES)
    except ValueError as error:
        raise InputError(f"ZOO_CACHE_GB must be a number, not {os.environ['ZOO_CACHE_GB']!r}.") from error
    entries: dict[str, dict[Path, os.stat_result]] = defaultdict(dict)
    for path in (*cache_folder().glob("data/*"), *cache_folder().glob("statistics/*")):
        # The folder may hold files of the user's, and another process may be trimming it too.
        if re.search("[0-9a-f]{32}$", path.stem):
            with suppress(OSError):
                entries[path.stem][path] = path.stat()
    last_use = {
        stem: (stem == keep.stem, max(s.st_mtime for s in files.values())) for stem, files in entries.items()
    }
    for stem in sorted(entries, key=last_use.__getitem__, reverse=True):
        room -= sum(status.st_size for status in entries[stem].values())
        for path in entries[stem] if room < 0 and stem != keep.stem else ():
            with suppress(OSError):
                path.unlink()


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


@contextmanager
def atomic_folder(path: Path, replacing: str) -> Iterator[Path]:
    """Yields a scratch folder. Its files then take the place of those in `path` that match `replacing`."""
    path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path) as scratch:
        yield Path(scratch)
        for old in list(path.glob(replacing)):
            old.unlink()
        for new in list(Path(scratch).iterdir()):
            new.replace(path / new.name)


def _sync_folder(folder: Path) -> None:
    """Makes a rename outlast a power cut, on the systems that allow it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
