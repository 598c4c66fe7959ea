"""The top of the likelihood: the density g of the network's outputs, given the class."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.keyed import Keys
from zoo.pbn import activations
from zoo.pbn.priors import UNIFORM

_TED = activations.get("ted")


@keras.saving.register_keras_serializable("zoo")
class OutputPrior(keras.layers.Layer):
    """Logits [B, K] -> their log-density under each class [B, K].

    The logits pass through the mean of the truncated exponential distribution (TED) into (0, 1). There,
    output i has the density exp(α·y − K(α)), with α = C for the class's own output and −C for the others.
    C = 0 ignores the labels, and a large C all but demands the right one.

    Args:
        c: The paper's C.
        classes: K, their number.
        class_covariances: Whether synthesis keeps a full covariance for each class, which takes K³ numbers.
    """

    def __init__(self, c: float, classes: int, class_covariances: bool = True, **kwargs: Any) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})
        self.c, self.classes, self.class_covariances = c, classes, class_covariances
        # This prior likes activations near ±C/2, and a classifier's logits are near ±5.
        self.gain = max(c / 10, 1.0)
        self.means = self.add_weight((classes, classes), "zeros", trainable=False, name="means")
        first = (
            np.tile(np.eye(classes), (classes, 1, 1)) if class_covariances else np.ones((classes, classes))
        )
        self.roots = self.add_weight(first.shape, "zeros", trainable=False, name="roots")
        self.means.assign(10 * np.eye(classes) - 5)
        self.roots.assign(first)
        self.built = True

    def call(self, logits: tf.Tensor) -> tf.Tensor:
        y, log_slope = _TED.forward(self.gain * logits)
        # By symmetry, α = C at y has the density of α = −C at 1 − y.
        off = -self.c * y - UNIFORM.cumulants(tf.constant(-self.c, y.dtype)).value
        all_off = tf.reduce_sum(off + log_slope + np.log(self.gain), axis=1, keepdims=True)
        return all_off + self.c * (2 * y - 1)

    def adapt(self, logits: np.ndarray, labels: np.ndarray) -> None:
        """Fits the Gaussians that synthesis starts from. Logits drawn from g have no finite mean."""
        means, roots = self.means.numpy(), self.roots.numpy()
        for label in np.unique(labels):
            own = logits[labels == label].astype(np.float64)
            own = np.clip(own, *np.quantile(own, [0.05, 0.95], axis=0))
            means[label] = own.mean(axis=0)
            if self.class_covariances:
                covariance = np.atleast_2d(np.cov(own.T, bias=True))
                roots[label] = np.linalg.cholesky(covariance + np.diag(1e-4 * np.diag(covariance) + 1e-6))
            else:
                roots[label] = own.std(axis=0)
        self.means.assign(means)
        self.roots.assign(roots)

    def draw_typical(self, labels: tf.Tensor, keys: Keys) -> tf.Tensor:
        """Logits like those of real examples with these `labels`, by `keys`."""
        noise = tf.cast(keys.normal([self.classes]), self.dtype)
        roots = tf.gather(self.roots, labels)
        scatter = tf.reduce_sum(roots * noise[:, None], -1) if self.class_covariances else roots * noise
        return tf.gather(self.means, labels) + scatter

    def draw(self, labels: tf.Tensor, keys: Keys) -> tf.Tensor:
        """Logits from g itself, by inverting its distribution function."""
        u = tf.cast(keys.uniform([self.classes]), tf.float64)
        off = -tf.math.log1p(u * np.expm1(-self.c)) / self.c if self.c else u
        sign = tf.one_hot(labels, self.classes, -1.0, 1.0)
        return tf.cast(tf.cast(sign, tf.float64) * _TED.inverse(off) / self.gain, self.dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "c": self.c,
            "classes": self.classes,
            "class_covariances": self.class_covariances,
        }
