"""Activations as bijections, each onto the range of the prior that the next layer assumes."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import tensorflow as tf

from zoo.core.settings import choice
from zoo.pbn import priors
from zoo.pbn.priors import Prior


class Activation(ABC):
    """A smooth bijection onto the range of `prior`."""

    prior: Prior = priors.GAUSSIAN

    @abstractmethod
    def forward(self, a: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The value and the log of the slope."""

    @abstractmethod
    def inverse(self, x: tf.Tensor) -> tf.Tensor:
        """The pre-activation whose value is `x`."""


class Linear(Activation):
    """The identity."""

    def forward(self, a: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return a, tf.zeros_like(a)

    def inverse(self, x: tf.Tensor) -> tf.Tensor:
        return x


class PriorMean(Activation):
    """The paper's choice: λ, the mean of the next layer's prior when it is tilted by a."""

    def __init__(self, prior: Prior) -> None:
        self.prior = prior

    def forward(self, a: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        @tf.custom_gradient
        def by_cumulants(a: tf.Tensor) -> tuple[tuple[tf.Tensor, tf.Tensor], Callable]:
            k = self.prior.cumulants(a)

            def gradient(by_value: tf.Tensor, by_log_slope: tf.Tensor) -> tf.Tensor:
                return by_value * k.variance + by_log_slope * k.third / k.variance

            return (k.mean, tf.math.log(k.variance)), gradient

        return by_cumulants(a)

    def inverse(self, x: tf.Tensor) -> tf.Tensor:
        return self.prior.tilt(x)


class Softplus(Activation):
    """log(1 + eᵃ), onto the positive numbers."""

    prior = priors.TRUNCATED_GAUSSIAN

    def forward(self, a: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.nn.softplus(a), tf.math.log_sigmoid(a)

    def inverse(self, x: tf.Tensor) -> tf.Tensor:
        return x + tf.math.log(-tf.math.expm1(-x))


class Sigmoid(Activation):
    """The logistic function, onto (0, 1)."""

    prior = priors.UNIFORM

    def forward(self, a: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.sigmoid(a), tf.math.log_sigmoid(a) + tf.math.log_sigmoid(-a)

    def inverse(self, x: tf.Tensor) -> tf.Tensor:
        return tf.math.log(x) - tf.math.log1p(-x)


class Hyperbola(Activation):
    """p·a + q·√(a² + r²): two slopes, with a corner between them that is rounded over a width r.

    It reaches all real numbers, so the next layer is Gaussian: exact, with no iteration, and with a
    way back from every hidden value.
    """

    def __init__(self, left_slope: float, right_slope: float, rounding: float) -> None:
        self.p, self.q, self.r = (right_slope + left_slope) / 2, (right_slope - left_slope) / 2, rounding

    def forward(self, a: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        root = tf.sqrt(a * a + self.r**2)
        return self.p * a + self.q * root, tf.math.log(self.p + self.q * a / root)

    def inverse(self, x: tf.Tensor) -> tf.Tensor:
        gap = self.p**2 - self.q**2
        return (self.p * x - self.q * tf.sqrt(x * x + gap * self.r**2)) / gap


ACTIVATIONS = {
    "linear": Linear(),
    "truncated_gaussian": PriorMean(priors.TRUNCATED_GAUSSIAN),
    "ted": PriorMean(priors.UNIFORM),
    "softplus": Softplus(),
    "sigmoid": Sigmoid(),
    "hyperbola": Hyperbola(0.2, 1.0, 0.5),
    # For log-mel input, whose values crowd just above the floor: it spreads them out.
    "knee": Hyperbola(1.0, 0.25, 0.4),
}


def get(name: str) -> Activation:
    """The activation of that `name`."""
    return ACTIVATIONS[choice("activation", name, ACTIVATIONS)]
