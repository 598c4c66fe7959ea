"""From raw scores to probabilities that mean what they say, and to a verdict of in or out of set."""

from typing import Any, NamedTuple

import keras
import numpy as np
import scipy
import tensorflow as tf

from zoo.core.labels import balancing_weights

KEPT_SHARE = 0.95
# What a log-likelihood costs that lies outside the typical range by that range's whole width.
_ATYPICAL_PENALTY = 20.0
# The share of typical log-likelihoods that lies beyond each end of their range.
_ATYPICAL_SHARE = 0.005
# A few validation examples should not move the temperature far from 1.
_LOG_TEMPERATURE_DEVIATION = 0.5
# Classes that differ by less than a factor of two get no boost.
_RARE, _BOOSTS = np.log(2), np.linspace(0, 3, 31)


class Scores(NamedTuple):
    """A recogniser's view of a batch. A model without a likelihood has only the first two."""

    logits: tf.Tensor
    """[B, classes], for choosing between the classes."""
    evidence: tf.Tensor
    """[B, classes], for each class against everything else, unknown words included."""
    class_log_likelihood: tf.Tensor | None = None
    converged: tf.Tensor | None = None
    in_set_score: tf.Tensor | None = None
    """[B], from a model whose density tells novelties by itself."""

    @property
    def log_likelihood(self) -> tf.Tensor:
        """The density of x alone is the mean of its densities under the classes."""
        each = tf.convert_to_tensor(self.class_log_likelihood)
        return tf.reduce_logsumexp(each, axis=1) - np.log(each.shape[1])


def cross_entropy(logits: np.ndarray, labels: np.ndarray, balanced: bool = False) -> float:
    """The mean for `logits` and `labels`, over examples or, if `balanced`, over classes.

    The targets are smoothed by one pseudo-example, so that separable data has a finite optimum.
    """
    log_probabilities = scipy.special.log_softmax(logits.astype(np.float64), axis=1)
    right = log_probabilities[np.arange(len(labels)), labels]
    if balanced:
        right *= np.vectorize(balancing_weights(labels).get)(labels)
    return float(-(right.sum() + log_probabilities.mean()) / (len(labels) + 1))


@keras.saving.register_keras_serializable("zoo")
class Calibration(keras.layers.Layer):
    """A temperature, a head start for rare classes, the typical log-likelihoods and the in-set threshold.

    Args:
        classes: How many there are.
        balanced: Whether each class counts alike, however many examples it has.
    """

    def __init__(self, classes: int = 2, balanced: bool = False, **kwargs: Any) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})

        def constant(name: str, value: float, shape: tuple[int, ...] = ()) -> keras.Variable:
            return self.add_weight(shape, keras.initializers.Constant(value), trainable=False, name=name)

        self.classes, self.balanced = classes, balanced
        self.temperature = constant("temperature", 1)
        self.lowest_typical = constant("lowest_typical", -1e30)
        self.highest_typical = constant("highest_typical", 1e30)
        self.threshold = constant("threshold", -1e29)
        if balanced:
            self.rarity, self.boost = constant("rarity", 0, (classes,)), constant("boost", 0)
        self.built = True

    def count_classes(self, labels: np.ndarray | None) -> None:
        """Notes how rare each class is among the training `labels`. With None, no class is favoured."""
        if self.balanced:
            counts = np.bincount([] if labels is None else labels, minlength=self.classes)
            self.rarity.assign(np.where(counts, np.log(max(counts.max(), 1) / np.maximum(counts, 1)), 0))

    def adapt(self, scores: Scores, labels: np.ndarray) -> None:
        """Fits everything to the `scores` and `labels` of validation examples."""
        logits = np.asarray(scores.logits)
        if self.balanced:
            self.boost.assign(_fairest_boost(logits, labels, self.rarity.numpy()))
        self.temperature.assign(1)
        self.temperature.assign(_best_temperature(self.scaled(logits).numpy(), labels, self.balanced))
        if scores.class_log_likelihood is not None:
            likelihoods = scores.log_likelihood.numpy()
            lowest, highest = (
                lower_bound(likelihoods, _ATYPICAL_SHARE),
                -lower_bound(-likelihoods, _ATYPICAL_SHARE),
            )
            self.lowest_typical.assign(lowest)
            self.highest_typical.assign(max(highest, lowest + 1))
            self.threshold.assign(lower_bound(self.in_set_score(scores).numpy(), 1 - KEPT_SHARE))

    def assume(self, threshold: float) -> None:
        """Takes a `threshold` that was not measured. So few examples also miss the likelihood's long tail."""
        self.threshold.assign(threshold)
        self.lowest_typical.assign_sub((self.highest_typical - self.lowest_typical) / 2)

    def scaled(self, logits: tf.Tensor, order: list[int] | None = None) -> tf.Tensor:
        """The `logits` whose softmax is calibrated. `order` gives their classes, if they are reordered."""
        if self.balanced:
            logits = logits + self.boost * tf.gather(self.rarity, order or list(range(self.classes)))
        return tf.convert_to_tensor(logits) / self.temperature

    def in_set_score(self, scores: Scores) -> tf.Tensor:
        """The evidence for the chosen class in `scores`, less a penalty for an atypical likelihood.

        The penalty has two sides, since silence and other simple inputs are *more* likely than data.
        It grows with the evidence, which a network inflates far from its data.
        """
        if scores.in_set_score is not None:
            return scores.in_set_score
        chosen = tf.argmax(self.scaled(scores.logits), axis=1)
        evidence = tf.gather(scores.evidence, chosen, batch_dims=1)
        value = scores.log_likelihood
        excess = tf.nn.relu(tf.maximum(self.lowest_typical - value, value - self.highest_typical))
        widths = excess / (self.highest_typical - self.lowest_typical)
        return evidence - widths * (_ATYPICAL_PENALTY + 2 * tf.nn.relu(evidence))


