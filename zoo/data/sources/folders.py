"""Folders of audio or image files, with a subfolder for each class."""

import os
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import numpy as np

from zoo.core.errors import InputError, NoLabelsError
from zoo.core.labels import class_name, label_indices, sorted_classes
from zoo.data.listing import PART_NAMES, SPLIT_LISTS, TRAIN, Listing, part_named
from zoo.data.sources.files import list_files
from zoo.data.speakers import nohash_speaker
from zoo.kinds.files import FilePreprocessor

NOT_EXAMPLES = frozenset({"_background_noise_", "__MACOSX", "__pycache__", "@eaDir"})
_WRITTEN_BY_A_RUN = frozenset(
    {"samples", "checkpoints", "tensorboard", "confusion_matrix.png", "comparison.png", "misses.png"}
)


def find_files(folder: str, kind: FilePreprocessor) -> Iterator[str]:
    """The paths of the files of that `kind` below `folder`, in order of name. There is at least one."""
    endings = set()
    for path in _walk(folder):
        endings.add(ending := "." + path.rpartition(".")[2].lower())
        if ending in kind.endings:
            yield path
    if not endings & kind.endings:
        none = InputError(f"{folder} holds no {kind.noun}. Name a folder with {kind.formats} files.")
        raise kind.other_kind(folder, *endings) or none


def expand_folders(paths: Iterable[str], kind: FilePreprocessor) -> Iterator[str | InputError]:
    """`paths`, with each folder replaced by its files of that `kind`, or by what is wrong with it."""
    for path in paths:
        try:
            yield from find_files(path, kind) if Path(path).is_dir() else [path]
        except InputError as error:
            yield error


def list_folder(folder: str, kind: FilePreprocessor, labelled: bool, split_version: int) -> Listing:
    """The files of that `kind` below `folder`. If `labelled`, they must lie in subfolders.

    With a `split_version` of 1, fewer names of subfolders stand for splits.
    """
    paths = [path[len(folder) :].lstrip(os.sep).replace(os.sep, "/") for path in find_files(folder, kind)]
    below = [path.split("/") for path in paths]
    tops = {steps[0] for steps in below if len(steps) > 1}
    top_parts = {top: part_named(top) if split_version > 1 else PART_NAMES.get(top.lower()) for top in tops}
    named = set(top_parts.values())
    if None not in named and ((named == {TRAIN} and len(tops) == 1) or len(named) > 1):
        roots = [str(Path(folder, top)) for top in tops]
        parts = np.array([top_parts.get(steps[0], TRAIN) for steps in below])
        below = [steps[1:] or steps for steps in below]
    elif labelled and split_version > 1 and TRAIN in named and len(named) > 2 and min(map(len, below)) > 2:
        stray = min(top for top in tops if top_parts[top] is None)
        raise InputError(f"{folder} holds splits, and beside them {stray}, which is none. Move or rename it.")
    else:
        roots, parts = [folder], _listed_parts(Path(folder), below)

    names = [class_name(steps[0]) if len(steps) > 1 else None for steps in below]
    if labelled and not any(names):
        raise NoLabelsError(
            f"{folder} has no labels. Put each class's files in a subfolder named after it, or pass a "
            "manifest: a CSV with the columns file and label."
        )
    # Empty subfolders count, so that a class with no files is noticed. Those that hold runs do not.
    others = (entry for root in roots for entry in _entries(root) if _is_folder(entry))
    empty = (class_name(e.name) for e in others if class_name(e.name) not in names and not _holds_run(e.path))
    classes = sorted_classes([*filter(None, names), *empty])
    speakers = [nohash_speaker(path) for path in paths]
    return list_files(folder, folder, paths, kind, classes, label_indices(names, classes), parts, speakers)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            entries = {entry.name: entry for entry in found}
    except OSError as error:
        raise InputError(f"{folder} can't be opened: {error.strerror}.") from error
    passed_over = NOT_EXAMPLES | _WRITTEN_BY_A_RUN if _is_run(entries) else NOT_EXAMPLES
    return [entries[name] for name in sorted(entries) if not name.startswith(".") and name not in passed_over]


def _is_run(names: Container[str]) -> bool:
    return "config.json" in names and ("metrics.jsonl" in names or "model.keras" in names or ".lock" in names)


def _holds_run(folder: str) -> bool:
    """A run that is just starting has only its lock."""
    return any(names == [".lock"] or _is_run(names) for _, _, names in os.walk(folder))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """A link to itself is a bad file."""
    try:
        return entry.is_dir()
    except OSError:
        return False


def _walk(folder: str, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Follows links, except those that lead back up."""
    real = Path(folder).resolve()
    if real in above:
        return
    for entry in _entries(folder):
        if _is_folder(entry):
            yield from _walk(entry.path, (*above, real))
        else:
            yield entry.path


def _listed_parts(folder: Path, below: list[list[str]]) -> np.ndarray:
    """Speech Commands' own split. Endings are ignored, since people convert the clips."""
    listed = {
        line.strip().rpartition(".")[0]: PART_NAMES[part]
        for name, part in SPLIT_LISTS.items()
        if (folder / name).is_file()
        for line in (folder / name).read_text("utf-8-sig", errors="replace").splitlines()
    }
    return np.array([listed.get("/".join(steps).rpartition(".")[0], TRAIN) for steps in below])
