"""What a conditional GAN's networks are told about an example (Mirza and Osindero, 2014).

A condition is an index. It is the example's class, or one of the clusters that its class was divided
into. Real and generated batches share their conditions, so the generator cannot neglect a rare one.
"""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from zoo.keyed import Keys

ANY_CLASS = -1
# A row that counted for more would drown the rest of its batch.
_MOST_RARITY = 16.0


@keras.saving.register_keras_serializable("zoo")
class Conditions(keras.layers.Layer):
    """The rate of each condition in the data, and the class that it lies within.

    Args:
        count: The number of conditions. Until `adapt`, each is a class, and all are equally likely.
    """

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.count = count
        self.rates = self.add_weight((count,), "ones", trainable=False, name="rates")
        self.labels = self.add_weight((count,), "zeros", "int64", trainable=False, name="labels")
        self.labels.assign(np.arange(count))
        self.built = True

    def adapt(self, sizes: np.ndarray, labels: np.ndarray) -> None:
        """Takes the number of examples under each condition, and the class of each."""
        self.set_weights([sizes / sizes.sum(), labels])

    def draw(self, normal: tf.Tensor, labels: tf.Tensor | None = None) -> tf.Tensor:
        """A condition for each standard `normal` [B], at the data's rates within `labels` [B]."""
        rates = self.rates[None] if labels is None else tf.where(self._within(labels), self.rates, 0)
        return by_rates(normal, rates)

    def infer(self, log_likelihood: tf.Tensor, labels: tf.Tensor | None, keys: Keys) -> tf.Tensor:
        """Draws real examples' conditions from their posterior, given `log_likelihood` [B, count]."""
        log_joint = log_likelihood + tf.math.log(self.rates + 1e-30)
        if labels is not None:
            log_joint = tf.where(self._within(labels), log_joint, -math.inf)
        return choose(log_joint, keys)

    def rarity(self, conditions: tf.Tensor) -> tf.Tensor:
        """How many times rarer each of `conditions` is than the commonest, up to a limit."""
        rates = self.rates.value
        return tf.minimum(tf.reduce_max(rates) / tf.gather(rates, conditions), _MOST_RARITY)

    def has_class(self, labels: tf.Tensor) -> tf.Tensor:
        """For each of `labels` [B], whether any example had that class."""
        return tf.reduce_any(self._within(labels) & (self.rates > 0), axis=1)

    def labels_of(self, conditions: tf.Tensor) -> tf.Tensor:
        """The class that each of `conditions` lies within, or −1 for rows that had none."""
        return tf.gather(self.labels.value, conditions)

    def _within(self, labels: tf.Tensor) -> tf.Tensor:
        labels = tf.cast(labels, tf.int64)[:, None]
        return (labels == self.labels.value) | (labels == ANY_CLASS)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "count": self.count}


def by_rates(normal: tf.Tensor, rates: tf.Tensor | np.ndarray) -> tf.Tensor:
    """Turns each standard `normal` [B] into an index that has the chances `rates` [B or 1, K]."""
    totals = np.cumsum(rates, axis=1) if isinstance(rates, np.ndarray) else ops.cumsum(rates, axis=1)
    # Short of 0 and 1, so that no index of rate zero is reached.
    level = ops.clip((1 + ops.erf(normal / math.sqrt(2))) / 2, 1e-9, 1 - 2e-7)
    passed = ops.expand_dims(level, 1) * totals[:, -1:] > totals
    return ops.cast(ops.sum(ops.cast(passed, "float32"), axis=1), "int64")


def choose(logits: tf.Tensor, keys: Keys) -> tf.Tensor:
    """An index for each row of `logits` [B, K], in proportion to their exponentials."""
    return tf.argmax(logits - tf.math.log(-tf.math.log(keys.uniform([logits.shape[1]]))), axis=1)
