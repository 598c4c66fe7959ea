"""Folders of audio or image files, with a subfolder for each class."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from zoo.core.errors import InputError
from zoo.core.labels import class_name, label_indices, sorted_classes
from zoo.data.cache import cache_key, cached, file_stamp
from zoo.data.listing import PART_NAMES, SPLIT_LISTS, TRAIN, Listing, speaker_position
from zoo.kinds.base import Decoded, Preprocessor
from zoo.kinds.files import FilePreprocessor, Prepared, chunks

NOT_EXAMPLES = frozenset({"_background_noise_", "__MACOSX", "__pycache__", "@eaDir"})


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


def list_folder(folder: str, kind: Preprocessor, labelled: bool) -> Listing:
    """The files of that `kind` below `folder`. If `labelled`, they must lie in subfolders."""
    if not isinstance(kind, FilePreprocessor):
        raise InputError(f"{folder} is a folder, but this model takes {kind.noun}, which come in one file.")
    paths = list(find_files(folder, kind))
    below = [path[len(folder) :].lstrip(os.sep).split(os.sep) for path in paths]  # noqa: PTH206

    tops = {steps[0] for steps in below if len(steps) > 1}
    top_parts = {PART_NAMES.get(top.lower()) for top in tops}
    if TRAIN in top_parts and None not in top_parts:
        roots = [str(Path(folder, top)) for top in tops]
        parts = np.array([PART_NAMES.get(steps[0].lower(), TRAIN) for steps in below])
        below = [steps[1:] or steps for steps in below]
    else:
        roots, parts = [folder], _listed_parts(Path(folder), below)

    names = [class_name(steps[0]) if len(steps) > 1 else None for steps in below]
    if labelled and not any(names):
        raise InputError(f"{folder} has no labels. Put each class's files in a subfolder named after it.")
    # Empty subfolders count, so that a class with no files is noticed.
    classes = sorted_classes(
        class_name(entry.name) for root in roots for entry in _entries(root) if entry.is_dir()
    )

    def originals() -> Iterator[Decoded]:
        shuffled = (paths[index] for index in np.random.RandomState(0).permutation(len(paths)))
        return (item for item in map(kind.attempt, shuffled) if isinstance(item, Decoded))

    def prepare(indices: np.ndarray, preprocessor: Preprocessor) -> Prepared:
        wanted = [paths[index] for index in indices]
        key = cache_key(preprocessor, map(file_stamp, wanted))
        return cached(key, len(wanted), preprocessor.prepare_files(chunks(wanted)))

    speakers = np.array([speaker_position(steps[-1]) for steps in below])
    return Listing(classes, label_indices(names, classes), speakers, parts, originals, prepare)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            kept = [e for e in entries if not e.name.startswith(".") and e.name not in NOT_EXAMPLES]
    except OSError as error:
        raise InputError(f"{folder} can't be opened: {error.strerror}.") from error
    return sorted(kept, key=lambda entry: entry.name)


def _walk(folder: str, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Follows links, except those that lead back up."""
    real = Path(folder).resolve()
    if real in above:
        return
    for entry in _entries(folder):
        if entry.is_dir():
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
