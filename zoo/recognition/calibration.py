"""From raw scores to probabilities that mean what they say, and to a verdict of in or out of set."""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy import optimize, special

from zoo.core.labels import balancing_weights

KEPT_SHARE = 0.95
# What a log-likelihood costs that lies outside the typical range by that range's whole width.
_ATYPICAL_PENALTY = 20.0


class Scores(NamedTuple):
    """A recogniser's view of a batch. The last two are None for a model without a likelihood."""

    logits: tf.Tensor
    """[B, classes], for choosing between the classes."""
    evidence: tf.Tensor
    """[B, classes], for each class against everything else, unknown words included."""
    class_log_likelihood: tf.Tensor | None = None
    converged: tf.Tensor | None = None

    @property
    def log_likelihood(self) -> tf.Tensor:
        """The density of x alone is the mean of its densities under the classes."""
        each = tf.convert_to_tensor(self.class_log_likelihood)
        return tf.reduce_logsumexp(each, axis=1) - np.log(each.shape[1])


def cross_entropy(logits: np.ndarray, labels: np.ndarray, balanced: bool = False) -> float:
    """The mean for `logits` and `labels`, over examples or, if `balanced`, over classes.

    The targets are smoothed by one pseudo-example, so that separable data has a finite optimum.
    """
    log_probabilities = special.log_softmax(logits.astype(np.float64), axis=1)
    right = log_probabilities[np.arange(len(labels)), labels]
    if balanced:
        right *= np.vectorize(balancing_weights(labels).get)(labels)
    return float(-(right.sum() + log_probabilities.mean()) / (len(labels) + 1))


@keras.saving.register_keras_serializable("zoo")
class Calibration(keras.layers.Layer):
    """A temperature, the range of typical log-likelihoods and the in-set threshold."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})

        def scalar(name: str, value: float) -> keras.Variable:
            return self.add_weight((), keras.initializers.Constant(value), trainable=False, name=name)

        self.temperature = scalar("temperature", 1)
        self.lowest_typical = scalar("lowest_typical", -1e30)
        self.highest_typical = scalar("highest_typical", 1e30)
        self.threshold = scalar("threshold", -1e29)
        self.built = True

    def adapt(self, scores: Scores, labels: np.ndarray, balanced: bool = False) -> None:
        logits = np.asarray(scores.logits)
        best = optimize.minimize_scalar(
            lambda log_t: cross_entropy(logits / np.exp(log_t), labels, balanced), bounds=(-5, 10)
        )
        self.temperature.assign(np.exp(best.x))
        if scores.class_log_likelihood is not None:
            lowest, highest = np.quantile(scores.log_likelihood, [0.005, 0.995])
            self.lowest_typical.assign(lowest)
            self.highest_typical.assign(max(highest, lowest + 1))
            ranked = np.sort(self.in_set_score(scores))
            # A new example falls below the k-th lowest of n with probability k / (n + 1).
            self.threshold.assign(ranked[max(int((1 - KEPT_SHARE) * (len(ranked) + 1)) - 1, 0)])

    def scaled(self, logits: tf.Tensor) -> tf.Tensor:
        return logits / self.temperature

    def in_set_score(self, scores: Scores) -> tf.Tensor:
        """The evidence for the chosen class, less a penalty for an atypical likelihood.

        The penalty has two sides, since silence and other simple inputs are *more* likely than data.
        It grows with the evidence, which a network inflates far from its data.
        """
        chosen = tf.argmax(scores.logits, axis=1)
        evidence = tf.gather(scores.evidence, chosen, batch_dims=1)
        value = scores.log_likelihood
        excess = tf.nn.relu(tf.maximum(self.lowest_typical - value, value - self.highest_typical))
        widths = excess / (self.highest_typical - self.lowest_typical)
        return evidence - widths * (_ATYPICAL_PENALTY + 2 * tf.nn.relu(evidence))
