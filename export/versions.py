"""Publishes numbered versions in a folder that a server may be watching."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from zoo.files import PARTIAL_PREFIX


def publish(export_dir: Path, write: Callable[[Path], None]) -> Path:
    """Has `write` fill a hidden folder, which then appears whole under the next free number."""
    export_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=export_dir) as scratch:
        draft = Path(scratch) / "draft"
        draft.mkdir()
        write(draft)
        while True:
            taken = [int(path.name) for path in export_dir.iterdir() if path.name.isdecimal()]
            version = export_dir / str(max(taken, default=0) + 1)
            try:
                return draft.rename(version)
            except OSError:
                # Renaming never replaces a folder with content: another export got there first.
                if not version.exists():
                    raise
