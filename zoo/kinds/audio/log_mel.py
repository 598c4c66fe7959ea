"""The preprocessor of sound."""

import itertools
import logging
import math
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache, partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.core import pictures
from zoo.core.digests import digest
from zoo.core.errors import InputError
from zoo.keyed import Keys
from zoo.kinds.audio import decoding, device, front_end, picking, serving
from zoo.kinds.audio.augment import SpeechAugmenter
from zoo.kinds.audio.background import Background, read_all
from zoo.kinds.audio.front_end import BANDS, FLOOR, NATIVE_RATE, PAPER_FRAMES, WINDOW_SECONDS
from zoo.kinds.audio.real_world import RealWorldAugmenter
from zoo.kinds.base import Decoded, Guide, Preprocessor, Signature
from zoo.kinds.files import FilePreprocessor, traced

log = logging.getLogger(__name__)

MAX_CHANNELS = 8
_SHORTEST_WINDOW, _LONGEST_WINDOW = 0.5, 4.0
# The windows that are tried in turn, in seconds, until no more than a tenth of the clips overflow.
_WINDOWS = (0.72, 1.0, 1.5, 2.0, 3.0, 4.0)
_CLIPS_TO_SIZE_BY = 200
_LONGEST_CLIP = 5.0


@keras.saving.register_keras_serializable("zoo")
class LogMel(FilePreprocessor):
    """Sound of any rate, length, gain and channel count -> [B, frames, 20] around its word.

    Args:
        frames: How many frames the model hears. They are 16 ms apart.
        robust: Whether the model picks the stretch of a clip that it knows, in place of the loudest, and
            trains among bangs and talk.
        pause_frames: How many of the frames are for the pauses around a word.

    Example:
        >>> LogMel()(np.zeros((44_100, 2), "int16"), rate=44_100).shape
        TensorShape([1, 45, 20])
    """

    noun = "audio"
    # Zero lies just above the front end's floor.
    natural_scale = (math.log(FLOOR) + 0.6, 1.0)
    endings, formats, tfds_feature = decoding.ENDINGS, decoding.FORMATS, "Audio"
    decoded_specs = (tf.TensorSpec([None] * 3), tf.TensorSpec([], tf.int32))

    def __init__(
        self, frames: int = PAPER_FRAMES, robust: bool = False, pause_frames: int = 0, **kwargs: Any
    ) -> None:
        kwargs.pop("example_shape", None)
        super().__init__((frames, BANDS), **kwargs)
        self.frames, self.robust, self.pause_frames = frames, robust, pause_frames
        self.augmenter = RealWorldAugmenter(unheard=self.unheard) if robust else SpeechAugmenter()

    @property
    def unheard(self) -> int:
        """How many frames at the window's end a spotter does not wait for, so that it answers in time."""
        return self.pause_frames // 2

    @classmethod
    def hearing(cls, clip_seconds: float | None, pause_seconds: float = 0, robust: bool = False) -> LogMel:
        """A `robust` or plain front end that hears `clip_seconds`, or else a word and `pause_seconds`."""
        if clip_seconds is None:
            pause = front_end.frames_for(pause_seconds)
            return cls(PAPER_FRAMES + pause, robust, pause)
        if not _SHORTEST_WINDOW <= clip_seconds <= _LONGEST_WINDOW:
            raise InputError(
                f"`clip_seconds` must be from {_SHORTEST_WINDOW} to {_LONGEST_WINDOW}, not {clip_seconds}."
            )
        return cls(front_end.frames_for(clip_seconds), robust)

    def call(self, waveform: tf.Tensor, rate: tf.Tensor = NATIVE_RATE) -> tf.Tensor:
        """`waveform` is one clip or a batch, with or without a last axis of channels, at `rate` hertz."""
        if _is_one_clip(waveform.shape):
            waveform = waveform[None]
        if waveform.shape.rank == 2:
            waveform = waveform[..., None]
        waveform = tf.cast(waveform, tf.float32) - _silence(waveform.dtype.as_numpy_dtype)
        # Scaling first keeps the squares of very quiet or very loud floats in range.
        peak = tf.reduce_max(tf.abs(waveform), axis=[1, 2], keepdims=True)
        power = front_end.mel_power(waveform / tf.maximum(peak, 1e-30), rate)
        return tf.ensure_shape(front_end.relative_log(self.stretch(power)), [None, *self.example_shape])

    def stretch(self, power: tf.Tensor) -> tf.Tensor:
        """The frames of each clip's `power` that the model hears."""
        return front_end.loudest_stretch(power, self.frames)

    def guided_by(self, model: Guide) -> LogMel:
        return _reader(self, model)

    def sized_for(self, originals: Iterable[Decoded]) -> LogMel:
        windows, overflowing = [front_end.frames_for(seconds) for seconds in _WINDOWS], []
        for samples, rate in itertools.islice(originals, _CLIPS_TO_SIZE_BY):
            overflowing.append([front_end.overflows(samples, rate or NATIVE_RATE, n) for n in windows])
        fits = 10 * np.sum(overflowing or [[False]], axis=0) <= len(overflowing)
        chosen = int(fits.argmax()) if fits.any() else -1
        if chosen:
            log.info("The clips hold long sounds, so the model hears the loudest %g s.", _WINDOWS[chosen])
        return LogMel(windows[chosen] + self.pause_frames, self.robust, self.pause_frames)

    def sized_like(self, other: Preprocessor) -> LogMel:
        assert isinstance(other, LogMel)
        return LogMel(other.frames, self.robust, other.pause_frames)

    def train_against(self, negatives: Iterable[str], noise: Iterable[str], skip_bad_files: bool) -> None:
        sounds = (read_all(paths, skip_bad_files) for paths in (negatives, noise))
        self.augmenter = RealWorldAugmenter(Background(self.frames, *sounds), self.unheard)

    def decode(self, path: str) -> Decoded:
        return decoding.read_audio(path)

    def from_tfds(self, value: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(value, tf.float32), [tf.shape(value)[0], -1])

    def batch_key(self, item: Decoded) -> Hashable:
        """Clips share a batch if padding at most doubles them."""
        return item.rate, item.values.shape[1], len(item.values).bit_length()

    def run_batch(self, alike: list[Decoded]) -> np.ndarray:
        padded = np.zeros((len(alike), *max(item.values.shape for item in alike)), np.float32)
        for row, item in zip(padded, alike, strict=True):
            row[: len(item.values)] = item.values
        return traced(self)(padded, np.int32(alike[0].rate or NATIVE_RATE)).numpy()

    def as_rows(self, array: np.ndarray) -> np.ndarray:
        return array[None] if _is_one_clip(array.shape) else super().as_rows(array)

    def array_reader(
        self, shape: tuple[int, ...], pieces: Iterable[np.ndarray], name: str
    ) -> Callable[[np.ndarray], np.ndarray]:
        if shape[1:] in (self.example_shape, (*self.example_shape, 1)):
            return lambda x: x.reshape(-1, *self.example_shape)
        clip = (*shape[1:], 1) if len(shape) == 2 else shape[1:]
        if len(clip) != 2 or clip[0] < WINDOW_SECONDS * NATIVE_RATE or clip[1] > MAX_CHANNELS:
            raise InputError(
                f"{name} has shape {shape}, but this model takes audio: waveforms "
                f"[N, samples] at 16 kHz, or log-mel features [N, {self.frames}, {BANDS}]."
            )
        decoding.check_clip_size(f"Each clip of {name}", clip[0], NATIVE_RATE)

        def convert(x: np.ndarray) -> np.ndarray:
            waveforms = x.reshape(-1, *clip).astype(np.float32) - _silence(x.dtype)
            finite = np.isfinite(waveforms).all(axis=(1, 2), keepdims=True)
            return np.where(finite, self.prepare(map(Decoded, np.where(finite, waveforms, 0))).x, np.nan)

        return convert

    def picture(
        self, x: np.ndarray, real: np.ndarray | None = None, columns: int | None = None
    ) -> np.ndarray:
        """Time runs to the right and pitch upwards. A row of NaN comes out grey."""
        from matplotlib import colormaps

        level = 1 - x.transpose(0, 2, 1)[:, ::-1] / math.log(FLOOR)
        coloured = colormaps["magma"].with_extremes(bad="grey")(level, bytes=True)
        return pictures.grid(coloured[..., :3], columns)

    def random_examples(self, keys: Keys) -> tf.Tensor:
        return self(_bursts(keys))

    def raw_signatures(self, keys: Keys) -> dict[str, Signature]:
        sound = _bursts(keys)
        wavs = tf.stack([tf.audio.encode_wav(row[:, None], NATIVE_RATE) for row in sound])
        from_waveform = partial(serving.waveform_features, preprocessor=self)
        return {
            "from_waveform": Signature(from_waveform, "waveform", sound, any_length=True),
            "from_wav": Signature(partial(serving.wav_features, preprocessor=self), "wav_bytes", wavs),
        }

    def device_signatures(self, keys: Keys) -> dict[str, Signature]:
        return {"from_waveform": device.from_waveform(self.stretch, self.frames, keys)}

    def get_config(self) -> dict[str, Any]:
        own = {"frames": self.frames, "robust": self.robust, "pause_frames": self.pause_frames}
        return super().get_config() | own


