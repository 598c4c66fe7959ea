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

        The gradient of D1 is D1 times that of log D1. Here that weight is normalised to a mean of α
        over the global batch, which is what it has at the optimum.
        """
        log_d1 = log_softplus(fake[0])
        everyone = replicas.gather(tf.stop_gradient(log_d1))
        log_mean = tf.reduce_logsumexp(everyone) - tf.math.log(tf.cast(tf.size(everyone), log_d1.dtype))
        weight = self.alpha * tf.exp(tf.stop_gradient(log_d1) - log_mean)
        return -weight * log_d1 + self.beta * (log_softplus(fake[1]) - log_d1) / 2

    def log_ratio(self, logits: Logits) -> tf.Tensor:
        """log p_data/p_G, from the geometric mean of the two discriminators' estimates."""
        return (log_softplus(logits[0]) - log_softplus(logits[1]) + math.log(self.beta / self.alpha)) / 2
