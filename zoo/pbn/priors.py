"""The three maximum-entropy priors, each described by its cumulant function K.

Tilting a prior by exp(a·x) gives a density with mean λ(a) = K'(a), variance K''(a) and third
cumulant K'''(a). Trained networks reach |a| in the thousands, where the textbook formulas cancel,
so each prior switches formula by range. Nothing is clamped: that would change the density.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import tensorflow as tf
from scipy.special import bernoulli

from zoo.core.settings import choice

LOG_2PI = math.log(2 * math.pi)
# Keeps a first guess finite on the edge of a range.
_TINY = 1e-12


class Cumulants(NamedTuple):
    """K and its first three derivatives, for each element."""

    value: tf.Tensor
    mean: tf.Tensor
    variance: tf.Tensor
    third: tf.Tensor


def _select(condition: tf.Tensor, chosen: Cumulants, other: Cumulants) -> Cumulants:
    return Cumulants(*(tf.where(condition, a, b) for a, b in zip(chosen, other, strict=True)))


class Prior(ABC):
    """A density on the range from low to high, for each element of a layer's input."""

    name: str
    low = -math.inf
    high = math.inf

    @abstractmethod
    def log_prob(self, x: tf.Tensor) -> tf.Tensor:
        """The log-density of each element of `x`, which must be in range."""

    @abstractmethod
    def cumulants(self, a: tf.Tensor) -> Cumulants:
        """K and its first three derivatives at `a`. They are not for automatic differentiation."""

    @abstractmethod
    def rough_tilt(self, x: tf.Tensor) -> tf.Tensor:
        """An approximate λ⁻¹(`x`) that is right at both ends of the range."""

    def tilt(self, x: tf.Tensor) -> tf.Tensor:
        """λ⁻¹(`x`), by Newton's method."""
        a = self.rough_tilt(x)
        for _ in range(6):
            k = self.cumulants(a)
            a += (x - k.mean) / k.variance
        return a

    def contains(self, x: tf.Tensor) -> tf.Tensor:
        """Whether each row of `x` is in range. Edges count, since a saturated activation rounds to them."""
        return tf.reduce_all((x >= self.low) & (x <= self.high) & tf.math.is_finite(x), axis=-1)


class Gaussian(Prior):
    """K(a) = a²/2, and λ(a) = a."""

    name = "gaussian"

    def log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return -(x * x + LOG_2PI) / 2

    def cumulants(self, a: tf.Tensor) -> Cumulants:
        return Cumulants(a * a / 2, a, tf.ones_like(a), tf.zeros_like(a))

    def rough_tilt(self, x: tf.Tensor) -> tf.Tensor:
        return x


class TruncatedGaussian(Prior):
    """K(a) = a²/2 + log 2Φ(a), and λ(a) = a + φ(a)/Φ(a)."""

    name = "truncated_gaussian"
    low = 0.0

    def log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return math.log(2) - (x * x + LOG_2PI) / 2

    def cumulants(self, a: tf.Tensor) -> Cumulants:
        edge, depth = (6.0, 20) if a.dtype == tf.float64 else (3.0, 7)
        tail = self._left_tail(tf.maximum(-a, edge), depth)
        return _select(a < -edge, tail, self._body(tf.maximum(a, -edge)))

    @staticmethod
    def _body(a: tf.Tensor) -> Cumulants:
        twice_cdf = tf.math.erfc(a * -math.sqrt(0.5))
        half_square = a * a / 2
        ratio = math.sqrt(2 / math.pi) * tf.exp(-half_square) / twice_cdf
        mean = a + ratio
        variance = 1 - ratio * mean
        value = half_square + tf.math.log(twice_cdf)
        return Cumulants(value, mean, variance, ratio * (mean * mean - variance))

    @staticmethod
    def _left_tail(t: tf.Tensor, depth: int) -> Cumulants:
        """At a = −t, from Laplace's continued fraction for the Mills ratio.

        Its k-th tail, c_k = k / (t + c_{k+1}), is the k-th moment over the one before.
        """
        c3 = 2 * depth / (t + tf.sqrt(t * t + (4 * depth - 2)))
        for k in range(depth - 1, 2, -1):
            c3 = k / (t + c3)
        c2 = 2 / (t + c3)
        c1 = 1 / (t + c2)
        value = math.log(2) - LOG_2PI / 2 - tf.math.log(t + c1)
        return Cumulants(value, c1, c1 * (c2 - c1), c1 * (c2 * (c3 - 3 * c1) + 2 * c1 * c1))

    def rough_tilt(self, x: tf.Tensor) -> tf.Tensor:
        return x - 1 / (x + x * x * x + _TINY)


class Uniform(Prior):
    """K(a) = log((eᵃ − 1)/a). Tilted, it is the truncated exponential distribution (TED)."""

    name = "uniform"
    low = 0.0
    high = 1.0

    def log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return tf.zeros_like(x)

    def cumulants(self, a: tf.Tensor) -> Cumulants:
        series = self._series(tf.clip_by_value(a, -1, 1), 12 if a.dtype == tf.float64 else 5)
        return _select(tf.abs(a) < 1, series, self._closed_form(a))

    @staticmethod
    def _closed_form(a: tf.Tensor) -> Cumulants:
        t = tf.maximum(tf.abs(a), 1)
        decay = tf.exp(-t)
        q, inverse = decay / (1 - decay), 1 / t
        value = tf.nn.relu(a) + tf.math.log((1 - decay) * inverse)
        gap_to_edge = inverse - q
        mean = tf.where(a > 0, 1 - gap_to_edge, gap_to_edge)
        variance = inverse * inverse - q * (1 + q)
        third = tf.sign(a) * (q * (1 + q) * (1 + 2 * q) - 2 * inverse * inverse * inverse)
        return Cumulants(value, mean, variance, third)

    @staticmethod
    def _series(a: tf.Tensor, terms: int) -> Cumulants:
        """K(a) = a/2 + Σ B_n aⁿ / (n·n!) over even n, with B the Bernoulli numbers."""
        numbers = bernoulli(2 * terms)

        def polynomial(derivative: int, lowest: int) -> tf.Tensor:
            powers = range(2 * terms, lowest - 1, -2)
            factors = [float(numbers[n]) / n / math.factorial(n - derivative) for n in powers]
            return tf.math.polyval([tf.constant(f, a.dtype) for f in factors], a * a)

        value = a / 2 + a * a * polynomial(0, 2)
        return Cumulants(value, 0.5 + a * polynomial(1, 2), polynomial(2, 2), a * polynomial(3, 4))

    def rough_tilt(self, x: tf.Tensor) -> tf.Tensor:
        return 1 / (1 - x + _TINY) - 1 / (x + _TINY)


GAUSSIAN, TRUNCATED_GAUSSIAN, UNIFORM = Gaussian(), TruncatedGaussian(), Uniform()
_PRIORS = {prior.name: prior for prior in (GAUSSIAN, TRUNCATED_GAUSSIAN, UNIFORM)}


def get(name: str) -> Prior:
    """The prior of that `name`."""
    return _PRIORS[choice("prior", name, _PRIORS)]
