"""What a recogniser with a likelihood offers: scoring, reconstruction and synthesis."""

import logging
from collections.abc import Collection
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core.products import without_tf32
from zoo.core.rows import in_chunks, where_rows
from zoo.core.settings import choice
from zoo.keyed import Keys, row_seeds
from zoo.recognition.recognizer import Recognizer

log = logging.getLogger(__name__)

_ATTEMPTS = 8

RandomLayers = int | Collection[int]


class Generated(NamedTuple):
    """Rows in the data's units. A row that no input could have led to is NaN, and not `found`."""

    x: tf.Tensor
    found: tf.Tensor


class GenerativeRecognizer(Recognizer):
    """A PBN, or several that act as one."""

    @property
    def depth(self) -> int:
        """The number of layers that one can reconstruct from."""
        raise NotImplementedError

    def products(self) -> AbstractContextManager[None]:
        """TF32 would fail the solves, and turning it off is cheaper than multiplying in float64."""
        return without_tf32()

    def reconstruct_batch(
        self, x: tf.Tensor, layer: int | None = None, random_layers: RandomLayers = 0, seed: int = 0
    ) -> Generated:
        """`reconstruct` in a graph, for a batch `x` and the same `layer`, `random_layers` and `seed`."""
        raise NotImplementedError

    def synthesize(self, labels: tf.Tensor, keys: Keys, from_prior: bool = False) -> Generated:
        """One try, by `keys`, at an example of each of `labels`: from typical logits, or `from_prior`."""
        raise NotImplementedError

    def log_likelihood(self, x: ArrayLike) -> tf.Tensor:
        """log p(x) in nats [B], in the data's units. It is differentiable with respect to `x`."""
        answer = self.answer(x)
        if tf.executing_eagerly() and not np.all(answer["converged"]):
            self.check_weights()
        return answer["log_likelihood"]

    def reconstruct(
        self,
        x: ArrayLike,
        layer: int | None = None,
        random_layers: RandomLayers = 0,
        seed: int = 0,
    ) -> np.ndarray:
        """Rebuilds each row of `x` from its hidden values at `layer` (1 is the first, None the last).

        Each layer takes the centroid of the inputs that give its values, except that the top
        `random_layers` of them, or those whose numbers are listed, take one at random by `seed`. A row for
        which there is no such input is NaN.
        """
        options = {"layer": layer, "random_layers": random_layers, "seed": tf.constant(seed, tf.int64)}
        one_batch = partial(self.graph(self.reconstruct_batch), **options)
        return in_chunks(one_batch, self.as_batch(x)).x.numpy()

    def sample(self, count: int, seed: int = 0, label: str | None = None, start: int = 0) -> np.ndarray:
        """`count` examples of class `label`, or of any. Row i has the seed `seed`·2³² + `start` + i."""
        index = None if label is None else self.classes.index(choice("class", label, self.classes))
        one_batch = partial(self.graph(self.from_seed), label=index)
        drawn = in_chunks(one_batch, row_seeds(seed, count, start))
        if failed := int(np.sum(~drawn["converged"])):
            log.warning("%d of %d samples found no way back to the input, and are all zeros.", failed, count)
        return drawn["sample"].numpy()

    def from_seed(self, seeds: tf.Tensor, label: int | None = None) -> dict[str, tf.Tensor]:
        """An example of class `label`, or of any, for each of `seeds`. One that fails every try is zeros."""
        keys = Keys.from_seeds(seeds)
        labels = self._labels(keys) if label is None else tf.fill(tf.shape(seeds), label)

        def retry(attempt: tf.Tensor, x: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, ...]:
            new = self.synthesize(labels, keys.fold(attempt))
            return attempt + 1, where_rows(new.found & ~found, new.x, x), found | new.found

        _, x, found = tf.while_loop(
            lambda attempt, _, found: (attempt < _ATTEMPTS) & ~tf.reduce_all(found),
            retry,
            (0, tf.zeros([tf.size(seeds), *self.example_shape], self.dtype), labels < 0),
            shape_invariants=(
                tf.TensorShape([]),
                tf.TensorShape([None, *self.example_shape]),
                tf.TensorShape([None]),
            ),
        )
        return {
            "sample": self.preprocessor.quantize(x),
            "label": tf.gather(list(self.classes), labels),
            "converged": found,
        }

    def sampling_efficiency(self, count: int = 256, seed: int = 0) -> float:
        """ε: the share of `count` draws from the output prior, by `seed`, that reach the input.

        The likelihood takes ε as 1, so it is too low by −log ε.
        """
        keys = Keys.for_rows(seed, count)
        return float(np.mean(self.graph(self._reaches_input)(keys.state)))

    def _reaches_input(self, state: tf.Tensor) -> tf.Tensor:
        return self.synthesize(self._labels(Keys(state)), Keys(state), from_prior=True).found

    def _labels(self, keys: Keys) -> tf.Tensor:
        return keys.fold("label").integers(len(self.classes))
