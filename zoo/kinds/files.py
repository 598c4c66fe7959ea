"""Kinds whose examples come one to a file, which are read in threads and in batches of bounded size."""

import functools
import itertools
import os
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core import products
from zoo.core.digests import digest, row_digests
from zoo.core.errors import InputError
from zoo.kinds.base import Decoded, Preprocessor

CHUNK = 128
VALUES_PER_BATCH = 1 << 20
THREADS = min(os.cpu_count() or 1, 8)


@dataclass(frozen=True, eq=False)
class Prepared:
    """Examples. A bad one keeps its row of `x`, and has a message in `errors`."""

    x: np.ndarray
    errors: dict[int, str] = field(default_factory=dict)
    digests: np.ndarray | None = None
    """Of what each was made from, as [N] or [N, 2]. Without them, the examples stand for themselves."""

    def digest_pairs(self) -> np.ndarray:
        """The digests as a `Record` holds them."""
        digests = row_digests(self.x) if self.digests is None else self.digests
        return np.broadcast_to(digests.reshape(len(self.x), -1), (len(self.x), 2))


class FilePreprocessor(Preprocessor):
    """A kind that also reads folders of files, and TFDS."""

    source_forms = ("an array", "a folder", "a manifest", "a TFDS data set")
    endings: ClassVar[frozenset[str]]
    formats: ClassVar[str]
    """The usual formats, for messages."""
    tfds_feature: ClassVar[str]
    """The name of the class in `tfds.features`."""
    decoded_specs: ClassVar[tuple[tf.TensorSpec, ...]]
    """What `call` takes."""

    def decode(self, path: str) -> Decoded:
        """The content of the file at `path`."""
        raise NotImplementedError

    def from_tfds(self, value: tf.Tensor) -> tf.Tensor:
        """The `value` of a TFDS feature, as `decode` would give it."""
        raise NotImplementedError

    def batch_key(self, item: Decoded) -> Hashable:
        """Items can share a batch where this is the same for each `item`."""
        raise NotImplementedError

    def run_batch(self, alike: list[Decoded]) -> np.ndarray:
        """The examples of the items `alike`, which have one `batch_key`."""
        raise NotImplementedError

    def examples(self, x: ArrayLike, name: str = "x") -> np.ndarray:
        """As for any kind, but `x` may also be one file name or several."""
        array = np.asarray(x)
        if array.dtype.kind not in "USO":
            return super().examples(array, name)
        return self.prepare(self.decode(os.fsdecode(path)) for path in array.ravel()).x

    def prepare(self, items: Iterable[Decoded | InputError]) -> Prepared:
        """Preprocesses `items`, holding few of them at a time, since photographs are large."""
        outputs: list[np.ndarray] = []
        errors: dict[int, str] = {}
        digests: list[int] = []
        waiting: dict[Hashable, dict[int, Decoded]] = defaultdict(dict)
        held, blank = 0, np.zeros(self.example_shape, self.example_dtype)

        def flush() -> None:
            while waiting:
                _, alike = waiting.popitem()
                for row, output in zip(alike, self.run_batch(list(alike.values())), strict=True):
                    outputs[row] = output

        for row, item in enumerate(items):
            outputs.append(blank)
            digests.append(0 if isinstance(item, InputError) else digest(item.values))
            if isinstance(item, InputError):
                errors[row] = str(item)
                continue
            waiting[self.batch_key(item)][row] = item
            held += item.values.size
            if held >= VALUES_PER_BATCH:
                flush()
                held = 0
        flush()
        return Prepared(np.stack(outputs), errors, np.array(digests, np.uint64))

    def prepare_files(self, groups: Iterable[Sequence[str | InputError]]) -> Iterator[Prepared]:
        """One result for each of the `groups` of paths, in order. Threads work only a few groups ahead."""
        traced(self)  # Otherwise every thread would trace its own.
        with ThreadPoolExecutor(THREADS) as pool:
            ahead: deque[Future[Prepared]] = deque()
            for paths in groups:
                ahead.append(pool.submit(self.prepare, map(self.attempt, paths)))
                if len(ahead) > THREADS:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def attempt(self, path: str | InputError) -> Decoded | InputError:
        """The content of the file at `path`, or what is wrong with it."""
        try:
            return self.decode(path) if isinstance(path, str) else path
        except InputError as error:
            return self.other_kind(str(path), Path(str(path)).suffix) or error

    def other_kind(self, name: str, *endings: str) -> InputError | None:
        """The error for the file or folder `name`, if its `endings` are those of another kind."""
        for kind in FilePreprocessor.__subclasses__():
            if not isinstance(self, kind) and kind.endings.intersection(map(str.lower, endings)):
                return InputError(f"{name} holds {kind.noun}, but this model takes {self.noun}.")
        return None


@functools.lru_cache(maxsize=8)
def traced(preprocessor: FilePreprocessor) -> Callable[..., tf.Tensor]:
    """One trace of `preprocessor` for all sizes, on the CPU so that the cache is the same with any GPU."""

    @tf.function(autograph=False)
    def run(*inputs: tf.Tensor) -> tf.Tensor:
        with tf.device("CPU"):
            return preprocessor.call(*inputs)

    # The command and plain Python then multiply alike, and make the very same examples.
    with products.for_any_device():
        return run.get_concrete_function(*preprocessor.decoded_specs)


def chunks[T](items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    """`items` in lists of `size`. The last may be shorter."""
    stream = iter(items)
    while chunk := list(itertools.islice(stream, size)):
        yield chunk


def unreadable(path: str, formats: str) -> InputError:
    """Says why the file at `path` could not be decoded as one of `formats`."""
    try:
        with Path(path).open("rb") as file:
            empty = not file.read(1)
    except OSError as error:
        return InputError(f"{path} can't be opened: {error.strerror}.")
    if empty:
        return InputError(f"{path} is empty. Replace or remove it.")
    return InputError(f"{path} is damaged, or is not {formats}. Save it again as one of these.")
