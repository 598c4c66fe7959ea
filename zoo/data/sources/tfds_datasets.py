"""TensorFlow Datasets as sources. Importing this module imports TFDS, which is slow."""

import difflib
import itertools
import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from importlib.util import find_spec

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core import DatasetBuilder, visibility

from zoo.core.errors import InputError, first_line
from zoo.core.labels import NO_LABEL, label_indices, sorted_classes
from zoo.data.cache import cached, file_stamp
from zoo.data.listing import PART_NAMES, TRAIN, Listing
from zoo.data.sources import speech_commands  # noqa: F401 (registers the builder)
from zoo.data.speakers import nohash_speaker, speaker_position
from zoo.kinds.base import Decoded, Preprocessor
from zoo.kinds.files import CHUNK, FilePreprocessor, Prepared

INDEX_ROW = np.dtype([("label", np.int32), ("speaker", np.float64)])
LOCAL_DATA = "To use local data, pass `data`=FOLDER or `data`=FILE.npz."


def list_tfds(name: str, kind: FilePreprocessor, labelled: bool) -> Listing:
    """The examples of that `kind` in the data set `name`, which is downloaded the first time."""
    builder = _builder(name)
    key = _feature_key(builder, getattr(tfds.features, kind.tfds_feature), kind.tfds_feature.lower())
    if not key:
        raise InputError(f"This model takes {kind.noun}, which tfds:{name} lacks. Choose another data set.")
    label_key = _feature_key(builder, tfds.features.ClassLabel, "label")
    if labelled and label_key is None:
        raise InputError(f"tfds:{name} has no class labels. Choose a data set that has.")
    _require_decoders(builder, name)
    _download(builder, name)

    splits = sorted(builder.info.splits)
    sizes = [builder.info.splits[split].num_examples for split in splits]
    parts = np.repeat([PART_NAMES.get(split, TRAIN) for split in splits], sizes)
    stamp = file_stamp(builder.data_path / "dataset_info.json")
    index = cached(
        f"index of {builder.data_path}", None, [stamp], len(parts), _index(builder, splits, label_key)
    ).x
    names = builder.info.features[label_key].names if label_key else []
    classes = sorted_classes(names)
    labels = label_indices([*names, None], classes)[index["label"]]

    def originals(indices: np.ndarray | None = None) -> Iterator[Decoded]:
        wanted = np.ones(len(parts), bool) if indices is None else np.isin(np.arange(len(parts)), indices)
        for split, mask in zip(splits, np.split(wanted, np.cumsum(sizes)[:-1]), strict=True):
            yield from _decoded(builder, split, key, mask, kind) if mask.any() else ()

    def prepare_rows(indices: np.ndarray, preprocessor: Preprocessor) -> Prepared:
        items = originals(indices)
        pieces = (preprocessor.prepare(itertools.islice(items, CHUNK)) for _ in indices[::CHUNK])
        use = f"{builder.data_path} {listing.purpose(indices)}"
        return cached(use, preprocessor, [stamp, indices], len(indices), pieces)

    listing = Listing(classes, labels, parts, originals, prepare_rows, np.array(index["speaker"]))
    return listing


def _builder(name: str) -> DatasetBuilder:
    known = tfds.list_builders(with_community_datasets=False)
    try:
        # Without this, TFDS asks its community index about every name that it doesn't know.
        with visibility.set_availables_tmp([visibility.DatasetType.TFDS_PUBLIC]):
            return tfds.builder(name, try_gcs=False)
    except tfds.core.DatasetNotFoundError as error:
        nearest = difflib.get_close_matches(name.partition("/")[0], known)
        hint = f"Did you mean {' or '.join(nearest)}?" if nearest else LOCAL_DATA
        raise InputError(f"TFDS has no data set named {name!r}. {hint}") from error
    except (ValueError, TypeError, AssertionError) as error:
        raise InputError(f"tfds:{name} can't be opened: {first_line(error)}") from error


def _require_decoders(builder: DatasetBuilder, name: str) -> None:
    """TFDS decodes audio files with pydub, and would say so only after the download."""
    decodes_files = '"fileFormat"' in json.dumps(builder.info.features.to_json())
    if decodes_files and not builder.is_prepared() and not (find_spec("pydub") and shutil.which("ffmpeg")):
        hint = " tfds:speech_commands_all_words needs neither." if "speech_commands" in name else ""
        raise InputError(f"tfds:{name} needs the package pydub and the program ffmpeg. Install them.{hint}")


def _download(builder: DatasetBuilder, name: str) -> None:
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    try:
        with redirect_stdout(sys.stderr):  # TFDS prints its progress where our results go.
            builder.download_and_prepare(download_config=config)
    except Exception as error:  # Each builder fails in its own way: network, checksum, import...
        raise InputError(
            f"tfds:{name} could not be downloaded and prepared ({first_line(error)}). "
            f"Check the network. {LOCAL_DATA}"
        ) from error


def _feature_key(builder: DatasetBuilder, kind: type, usual: str) -> str | None:
    features = builder.info.features
    if not isinstance(features, tfds.features.FeaturesDict):
        return None
    keys = [key for key in sorted(features.keys()) if isinstance(features[key], kind)]
    return usual if usual in keys else next(iter(keys), None)


def _read(builder: DatasetBuilder, split: str, keys: set[str]) -> tf.data.Dataset:
    """Only the features `keys` of a split, in the same order every time."""
    return builder.as_dataset(
        split,
        shuffle_files=False,
        decoders=tfds.decode.PartialDecoding(keys),
        read_config=tfds.ReadConfig(try_autocache=False, override_buffer_size=1 << 20),
    )


def _index(builder: DatasetBuilder, splits: list[str], label_key: str | None) -> Iterator[Prepared]:
    """Labels and speakers, read without decoding any picture or sound."""
    keys = {label_key or "", "file_name"}.intersection(builder.info.features.keys())
    for split in splits:
        rows = np.empty(builder.info.splits[split].num_examples, INDEX_ROW)
        rows[:] = (NO_LABEL, np.nan)
        if keys and len(rows):
            batches = list(_read(builder, split, keys).batch(4096).as_numpy_iterator())
            if label_key:
                rows["label"] = np.concatenate([batch[label_key] for batch in batches])
            if "file_name" in keys:
                files = (file.decode() for batch in batches for file in batch["file_name"])
                rows["speaker"] = [speaker_position(nohash_speaker(file)) for file in files]
        yield Prepared(rows)


def _decoded(
    builder: DatasetBuilder, split: str, key: str, wanted: np.ndarray, kind: FilePreprocessor
) -> Iterator[Decoded]:
    feature = builder.info.features[key]
    marked = tf.data.Dataset.zip(_read(builder, split, {key}), tf.data.Dataset.from_tensor_slices(wanted))
    values = marked.filter(lambda _, keep: keep).map(lambda example, _: kind.from_tfds(example[key]))
    # Fetching examples one by one costs more than decoding small ones.
    batches = values.batch(1 if None in feature.shape else 32).as_numpy_iterator()
    return (Decoded(item, getattr(feature, "sample_rate", None)) for batch in batches for item in batch)
