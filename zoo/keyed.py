"""Random numbers that are a pure function of one integer key per row.

TensorFlow's stateless generators take one seed for a whole tensor, so a row's numbers would depend
on its batch. With a key per row, a sample is the same alone or in any batch, on any number of
replicas, with or without XLA, and after a restart. The generator is SplitMix64 (Steele et al., 2014).
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
# The low 23 bits of each half of a word, which is as many as a float32 can take.
_MANTISSAS = 0x007FFFFF007FFFFF


def _splitmix(state: tf.Tensor, position: tf.Tensor | int) -> tf.Tensor:
    """Output number `position` of the SplitMix64 stream that starts at `state`."""

    def word(value: int) -> tf.Tensor:
        return tf.constant(value, tf.uint64)

    def xor_shifted(x: tf.Tensor, bits: int) -> tf.Tensor:
        return tf.bitwise.bitwise_xor(x, tf.bitwise.right_shift(x, word(bits)))

    index = tf.bitcast(tf.cast(position, tf.int64) + 1, tf.uint64)
    x = state + index * word(_GOLDEN_GAMMA)
    x = xor_shifted(x, 30) * word(0xBF58476D1CE4E5B9)
    x = xor_shifted(x, 27) * word(0x94D049BB133111EB)
    return xor_shifted(x, 31)


@dataclass(frozen=True)
class Keys:
    """One key per row. Drawing changes nothing: `fold` in a new name for new numbers."""

    state: tf.Tensor

    @classmethod
    def from_seeds(cls, seeds: tf.Tensor) -> Keys:
        """A key for each of the int64 `seeds`."""
        return cls(_splitmix(tf.bitcast(tf.convert_to_tensor(seeds, tf.int64), tf.uint64), 0))

    @classmethod
    def for_rows(cls, seed: int, count: int, start: int = 0) -> Keys:
        """Keys for `count` rows of the sample with that `seed`, from row `start`."""
        return cls.from_seeds(row_seeds(seed, count, start))

    def take(self, rows: tf.Tensor) -> Keys:
        """The keys of those `rows`. A GPU can gather only signed integers."""
        return Keys(tf.bitcast(tf.gather(tf.bitcast(self.state, tf.int64), rows), tf.uint64))

    def fold(self, name: str | int | tf.Tensor) -> Keys:
        """Independent keys for `name`, which is a purpose (a string) or a counter (an integer)."""
        position = zlib.crc32(name.encode()) if isinstance(name, str) else name
        return Keys(_splitmix(tf.bitwise.invert(self.state), tf.cast(position, tf.int64)))

    def uniform(self, shape: Sequence[int] = (), low: float = 0.0, high: float = 1.0) -> tf.Tensor:
        """float32 from `low` to `high`, of `shape` for each row. By default it is never exactly 0 or 1."""
        size = math.prod(shape)
        pairs = (size + 1) // 2
        words = _splitmix(self.state[:, None], tf.range(pairs, dtype=tf.int64))
        halves = tf.bitcast(tf.bitwise.bitwise_and(words, tf.constant(_MANTISSAS, tf.uint64)), tf.int32)
        # A GPU reshapes and slices int32 in the host's memory, so the cast comes first.
        unit = (tf.reshape(tf.cast(halves, tf.float32), [-1, 2 * pairs])[:, :size] + 0.5) / 2**23
        return tf.reshape(low + (high - low) * unit, [-1, *shape])

    def normal(self, shape: Sequence[int] = ()) -> tf.Tensor:
        """Standard normal float32, of `shape` for each row."""
        return math.sqrt(2) * tf.math.erfinv(self.uniform(shape, -1.0, 1.0))

    def integers(self, count: int, shape: Sequence[int] = ()) -> tf.Tensor:
        """int32 from 0 to below `count`, of `shape` for each row.

        Cast them before any arithmetic, since a GPU leaves that on int32 to the host.
        """
        return tf.cast(tf.minimum(self.uniform(shape, 0, count), count - 1), tf.int32)

    def chance(self, probability: float, shape: Sequence[int] = ()) -> tf.Tensor:
        """Booleans that are true with that `probability`, of `shape` for each row."""
        return self.uniform(shape) < probability

    def dropout(self, x: tf.Tensor, rate: float) -> tf.Tensor:
        """`x` with a share `rate` of its elements zeroed, and the others scaled to keep the mean."""
        if not rate:
            return x
        return x * tf.cast(self.chance(1 - rate, x.shape[1:]), x.dtype) / (1 - rate)


def row_seeds(seed: int, count: int, start: int = 0) -> tf.Tensor:
    """The seeds of `count` rows from row `start`. Row i has `seed`·2³² + i."""
    return tf.range(start, start + count, dtype=tf.int64) + tf.constant(seed * 2**32, tf.int64)
