"""Runs a model's preprocessor over decoded files of mixed sizes, in batches of bounded size."""

import functools
import itertools
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import tensorflow as tf

from zoo.data.decoding import Decoded, read_audio, read_image
from zoo.data.log_mel import HOP_SECONDS, LogMel
from zoo.data.pixels import Pixels
from zoo.errors import InputError

CHUNK = 128
VALUES_PER_BATCH = 1 << 20
THREADS = min(os.cpu_count() or 1, 8)

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Prepared:
    """Model inputs. A bad example keeps its row of `x`, and has a message in `errors`."""

    x: np.ndarray
    errors: dict[int, str] = field(default_factory=dict)
    overlong: int = 0  # How many clips hold speech that does not fit the preprocessor's window.


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    stream = iter(items)
    while chunk := list(itertools.islice(stream, size)):
        yield chunk


def prepare_files(
    groups: Iterable[Sequence[str | InputError]], preprocessor: LogMel | Pixels
) -> Iterator[Prepared]:
    """One result for each group of paths, in order. Threads work only a few groups ahead."""
    read = read_audio if isinstance(preprocessor, LogMel) else read_image

    def attempt(path: str | InputError) -> Decoded | InputError:
        try:
            return read(path) if isinstance(path, str) else path
        except InputError as error:
            return error

    _graph(preprocessor)  # Traced here, or every thread would trace its own.
    with ThreadPoolExecutor(THREADS) as pool:
        ahead: deque[Future[Prepared]] = deque()
        for paths in groups:
            ahead.append(pool.submit(prepare, map(attempt, paths), preprocessor))
            if len(ahead) > THREADS:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def prepare(items: Iterable[Decoded | InputError], preprocessor: LogMel | Pixels) -> Prepared:
    """Preprocesses `items`, holding few of them at a time: photographs are large."""
    outputs: list[np.ndarray] = []
    errors: dict[int, str] = {}
    waiting: dict[tuple[int, ...], dict[int, Decoded]] = defaultdict(dict)
    held = overlong = 0
    audio = isinstance(preprocessor, LogMel)
    blank = np.zeros(preprocessor.example_shape, np.float32 if audio else np.uint8)

    def flush() -> None:
        while waiting:
            _, alike = waiting.popitem()
            for row, output in zip(alike, _run(list(alike.values()), preprocessor), strict=True):
                outputs[row] = output

    for row, item in enumerate(items):
        outputs.append(blank)
        if isinstance(item, InputError):
            errors[row] = str(item)
            continue
        if audio:
            overlong += overflows(item, preprocessor.frames)
        waiting[_batch_key(item)][row] = item
        held += item.values.size
        if held >= VALUES_PER_BATCH:
            flush()
            held = 0
    flush()
    return Prepared(np.stack(outputs), errors, overlong)


def overflows(clip: Decoded, frames: int) -> bool:
    """Whether a fifth or more of the clip's speech lies outside any stretch of `frames` hops."""
    hop = round(HOP_SECONDS * clip.rate)
    hops = len(clip.values) // hop
    if hops <= frames:
        return False
    power = clip.values[: hops * hop].reshape(hops, -1).var(axis=1, dtype=np.float64)
    noise = np.sort(power)[hops // 10]
    speech = power > max(power.max() / 100, 10 * noise)
    return bool(np.convolve(speech, np.ones(frames), "valid").max() < 0.8 * speech.sum())


def _batch_key(item: Decoded) -> tuple[int, ...]:
    """Images share a batch if equal in shape, and clips if padding at most doubles them."""
    if item.rate:
        samples, channels = item.values.shape
        return (item.rate, channels, samples.bit_length())
    return item.values.shape


def _run(alike: list[Decoded], preprocessor: LogMel | Pixels) -> np.ndarray:
    if isinstance(preprocessor, Pixels):
        return resize(np.stack([item.values for item in alike]), preprocessor)
    longest = max(item.values.shape for item in alike)
    padded = np.zeros((len(alike), *longest), np.float32)
    for row, item in zip(padded, alike, strict=True):
        row[: len(item.values)] = item.values
    return _graph(preprocessor)(padded, np.int32(alike[0].rate)).numpy()


def resize(images: np.ndarray, pixels: Pixels) -> np.ndarray:
    return images if images.shape[1:] == pixels.example_shape else _graph(pixels)(images).numpy()


@functools.lru_cache(maxsize=8)
def _graph(preprocessor: LogMel | Pixels) -> Callable[..., tf.Tensor]:
    """One trace for all sizes and rates, on the CPU so that the cache is the same with any GPU."""

    @tf.function(autograph=False)
    def run(*inputs: tf.Tensor) -> tf.Tensor:
        with tf.device("CPU"):
            return preprocessor.call(*inputs)

    if isinstance(preprocessor, Pixels):
        return run.get_concrete_function(tf.TensorSpec([None] * 4, tf.uint8))
    return run.get_concrete_function(tf.TensorSpec([None] * 3), tf.TensorSpec([], tf.int32))
