""".npz and .npy files as sources of images, waveforms, spectrograms or vectors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zoo.data.arrays import check_numeric, image_shape, label_names, pixel_scale, to_uint8
from zoo.data.cache import cache_key, cached, file_stamp
from zoo.data.decoding import Decoded, check_clip_size
from zoo.data.examples import Preprocessor
from zoo.data.listing import PART_NAMES, TRAIN, Listing, label_indices, sorted_classes
from zoo.data.log_mel import NATIVE_RATE, WINDOW_SECONDS, LogMel
from zoo.data.pixels import Pixels
from zoo.data.preprocessing import Prepared, prepare, resize
from zoo.data.stored_arrays import StoredArray, archive_members
from zoo.errors import InputError

SUFFIX_PARTS = {"": TRAIN, **{f"_{name}": part for name, part in PART_NAMES.items()}}
MAX_AUDIO_CHANNELS = 8


class ArraySplit(NamedTuple):
    part: int
    x: StoredArray
    labels_member: str | None


def array_splits(path: str) -> list[ArraySplit]:
    """The arrays of examples in a file: x_train, x_test and the like, or its only array."""
    if path.lower().endswith(".npy"):
        return [ArraySplit(TRAIN, StoredArray(path), None)]
    members = {name.removesuffix(".npy").lower(): name for name in archive_members(path)}
    splits = [
        ArraySplit(part, StoredArray(path, members[f"x{suffix}"]), members.get(f"y{suffix}"))
        for suffix, part in SUFFIX_PARTS.items()
        if f"x{suffix}" in members
    ]
    if not splits and len(members) != 1:
        raise InputError(
            f"{path} holds the arrays {sorted(members)}. Name them x_train and y_train, "
            "and any test set x_test and y_test."
        )
    return splits or [ArraySplit(TRAIN, StoredArray(path, *members.values()), None)]


def list_arrays(path: str, preprocessor: Preprocessor, *, labelled: bool) -> Listing:
    splits = array_splits(path)
    arrays = [split.x for split in splits]
    parts = np.repeat([split.part for split in splits], [len(array) for array in arrays])
    names = [name for split in splits for name in _labels(split)] if labelled else []
    if labelled and not any(names):
        raise InputError(f"{path} has no labels. Save an .npz file with x_train and y_train.")
    classes = sorted_classes(name for name in names if name is not None)
    labels = label_indices(names or [None] * len(parts), classes)

    def prepare_rows(indices: np.ndarray) -> Prepared:
        key = cache_key(preprocessor, [file_stamp(path), indices])
        wanted = np.isin(np.arange(len(parts)), indices)
        return cached(key, len(indices), prepare_arrays(arrays, preprocessor, wanted))

    return Listing(classes, labels, np.full(len(parts), np.nan), parts, prepare_rows)


def array_channels(path: str) -> int:
    arrays = [split.x for split in array_splits(path)]
    return 3 if any(image_shape(x.shape, x.name)[2] >= 3 for x in arrays) else 1


def row_name(arrays: Sequence[StoredArray], index: int) -> str:
    """`file[i]`, or `file:x_test[i]` where the file has several arrays of examples."""
    for array in arrays:
        if index < len(array):
            break
        index -= len(array)
    return f"{array.name if len(arrays) > 1 else array.path}[{index}]"


def prepare_arrays(
    arrays: Sequence[StoredArray], preprocessor: Preprocessor, wanted: np.ndarray | None = None
) -> Iterator[Prepared]:
    """Model inputs for the rows of `arrays`, end to end, or for those where `wanted` is true."""
    converters = [(array, _converter(array, preprocessor)) for array in arrays]
    if preprocessor is None and len({array.shape[1] for array in arrays}) > 1:
        sizes = " and ".join(f"{array.shape[1]} in {array.key}" for array in arrays)
        raise InputError(f"The vectors of {arrays[0].path} must have one length, but have {sizes}.")
    end = 0
    for piece, convert in ((p, convert) for x, convert in converters for p in x.pieces()):
        indices = np.arange(end, end + len(piece))
        end += len(piece)
        if wanted is not None:
            piece, indices = piece[wanted[indices]], indices[wanted[indices]]
        if not len(piece):
            continue
        errors = {}
        if piece.dtype.kind == "f":
            piece = piece.astype(np.float32)
            bad = np.flatnonzero(~np.isfinite(piece).reshape(len(piece), -1).all(axis=1))
            piece[bad] = 0
            for row in bad.tolist():
                name = row_name(arrays, indices[row])
                errors[row] = f"{name} holds NaN or infinite values. Remove or fill them."
        yield replace(convert(piece), errors=errors)


def _labels(split: ArraySplit) -> Sequence[str | None]:
    if split.labels_member is None:
        return [None] * len(split.x)
    labels = StoredArray(split.x.path, split.labels_member)
    return label_names(labels.read(), len(split.x), labels.name)


def _converter(array: StoredArray, preprocessor: Preprocessor) -> Callable[[np.ndarray], Prepared]:
    """Checks that the array suits the model, and returns what takes its rows to model inputs."""
    check_numeric(array.dtype, array.name)
    if isinstance(preprocessor, Pixels):
        shape = image_shape(array.shape, array.name)
        scale = pixel_scale(array.pieces(), array.name)
        return lambda x: Prepared(resize(to_uint8(x.reshape(-1, *shape), scale), preprocessor))
    if isinstance(preprocessor, LogMel):
        return _audio_converter(array, preprocessor)
    if len(array.shape) != 2:
        raise InputError(
            f"{array.name} has shape {array.shape}, but this model takes vectors. "
            "Reshape it to [N, D]: x.reshape(len(x), -1)."
        )
    return lambda x: Prepared(x.astype(np.float32))


def _audio_converter(array: StoredArray, log_mel: LogMel) -> Callable[[np.ndarray], Prepared]:
    features = log_mel.example_shape
    if array.shape[1:] in (features, (*features, 1)):
        return lambda x: Prepared(x.reshape(-1, *features).astype(np.float32))
    clip = (*array.shape[1:], 1) if len(array.shape) == 2 else array.shape[1:]
    if len(clip) != 2 or clip[0] < WINDOW_SECONDS * NATIVE_RATE or clip[1] > MAX_AUDIO_CHANNELS:
        raise InputError(
            f"{array.name} has shape {array.shape}, but this model takes audio: waveforms "
            f"[N, samples] at 16 kHz, or log-mel features [N, {features[0]}, {features[1]}]."
        )
    check_clip_size(f"Each clip of {array.name}", clip[0], NATIVE_RATE)
    # Unsigned PCM has its silence in the middle of its range.
    zero = 2 ** (8 * array.dtype.itemsize - 1) if array.dtype.kind == "u" else 0

    def convert(x: np.ndarray) -> Prepared:
        waveforms = x.reshape(-1, *clip).astype(np.float32) - zero
        return prepare((Decoded(waveform, NATIVE_RATE) for waveform in waveforms), log_mel)

    return convert
