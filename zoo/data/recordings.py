"""Recordings, each with the words that are spoken in it and their times."""

import logging
import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.core.delimited import read_cells
from zoo.core.errors import InputError
from zoo.core.labels import class_name
from zoo.data.pool import Pool
from zoo.data.sources.folders import expand_folders
from zoo.data.sources.manifests import MANIFEST_ENDINGS
from zoo.kinds.files import FilePreprocessor

log = logging.getLogger(__name__)

_COLUMNS = ("file", "label", "start", "end")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?s?", re.IGNORECASE)


class Word(NamedTuple):
    """A word and its times in seconds. Without them, it is all that its recording holds."""

    label: str
    start: float = 0.0
    end: float = math.inf


class Recording(NamedTuple):
    """A sound file, and the words in it."""

    path: str
    words: Sequence[Word] = ()

    @property
    def is_clip(self) -> bool:
        """Whether it is one word, at no stated time."""
        return any(word.end == math.inf for word in self.words)


def has_times(source: str) -> bool:
    """Whether `source` is a manifest that says when its words are spoken."""
    path = Path(source).expanduser()
    if path.suffix.lower() not in MANIFEST_ENDINGS or not path.is_file():
        return False
    return bool({"start", "end"} & {name.lower() for name in read_cells(path).columns})


def read_timed_manifest(source: str, classes: Sequence[str]) -> list[Recording]:
    """The recordings of a CSV with the columns file, label, start and end.

    Args:
        source: Its path. Files are found from its folder, and a row with only a file lists one without words.
        classes: The model's words. Any others are left out, like all else that is said.
    """
    path = Path(source).expanduser()
    cells = read_cells(path).rename(columns=str.lower)
    if any(list(cells.columns).count(name) != 1 for name in _COLUMNS):
        raise InputError(
            f"{path} has the columns {', '.join(cells.columns)}. A manifest of recordings needs file, label, "
            "start and end, once each."
        )
    spellings = {name.casefold(): name for name in classes} | {name: name for name in classes}
    files: dict[str, set[Word]] = {}
    others = set()
    for line, file, label, *times in cells[list(_COLUMNS)].itertuples():
        where = f"Line {line} of {path}"
        if not file or (any(times) and not label):
            raise InputError(f"{where} has no {'label' if file else 'file'}. Fill it in.")
        words = files.setdefault(os.path.normpath(path.parent / file.replace("\\", "/")), set())
        if label:
            start, end = (_seconds(time, where) for time in times)
            if end <= start:
                raise InputError(f"{where} ends at {end:g} s, which is not after its start at {start:g} s.")
            if known := spellings.get(class_name(label)) or spellings.get(class_name(label).casefold()):
                words.add(Word(known, start, end))
            else:
                others.add(label)
    if others:
        log.warning(f"These labels of {path} are not the model's words: {', '.join(sorted(others)[:10])}.")
    return [Recording(file, sorted(words, key=lambda word: word[1:])) for file, words in files.items()]


def clips_of(pool: Pool, chosen: np.ndarray) -> list[Recording]:
    """The `chosen` examples of a labelled `pool` of files, as recordings of one word each."""
    listing, source = pool.listing, Path(pool.source).expanduser()
    if listing.paths is None:
        raise InputError(
            f"Spotting is measured on sound files, so `data` must be a folder or a manifest, not {source}."
        )
    folder = source if source.is_dir() else source.parent
    return [
        Recording(str(folder / listing.paths[index]), [Word(listing.classes[listing.labels[index]])])
        for index in pool.indices[chosen]
    ]


def sound_files(
    name: str, paths: Iterable[str], kind: FilePreprocessor, without: Sequence[str] = ()
) -> list[str]:
    """The files of that `kind` at `paths` or below, which are the argument `name`.

    A corpus of words may hold a model's own too, so folders named as one of `without` are left out.
    """
    files = []
    for path in expand_folders((str(Path(path).expanduser()) for path in paths), kind):
        if isinstance(path, InputError):
            raise InputError(f"`{name}`: {path}")
        files += [] if class_name(Path(path).parent.name) in without else [path]
    return files


def _seconds(cell: str, where: str) -> float:
    if not (time := _TIME.fullmatch(cell.replace(",", "."))) or not math.isfinite(float(time[3])):
        raise InputError(f"{where} has the time {cell!r}. Write seconds, as in 83.5, or else 1:23.5.")
    return 3600 * int(time[1] or 0) + 60 * int(time[2] or 0) + float(time[3])
