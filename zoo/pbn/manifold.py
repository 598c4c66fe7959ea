"""Going back through a layer: points of the set {x : W'x = z}, under a standard prior."""

import tensorflow as tf

from zoo.keyed import Keys
from zoo.pbn import priors, saddle
from zoo.pbn.priors import Prior

SWEEPS = 8


def centroid(w: tf.Tensor, z: tf.Tensor, prior: Prior) -> tuple[tf.Tensor, tf.Tensor]:
    """The conditional mean λ(Wh), and whether the set has any point in the prior's range."""
    k, found = _tilted(w, z, prior)
    return k.mean, found


def draw(w: tf.Tensor, z: tf.Tensor, prior: Prior, keys: Keys) -> tuple[tf.Tensor, tf.Tensor]:
    """A random point of the set, with density proportional to the prior, and the same status."""
    if prior is priors.GAUSSIAN:
        free = tf.cast(keys.normal([w.shape[0]]), w.dtype)
        correction, found = centroid(w, z - free @ w, prior)
        return free + correction, found
    k, found = _tilted(w, z, prior)
    return _gibbs(w, k, prior, keys), found


def _tilted(w: tf.Tensor, z: tf.Tensor, prior: Prior) -> tuple[priors.Cumulants, tf.Tensor]:
    solution = saddle.solve(w, z, prior)
    h = tf.where(solution.converged[:, None], solution.h, 0)
    return prior.cumulants(tf.matmul(h, w, transpose_b=True)), solution.converged


def _gibbs(w: tf.Tensor, tilted: priors.Cumulants, prior: Prior, keys: Keys) -> tf.Tensor:
    """MCMC from the centroid, along one line in the set at a time.

    Line i moves element i, and the others make up for it in proportion to their variances. Plain
    null-space directions would mix slowly, since elements near an edge allow only tiny moves.
    """
    size, variance = w.shape[0], tilted.variance
    hessian = (variance[:, None, :] * tf.transpose(w)) @ w
    whitener = saddle.invert_triangle(tf.linalg.cholesky(hessian))
    inverse = tf.matmul(whitener, whitener, transpose_a=True)

    def move(count: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        element = count % size
        compensation = tf.matmul(tf.linalg.matvec(inverse, w[element]), w, transpose_b=True)
        line = variance * (tf.one_hot(element, size, dtype=x.dtype) - compensation)
        height, place = tf.unstack(tf.cast(keys.fold(count).uniform([2]), x.dtype), axis=1)
        low, high = _chord(x, line, prior, height)
        distance = low + place * (high - low)
        # An element that z fixes has no line to move on, only rounding error.
        free = line[:, element] > 1e-9 * variance[:, element]
        return count + 1, x + tf.where(free, distance, 0)[:, None] * line

    return tf.while_loop(lambda count, _: count < SWEEPS * size, move, (0, tilted.mean))[1]


def _chord(x: tf.Tensor, line: tf.Tensor, prior: Prior, height: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The t for which x + t·line is in range, and its density above `height` times that of x.

    Drawing t evenly from there is an exact slice-sampling step.
    """
    to_low, to_high = (prior.low - x) / line, (prior.high - x) / line
    low = tf.reduce_max(tf.minimum(to_low, to_high), axis=1)
    high = tf.reduce_min(tf.maximum(to_low, to_high), axis=1)
    if prior is priors.UNIFORM:
        return low, high
    length = tf.reduce_sum(line * line, axis=1)
    peak = -tf.reduce_sum(x * line, axis=1) / length
    reach = tf.sqrt(peak * peak - 2 * tf.math.log(height) / length)
    return tf.maximum(low, peak - reach), tf.minimum(high, peak + reach)
