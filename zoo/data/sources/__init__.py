"""A reader for each form of source. Each lists its examples before any of them is decoded."""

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


def list_source(source: str, preprocessor: Preprocessor, labelled: bool, split_version: int = 2) -> Listing:
    """What `source` holds for a model with this `preprocessor`. If `labelled`, it must have labels.

    `split_version` is that of a `DataSpec`.
    """
    if source.startswith(TFDS_PREFIX):
        from zoo.data.sources.tfds_datasets import list_tfds  # Importing TFDS takes seconds.

        return list_tfds(source.removeprefix(TFDS_PREFIX), preprocessor, labelled)
    path = Path(source).expanduser()  # Shells leave the ~ of an option's value alone.
    if not source or not path.exists():
        raise InputError(f"{source} does not exist. Name {FORMS}.")
    if path.is_dir():
        return list_folder(str(path), preprocessor, labelled, split_version)
    if is_array_file(source):
        return list_arrays(str(path), labelled)
    if isinstance(preprocessor, FilePreprocessor) and path.suffix.lower() in MANIFEST_ENDINGS:
        return list_manifest(str(path), preprocessor, labelled)
    if is_table_file(path):
        return list_table(str(path), preprocessor, labelled)
    raise InputError(f"{source} is not a data set. Name {FORMS}.")