def lower_bound(values: np.ndarray, share: float) -> float:
    """What a new value falls below with probability `share`, if it comes about as `values` did."""
    count = len(values)
    # A new value falls below the k-th lowest of n with probability k / (n + 1).
    if rank := int(share * (count + 1)):
        return float(np.sort(values)[rank - 1])
    # Too few values can't reach that far, so Student's prediction bound goes beyond the lowest.
    spread = np.std(values, ddof=1) if count > 1 else np.abs(values).max()
    bound = np.mean(values) + scipy.stats.t.ppf(share, max(count - 1, 1)) * spread * np.sqrt(1 + 1 / count)
    return float(min(bound, values.min()))


def best_cross_entropy(logits: np.ndarray, labels: np.ndarray, balanced: bool) -> float:
    """The `cross_entropy` of `logits` and `labels`, `balanced` or not, at its best temperature."""
    return cross_entropy(logits / _best_temperature(logits, labels, balanced), labels, balanced)


def _best_temperature(logits: np.ndarray, labels: np.ndarray, balanced: bool) -> float:
    def loss(log_temperature: float) -> float:
        prior = (log_temperature / _LOG_TEMPERATURE_DEVIATION) ** 2 / (2 * len(labels))
        return cross_entropy(logits / np.exp(log_temperature), labels, balanced) + prior

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-5, 10)).x))


def _fairest_boost(logits: np.ndarray, labels: np.ndarray, rarity: np.ndarray) -> float:
    """How many times its `rarity` to add to a class's logit, so that all classes err about as often.

    A network learns a few examples by heart however they are weighted, and is less sure of new ones. A rare
    class has too few validation examples to count its errors, so they are estimated from its margins.
    """
    own = np.arange(logits.shape[1]) == labels[:, None]
    present, of_row, counts = np.unique(labels, return_inverse=True, return_counts=True)

    def unfairness(boost: float) -> float:
        boosted = logits.astype(np.float64) + boost * rarity
        margins = boosted[own] - np.where(own, -np.inf, boosted).max(axis=1)
        means = np.bincount(of_row, margins) / counts
        squares = np.bincount(of_row, (margins - means[of_row]) ** 2)
        pooled = squares.sum() / max(len(labels) - len(present), 1)
        variances = np.maximum(squares / np.maximum(counts - 1, 1), pooled) * (1 + 1 / counts) + 1e-12
        estimated = scipy.stats.t.cdf(-means / np.sqrt(variances), np.maximum(counts - 1, 2))
        return float(np.sum(np.maximum(estimated, np.bincount(of_row, margins < 0) / counts) ** 2))

    return min(_BOOSTS, key=unfairness) if rarity.max() > _RARE else 0.0
