"""Folders of audio or image files, with a subfolder for each class."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from zoo.data.cache import cache_key, cached, file_stamp
from zoo.data.decoding import AUDIO_ENDINGS, IMAGE_ENDINGS, read_image
from zoo.data.examples import Preprocessor
from zoo.data.listing import (
    PART_NAMES,
    TEST,
    TRAIN,
    VALIDATION,
    Listing,
    class_name,
    label_indices,
    sorted_classes,
    speaker_position,
)
from zoo.data.log_mel import LogMel
from zoo.data.preprocessing import CHUNK, Prepared, chunks, prepare_files
from zoo.errors import InputError

NOT_EXAMPLES = frozenset({"_background_noise_", "__MACOSX", "__pycache__", "@eaDir"})
SPLIT_LISTS = {"validation_list.txt": VALIDATION, "testing_list.txt": TEST}


def find_files(folder: str, *, audio: bool) -> Iterator[str]:
    """The paths of the audio or image files below `folder`, in order of name. At least one."""
    wanted, other = (AUDIO_ENDINGS, IMAGE_ENDINGS) if audio else (IMAGE_ENDINGS, AUDIO_ENDINGS)
    found = found_other = False
    for path in _walk(folder):
        ending = "." + path.rpartition(".")[2].lower()
        found_other |= ending in other
        if ending in wanted:
            found = True
            yield path
    if found:
        return
    kind, other_kind = ("audio", "images") if audio else ("images", "audio")
    if found_other:
        raise InputError(f"{folder} holds {other_kind}, but this model takes {kind}.")
    formats = "WAV, FLAC, OGG or MP3" if audio else "PNG, JPEG or WebP"
    raise InputError(f"{folder} holds no {kind}. Name a folder with {formats} files.")


def list_folder(folder: str, preprocessor: Preprocessor, *, labelled: bool) -> Listing:
    if preprocessor is None:
        raise InputError(f"{folder} is a folder, but this model takes vectors: pass .npz or .npy.")
    paths = list(find_files(folder, audio=isinstance(preprocessor, LogMel)))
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

    def prepare(indices: np.ndarray) -> Prepared:
        wanted = [paths[index] for index in indices]
        key = cache_key(preprocessor, map(file_stamp, wanted))
        return cached(key, len(wanted), prepare_files(chunks(wanted, CHUNK), preprocessor))

    speakers = np.array([speaker_position(steps[-1]) for steps in below])
    return Listing(classes, label_indices(names, classes), speakers, parts, prepare)


def folder_channels(folder: str) -> int:
    """Goes by the pixels, since grey pictures are often saved as RGB or with a palette."""
    for path in find_files(folder, audio=False):
        try:
            image = read_image(path).values
        except InputError:  # Loading the folder reports it, or skips it.
            continue
        if image.shape[-1] >= 3 and (image[..., :2] != image[..., 1:3]).any():
            return 3
    return 1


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
        line.strip().rpartition(".")[0]: part
        for name, part in SPLIT_LISTS.items()
        if (folder / name).is_file()
        for line in (folder / name).read_text("utf-8-sig", errors="replace").splitlines()
    }
    return np.array([listed.get("/".join(steps).rpartition(".")[0], TRAIN) for steps in below])
