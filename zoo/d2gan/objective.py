"""The paper's equation 1, and the generator's ways to descend it.

    J = E_data[α log D1 − D2] + E_G[β log D2 − D1],    D = softplus(logit)

At the discriminators' optimum, D1 = α p_data/p_G and D2 = β p_G/p_data (Proposition 1), and
J = α(log α − 1) + β(log β − 1) + α KL(data‖G) + β KL(G‖data) (Theorem 2).
Every function takes the pair of logits, each [B], and returns one value per row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from zoo import replicas

Logits = Sequence[tf.Tensor]
# Below this, log softplus(x) equals x in float32, and softplus itself goes on to underflow.
_LINEAR_BELOW = -17.0


def log_softplus(x: tf.Tensor) -> tf.Tensor:
    safe = tf.maximum(x, _LINEAR_BELOW)
    return tf.where(x < _LINEAR_BELOW, x, tf.math.log(tf.nn.softplus(safe)))


@dataclass(frozen=True)
class Objective:
    alpha: float
    beta: float

    def halves(self, real: Logits, fake: Logits) -> tuple[tf.Tensor, tf.Tensor]:
        """The terms of J that hold D1, and those that hold D2."""
        first = self.alpha * log_softplus(real[0]) - tf.nn.softplus(fake[0])
        second = self.beta * log_softplus(fake[1]) - tf.nn.softplus(real[1])
        return first, second

    def divergences(self, first: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """KL(data‖G) and KL(G‖data) from J's halves. Their means are lower bounds on the true ones."""
        return (
            first / self.alpha + 1 - math.log(self.alpha),
            second / self.beta + 1 - math.log(self.beta),
        )

    def paper_loss(self, fake: Logits) -> tf.Tensor:
        """The part of J that depends on G. It flattens once the discriminators win."""
        return self.beta * log_softplus(fake[1]) - tf.nn.softplus(fake[0])

    def normalized_loss(self, fake: Logits) -> tf.Tensor:
        """Has the gradient of α KL(data‖G) + β KL(G‖data) at the optimum, and does not flatten.

        With r = p_data/p_G, those gradients are −E_G[r ∇log r] and −E_G[∇log r]. The weight r is
        normalised to its true mean of 1 over the global batch. Where log r has a deviation above 1,
        it is tempered too, or a few rows would take all the weight and the rest would not learn.
        """
        log_ratio = self.log_ratio(fake)
        own = tf.stop_gradient(log_ratio)
        everyone = replicas.gather(own)
        peak, temperature = tf.reduce_max(everyone), tf.maximum(tf.math.reduce_std(everyone), 1)
        weight = tf.exp((own - peak) / temperature) / tf.reduce_mean(tf.exp((everyone - peak) / temperature))
        return -(self.alpha * weight + self.beta) * log_ratio

    def log_ratio(self, logits: Logits) -> tf.Tensor:
        """log p_data/p_G, from the geometric mean of the two discriminators' estimates."""
        return (log_softplus(logits[0]) - log_softplus(logits[1]) + math.log(self.beta / self.alpha)) / 2
