"""A reader for each form of source. Each lists its examples before any of them is decoded."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from zoo.core.arrays import is_array_file
from zoo.core.errors import InputError
from zoo.data.listing import Listing
from zoo.data.sources.arrays import list_arrays
from zoo.data.sources.folders import list_folder
from zoo.data.sources.manifests import MANIFEST_ENDINGS, list_manifest
from zoo.data.sources.tables import list_table
from zoo.kinds import Preprocessor
from zoo.kinds.files import FilePreprocessor
from zoo.kinds.table import is_table_file

TFDS_PREFIX = "tfds:"
FORMS = "a folder, an .npz or .npy file, a manifest, a CSV, TSV or Parquet table, or tfds:NAME"


def form_of(source: str, kind: Preprocessor) -> str:
    """Which of the `source_forms` of this `kind` the existing `source` has."""
    path = Path(source).expanduser()
    forms = {
        "a TFDS data set": source.startswith(TFDS_PREFIX),
        "a folder": path.is_dir(),
        "an array": is_array_file(source),
        "a table": is_table_file(path),
        "a manifest": path.suffix.lower() in MANIFEST_ENDINGS,
    }
    found = [form for form, fits in forms.items() if fits]
    if read := [form for form in found if form in kind.source_forms]:
        return read[0]
    taken = " or ".join(kind.source_forms)
    if not found:
        hint = ' Save a spreadsheet as "CSV UTF-8".' if "a table" in kind.source_forms else ""
        raise InputError(f"{source} is not a data set of {kind.noun}. Name {taken}.{hint}")
    hint = " To train on it, set `preset` to table." if "a table" in found else ""
    raise InputError(f"{source} is {found[0]}, but this model takes {kind.noun}, as {taken}.{hint}")


def list_source(source: str, preprocessor: Preprocessor, labelled: bool, split_version: int = 2) -> Listing:
    """What `source` holds for a model with this `preprocessor`. If `labelled`, it must have labels.

    `split_version` is that of a `DataSpec`.
    """
    path = Path(source).expanduser()  # Shells leave the ~ of an option's value alone.
    if not source.startswith(TFDS_PREFIX) and not (source and path.exists()):
        raise InputError(f"{source} does not exist. Name {FORMS}.")
    readers: dict[str, Callable[..., Listing]] = {
        "a TFDS data set": _list_tfds,
        "a folder": partial(list_folder, split_version=split_version),
        "an array": lambda path, _, labelled: list_arrays(path, labelled),
        "a table": list_table,
        "a manifest": list_manifest,
    }
    name = source if source.startswith(TFDS_PREFIX) else str(path)
    return readers[form_of(source, preprocessor)](name, preprocessor, labelled)


def _list_tfds(source: str, kind: FilePreprocessor, labelled: bool) -> Listing:
    from zoo.data.sources.tfds_datasets import list_tfds  # Importing TFDS takes seconds.

    return list_tfds(source.removeprefix(TFDS_PREFIX), kind, labelled)
