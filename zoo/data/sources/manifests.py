"""A CSV that lists files, with the columns file, label and, if known, speaker and split."""

import itertools
import unicodedata
from pathlib import Path

import numpy as np

from zoo.core.delimited import read_cells
from zoo.core.errors import InputError, NoLabelsError
from zoo.core.labels import class_name, label_indices, sorted_classes
from zoo.data.listing import Listing, part_named
from zoo.data.sources.files import list_files
from zoo.data.speakers import nohash_speaker
from zoo.kinds.files import FilePreprocessor

MANIFEST_ENDINGS = (".csv", ".tsv")


def list_manifest(path: str, kind: FilePreprocessor, labelled: bool) -> Listing:
    """The files of that `kind` that the manifest at `path` lists. If `labelled`, it needs labels."""
    cells = read_cells(path).rename(columns=str.lower)
    for name in ("file", "label")[: 1 + labelled]:
        if (count := list(cells.columns).count(name)) != 1:
            raise (NoLabelsError if (name, count) == ("label", 0) else InputError)(
                f"{path} needs one column named {name}, and has {', '.join(cells.columns)}. A manifest of "
                f"{kind.noun} has the columns file, label and, if known, speaker."
            )

    def column(name: str, required: bool = False) -> list[str | None]:
        values = [class_name(cell) or None for cell in cells.get(name, [""] * len(cells))]
        if None in values and (required or (name == "speaker" and any(values))):
            raise InputError(f"Line {cells.index[values.index(None)]} of {path} has no {name}. Fill it in.")
        return values

    column("file", required=True)
    # A manifest that was written on Windows has backslashes.
    files, names = [file.replace("\\", "/") for file in cells["file"]], column("label")
    parts = [part_named(name or "train") for name in column("split")]
    if None in parts:
        line = cells.index[parts.index(None)]
        raise InputError(f"Line {line} of {path} has a split other than train, validation or test.")
    classes = sorted_classes(filter(None, names))
    for one, other in itertools.pairwise(sorted(classes, key=_folded)):
        # Single letters may well be classes in both cases.
        if _folded(one) == _folded(other) and len(one + other) > 2:
            line = cells.index[names.index(min(one, other, key=names.count))]
            raise InputError(
                f"{path} has the labels {one!r} and {other!r}, as in line {line}. Spell them alike."
            )
    speakers = [
        _folded(name) if name else nohash_speaker(file)
        for name, file in zip(column("speaker"), files, strict=True)
    ]
    labels, folder = label_indices(names, classes), str(Path(path).parent)
    return list_files(path, folder, files, kind, classes, labels, np.array(parts), speakers)


def _folded(name: str) -> str:
    """What the spellings of a name that people type by hand have in common."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(". \0")
