"""TensorFlow Datasets as sources. Importing this module imports TFDS, which is slow."""

import difflib
import itertools
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core import DatasetBuilder, visibility

from zoo.data import speech_commands  # noqa: F401 (registers the builder)
from zoo.data.cache import cache_key, cached, file_stamp
from zoo.data.decoding import Decoded
from zoo.data.examples import Preprocessor
from zoo.data.listing import (
    NO_LABEL,
    PART_NAMES,
    TRAIN,
    Listing,
    label_indices,
    sorted_classes,
    speaker_position,
)
from zoo.data.log_mel import NATIVE_RATE, LogMel
from zoo.data.pixels import Pixels
from zoo.data.preprocessing import CHUNK, Prepared, prepare
from zoo.errors import InputError

INDEX_ROW = np.dtype([("label", np.int32), ("speaker", np.float64)])
LOCAL_DATA = "To use local data, pass --data=FOLDER or --data=FILE.npz."


def list_tfds(name: str, preprocessor: Preprocessor, *, labelled: bool) -> Listing:
    if preprocessor is None:
        raise InputError(f"This model takes vectors, which tfds:{name} lacks. Pass .npz or .npy.")
    builder = _builder(name)
    key = _input_key(builder, name, audio=isinstance(preprocessor, LogMel))
    label_key = _feature_key(builder, tfds.features.ClassLabel, "label")
    if labelled and label_key is None:
        raise InputError(f"tfds:{name} has no class labels. Choose a data set that has.")
    _download(builder, name)

    splits = sorted(builder.info.splits)
    sizes = [builder.info.splits[split].num_examples for split in splits]
    parts = np.repeat([PART_NAMES.get(split, TRAIN) for split in splits], sizes)
    stamp = file_stamp(builder.data_path / "dataset_info.json")
    index = cached(cache_key(None, [stamp]), len(parts), _index(builder, splits, label_key)).x
    names = builder.info.features[label_key].names if label_key else []
    classes = sorted_classes(names)
    labels = label_indices([*names, None], classes)[index["label"]]

    def prepare_rows(indices: np.ndarray) -> Prepared:
        masks = np.split(np.isin(np.arange(len(parts)), indices), np.cumsum(sizes)[:-1])
        pieces = (
            piece
            for split, wanted in zip(splits, masks, strict=True)
            if wanted.any()
            for piece in _inputs(builder, split, key, wanted, preprocessor)
        )
        return cached(cache_key(preprocessor, [stamp, indices]), len(indices), pieces)

    return Listing(classes, labels, np.array(index["speaker"]), parts, prepare_rows)


def tfds_channels(name: str) -> int:
    builder = _builder(name)
    channels = builder.info.features[_input_key(builder, name, audio=False)].shape[-1]
    return 1 if channels in (1, 2) else 3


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
        raise InputError(f"tfds:{name} can't be opened: {_first_line(error)}") from error


def _download(builder: DatasetBuilder, name: str) -> None:
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    try:
        with redirect_stdout(sys.stderr):  # TFDS prints its progress where our results go.
            builder.download_and_prepare(download_config=config)
    except Exception as error:  # Each builder fails in its own way: network, checksum, import...
        raise InputError(
            f"tfds:{name} could not be downloaded and prepared ({_first_line(error)}). "
            f"Check the network. {LOCAL_DATA}"
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _feature_key(builder: DatasetBuilder, kind: type, usual: str) -> str | None:
    features = builder.info.features
    if not isinstance(features, tfds.features.FeaturesDict):
        return None
    keys = [key for key in sorted(features.keys()) if isinstance(features[key], kind)]
    return usual if usual in keys else next(iter(keys), None)


def _input_key(builder: DatasetBuilder, name: str, *, audio: bool) -> str:
    kind, usual = (tfds.features.Audio, "audio") if audio else (tfds.features.Image, "image")
    if key := _feature_key(builder, kind, usual):
        return key
    raise InputError(
        f"This model takes {'audio' if audio else 'images'}, which tfds:{name} lacks. "
        "Choose another data set."
    )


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
                rows["speaker"] = [speaker_position(file) for file in files]
        yield Prepared(rows)


def _inputs(
    builder: DatasetBuilder, split: str, key: str, wanted: np.ndarray, preprocessor: LogMel | Pixels
) -> Iterator[Prepared]:
    feature = builder.info.features[key]
    audio = isinstance(preprocessor, LogMel)
    rate = (feature.sample_rate or NATIVE_RATE) if audio else 0

    def values(example: dict[str, tf.Tensor], _: tf.Tensor) -> tf.Tensor:
        if audio:
            return tf.reshape(tf.cast(example[key], tf.float32), [tf.shape(example[key])[0], -1])
        return tf.image.convert_image_dtype(example[key], tf.uint8, saturate=True)

    marked = tf.data.Dataset.zip(_read(builder, split, {key}), tf.data.Dataset.from_tensor_slices(wanted))
    # Fetching examples one by one costs more than decoding small ones.
    batches = marked.filter(lambda _, keep: keep).map(values)
    batches = batches.batch(1 if None in feature.shape else 32)
    items = (Decoded(item, rate) for batch in batches.as_numpy_iterator() for item in batch)
    for _ in range(0, np.count_nonzero(wanted), CHUNK):
        yield prepare(itertools.islice(items, CHUNK), preprocessor)
