"""Drawing from a trained GAN, and resampling its draws by the discriminators' estimate of p_data/p_G."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.labels import class_name
from zoo.core.settings import choice
from zoo.d2gan.conditions import ANY_CLASS, choose
from zoo.d2gan.players import Condition, Logits, Players
from zoo.keyed import Keys, row_seeds

# Sampling works on about this many output values at a time, which bounds its memory.
_VALUES_AT_ONCE = 2**19
# A candidate with a pair of categories that the data rules out is picked only if all have one.
_CONFLICT_PENALTY = 30.0
_FRAMES_BETWEEN_STOPS = 24
_MATCHING_BATCH, _MATCHING_STEPS, _MATCHING_RATE = 256, 128, 0.25


class Sampling(Players):
    """The ways to draw from `Players`, whose arguments it takes."""

    def log_ratio(self, logits: Logits) -> tf.Tensor:
        """The estimate of log p_data/p_G that the discriminators' `logits` give."""
        raise NotImplementedError

    def sample(
        self,
        count: int,
        seed: int = 0,
        raw: bool = False,
        start: int = 0,
        label: str | int | None = None,
        truncation: float = 1.0,
    ) -> Any:
        """New examples in the data's units: an array, or for a table a DataFrame.

        Row i depends on the seed `seed`·2³² + `start` + i alone.

        Args:
            count: How many.
            seed: Decides them.
            raw: Whether to take the averaged generator alone, without resampling.
            start: The number of the first row, for drawing a large sample in parts.
            label: The class to draw from. Without it, classes come at the data's own rates.
            truncation: Scales the noise. Below 1, images are more typical and less varied.
        """
        batches = self.sample_batches(count, seed, raw, start, label, truncation)
        return self.preprocessor.for_user(np.concatenate(list(batches)))

    def sample_batches(
        self,
        count: int,
        seed: int = 0,
        raw: bool = False,
        start: int = 0,
        label: str | int | None = None,
        truncation: float = 1.0,
    ) -> Iterator[np.ndarray]:
        """`sample` in batches, for its `count`, `seed`, `raw`, `start`, `label` and `truncation`."""
        self._check_truncation(truncation)
        index = self._class_index(label)
        size = self._rows_at_once(1 if raw else self.settings.candidates)
        draw = self.graph(self.from_seed)

        def batch(done: int) -> np.ndarray:
            seeds = row_seeds(seed, min(size, count - done), start + done)
            return draw(seeds, raw, index + tf.zeros_like(seeds), tf.constant(float(truncation))).numpy()

        return map(batch, range(0, max(count, 1), size))

    def interpolate(
        self,
        count: int,
        frames: int = 120,
        seed: int = 0,
        label: str | int | None = None,
        truncation: float = 1.0,
    ) -> np.ndarray:
        """Examples that change smoothly, and end where they began: [frames, count, ...].

        Each starts as a row of `sample(raw=True)`, keeps its class, and passes a new example every 24 frames.

        Args:
            count: How many change side by side.
            frames: The length of the loop.
            seed: Decides them.
            label: As for `sample`.
            truncation: As for `sample`.
        """
        self._check_truncation(truncation)
        if self.coding:
            raise InputError("A generator of rows jumps between clusters, so it has nothing to animate.")
        seeds, stops = row_seeds(seed, count), max(round(frames / _FRAMES_BETWEEN_STOPS), 2)
        condition = self.condition_of(seeds, self._class_index(label) + tf.zeros_like(seeds))
        noise = truncation * Keys.from_seeds(seeds).normal([stops, self.generator_noise])
        draw, size = self.graph(self.from_noise), self._rows_at_once(1)

        def frame(place: float) -> np.ndarray:
            # Along a quarter circle the noise stays standard normal. On a straight line it would shrink.
            stop, angle = int(place), place % 1 * math.pi / 2
            z = math.cos(angle) * noise[:, stop] + math.sin(angle) * noise[:, (stop + 1) % stops]
            parts = (slice(first, first + size) for first in range(0, count, size))
            return np.concatenate([draw(z[p], None if condition is None else condition[p]) for p in parts])

        return np.stack([frame(number * stops / frames) for number in range(frames)])

    def from_seed(
        self,
        seeds: tf.Tensor,
        raw: bool = False,
        labels: tf.Tensor | None = None,
        truncation: tf.Tensor | float = 1.0,
    ) -> tf.Tensor:
        """One sample for each of the int64 `seeds`, of the class at its index in `labels` if given.

        Unless `raw`, it is picked from `candidates` of one condition, in proportion to p_data/p_G.
        `truncation` scales their noise.
        """
        keys, count = Keys.from_seeds(seeds), 1 if raw else self.settings.candidates
        condition = self.condition_of(seeds, labels)
        x, log_weights = self._candidates(condition, keys, count, truncation)
        picked = tf.gather(x, choose(log_weights, keys.fold("pick")), batch_dims=1) if count > 1 else x[:, 0]
        return self.to_data_units(picked, condition)

    def condition_of(self, seeds: tf.Tensor, labels: tf.Tensor | None = None) -> Condition:
        """The condition that `from_seed` draws under, for these `seeds` and `labels`."""
        if not self.conditions:
            return None
        return self.conditions.draw(Keys.from_seeds(seeds).fold("condition").normal(), labels)

    def match_means(self, train: Examples) -> None:
        """Tilts the candidates' weights until resampled codes have the means of those of `train`.

        A few candidates mend only a part of the generator's errors. This restores each category's rate.
        """

        tilt: keras.Variable = self.tilt

        @partial(tf.function, jit_compile=self.settings.xla, autograph=False)
        def update(data: tuple[tf.Tensor, ...], seeds: tf.Tensor) -> tf.Tensor:
            keys = Keys.from_seeds(seeds).fold("matching")
            real, condition = self.real_batch(data, keys)
            x, log_weights = self._candidates(condition, keys, self.settings.candidates)
            weights = tf.nn.softmax(log_weights)[..., None]
            mean = tf.reduce_sum(weights * x, axis=1)
            gap, spread = tf.reduce_sum(real - mean, axis=0), tf.sqrt(weights) * (x - mean[:, None])
            # A mean's slope by its own tilt is its variance among the candidates, so this is Newton's step.
            step = gap / (tf.reduce_sum(spread**2, axis=(0, 1)) + 1)
            # Correlated elements move one another's means, and would overshoot together.
            overshoot = tf.reduce_sum(tf.linalg.matvec(spread, step) ** 2) / (
                tf.reduce_sum(gap * step) + 1e-9
            )
            return tilt.value.assign_add(step * tf.minimum(_MATCHING_RATE, 0.75 / overshoot))

        tilt.assign(tf.zeros_like(tilt))
        steps = min(_MATCHING_STEPS, len(train) // _MATCHING_BATCH)
        # Over a few steps the tilt would be mostly noise.
        if steps >= _MATCHING_STEPS // 8:
            tilts = [update(*batch).numpy() for batch in self.batches(train, steps, _MATCHING_BATCH)]
            tilt.assign(np.mean(tilts[steps // 8 :], axis=0))

    def batches(self, data: Examples, steps: int, size: int) -> Iterator[tuple[tuple, tf.Tensor]]:
        """For each of `steps`, `size` examples of `data` with their labels, and as many seeds."""
        rng = np.random.default_rng(self.settings.seed)
        epochs = [rng.permutation(len(data)) for _ in range(steps * size // len(data) + 1)]
        for step, rows in enumerate(np.concatenate(epochs)[: steps * size].reshape(steps, size)):
            labels = () if data.labels is None else (data.labels[rows],)
            yield (data.take(rows), *labels), row_seeds(self.settings.seed, size, step * size)

    def _candidates(
        self, condition: Condition, keys: Keys, count: int, truncation: tf.Tensor | float = 1.0
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """`count` draws for each key, [B, count, ...], and their log weights if there are several."""
        if condition is not None:
            condition = tf.reshape(tf.tile(condition[:, None], [1, count]), [-1])
        z = tf.reshape(keys.normal([count, self.generator_noise]), [-1, self.generator_noise])
        x = self.averaged(truncation * z, condition)
        log_weights = self.log_ratio(self.logits(x, condition)) if count > 1 else tf.zeros(tf.shape(x)[:1])
        if self.coding and count > 1:
            log_weights += tf.linalg.matvec(x, self.tilt) - _CONFLICT_PENALTY * self.coding.conflicts(x)
        return tf.reshape(x, [-1, count, *self.network_shape]), tf.reshape(log_weights, [-1, count])

    def _rows_at_once(self, candidates: int) -> int:
        return max(_VALUES_AT_ONCE // (max(math.prod(self.network_shape), 64) * candidates), 1)

    def _check_truncation(self, truncation: float) -> None:
        self.require_networks()
        if not 0 <= truncation <= 1:
            raise InputError(f"`truncation` must be from 0 to 1, not {truncation}.")
        if self.coding and truncation != 1:
            raise InputError("`truncation` is for images. It would give a table's values the wrong rates.")

    def _class_index(self, label: str | int | None) -> int:
        if label is None:
            return ANY_CLASS
        if not (self.classes and self.conditions):
            raise InputError(
                "`label` is for a generator that was trained with classes, and this one has none. "
                "Train it on labelled data, or for a table name its `label_column`."
            )
        index = self.classes.index(choice("class", class_name(str(label)), self.classes))
        if not self.conditions.has_class(tf.constant([index])):
            raise InputError(f"The training data had no example of the class {label!r}.")
        return index