class _Reader(LogMel):
    """Reads what a user asks `model` about, and says so where that is more than a clip."""

    def __init__(self, kind: LogMel, model: Guide) -> None:
        super().__init__(kind.frames, kind.robust, kind.pause_frames)
        # Keras would make the model a part of this layer, if it were not hidden in a function.
        self._model = lambda: model

    def stretch(self, power: tf.Tensor) -> tf.Tensor:
        if not self.robust:
            return super().stretch(power)
        return picking.known_stretch(power, self.frames, self._model().evidence)

    def decode(self, path: str) -> Decoded:
        sound = super().decode(path)
        self._warn_if_long(path, sound.values, sound.rate or NATIVE_RATE)
        return sound

    def array_reader(
        self, shape: tuple[int, ...], pieces: Iterable[np.ndarray], name: str
    ) -> Callable[[np.ndarray], np.ndarray]:
        convert = super().array_reader(shape, pieces, name)
        self._warn_if_long(f"Each clip of {name}", np.broadcast_to(0, shape[1]), NATIVE_RATE)
        return convert

    def _warn_if_long(self, name: str, samples: np.ndarray, rate: int) -> None:
        seconds, window = len(samples) / rate, self.frames * front_end.HOP_SECONDS
        if seconds > 2 * window and (
            seconds > _LONGEST_CLIP or front_end.overflows(samples, rate, self.frames)
        ):
            log.warning(
                "%s lasts %.1f s, and its answer is for %.1f s of that. To find every word, use zoo spot.",
                *(name, seconds, window),
            )

    def get_config(self) -> dict[str, Any]:
        """The cache tells examples apart by this, and the model's weights choose them."""
        weights = [digest(np.ravel(weight)) for weight in self._model().weights] if self.robust else []
        return super().get_config() | {"guide": weights}


# Each reader is traced once, so a model keeps its own.
_reader: Callable[..., LogMel] = lru_cache(maxsize=4)(_Reader)


def _is_one_clip(shape: tuple[int | None, ...]) -> bool:
    """No clip is as short as a recording's count of channels, so [samples, 2] is not a batch."""
    return len(shape) == 1 or (len(shape) == 2 and 0 < (shape[1] or 0) <= MAX_CHANNELS < (shape[0] or 0))


def _silence(dtype: np.dtype) -> int:
    """Unsigned PCM has its silence in the middle of its range."""
    return 2 ** (8 * np.dtype(dtype).itemsize - 1) if np.dtype(dtype).kind == "u" else 0


def _bursts(keys: Keys) -> tf.Tensor:
    return keys.uniform([NATIVE_RATE], -0.5, 0.5) * np.hanning(NATIVE_RATE) ** 4
