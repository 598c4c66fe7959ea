"""Publishes numbered versions in a folder that a server may be watching."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from zoo.core.errors import InputError
from zoo.core.files import PARTIAL_PREFIX


def publish(export_dir: Path, write: Callable[[Path], None]) -> Path:
    """Has `write` fill a hidden folder, which then appears whole in `export_dir` as the next number."""
    if export_dir.is_file() or (export_dir / "saved_model.pb").exists():
        raise InputError(f"`export_dir` must be the folder that holds the versions, and {export_dir} is not.")
    export_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=export_dir) as scratch:
        # The scratch folder is private to this user, and a server often runs as another.
        draft = Path(scratch) / "draft"
        draft.mkdir()
        write(draft)
        _flush(draft)
        while True:
            taken = [int(path.name) for path in export_dir.iterdir() if path.name.isdecimal()]
            version = export_dir / str(max(taken, default=0) + 1)
            try:
                return draft.rename(version)
            except OSError:
                # Renaming never replaces a folder with content: another export got there first.
                if not version.exists():
                    raise


def require_no_saved_models(export_dir: Path, newcomer: str) -> None:
    """Keeps a `newcomer` of another format out of an `export_dir` that a server may be watching."""
    if any(export_dir.glob("*/saved_model.pb")):
        raise InputError(
            f"{export_dir} holds SavedModels, and a server would fail on {newcomer} among them. "
            "Choose another `export_dir`."
        )


def write_classes(folder: Path, classes: Sequence[str]) -> None:
    """Writes the `classes`, if there are any, to `classes.txt` in `folder`, one a line."""
    if broken := [name for name in classes if name.splitlines() != [name]]:
        raise InputError(f"classes.txt has one class a line, so it can't hold the name {broken[0]!r}.")
    if classes:
        (folder / "classes.txt").write_text("\n".join(classes) + "\n", encoding="utf-8")


def _flush(folder: Path) -> None:
    """Or a power cut could leave a version with its name but without its content."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb+") as file:
            os.fsync(file.fileno())
