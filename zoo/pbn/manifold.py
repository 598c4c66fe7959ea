"""Going back through a layer: points of the set {x : W'x = z}, under a standard prior."""

import tensorflow as tf

from zoo.core.products import matmul
from zoo.keyed import Keys
from zoo.pbn import priors, saddle
from zoo.pbn.gaussian import invert_triangle
from zoo.pbn.priors import Prior

SWEEPS = 24
# The longest move along a line, in deviations.
_STRIDE = 3.0


def centroid(w: tf.Tensor, z: tf.Tensor, prior: Prior) -> tuple[tf.Tensor, tf.Tensor]:
    """The conditional mean λ(Wh) for `w` and `z`, and whether the set has any point in `prior`'s range."""
    k, found = _tilted(w, z, prior)
    return k.mean, found


def draw(w: tf.Tensor, z: tf.Tensor, prior: Prior, keys: Keys) -> tuple[tf.Tensor, tf.Tensor]:
    """A point of the set for `w` and `z`, drawn by `keys` in proportion to `prior`, and the same status."""
    if prior is priors.GAUSSIAN:
        free = tf.cast(keys.normal([w.shape[0]]), w.dtype)
        correction, found = centroid(w, z - matmul(free, w), prior)
        return free + correction, found
    k, found = _tilted(w, z, prior)
    return _metropolis(w, k, prior, keys), found


def loosen(w: tf.Tensor, z: tf.Tensor, prior: Prior, slack: float) -> tuple[tf.Tensor, tf.Tensor]:
    """Gives each output one more input of its own, which takes up what the real ones can't reach.

    Args:
        w: The layer's matrix.
        z: Its outputs.
        prior: Of each input.
        slack: The new input's weight, as a share of its column's norm.
    """
    reach = slack * tf.norm(w, axis=0)
    return tf.concat([w, tf.linalg.diag(reach)], 0), z + reach * prior.cumulants(tf.zeros_like(reach)).mean


def _tilted(w: tf.Tensor, z: tf.Tensor, prior: Prior) -> tuple[priors.Cumulants, tf.Tensor]:
    solution = saddle.solve(w, z, prior)
    h = tf.where(solution.converged[:, None], solution.h, 0)
    return prior.cumulants(matmul(h, w, transpose_b=True)), solution.converged


def _metropolis(w: tf.Tensor, tilted: priors.Cumulants, prior: Prior, keys: Keys) -> tf.Tensor:
    """MCMC from the centroid, along one line in the set at a time.

    Line i moves element i, and the others make up for it in proportion to their variances. Plain
    null-space directions would mix slowly, since elements near an edge allow only tiny moves.
    A move's length does not depend on x. If it did, as in slice sampling, rounding errors would
    grow, and a seed would give another sample in another batch.
    """
    size, variance = w.shape[0], tilted.variance
    hessian = matmul(variance[:, None, :] * tf.transpose(w), w)
    whitener = invert_triangle(tf.linalg.cholesky(hessian))
    inverse = matmul(whitener, whitener, transpose_a=True)

    def move(count: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        element = count % size
        shift = variance[:, element, None] * matmul(inverse, w[element, :, None])[..., 0]
        compensation = matmul(shift, w, transpose_b=True)
        line = variance * (tf.one_hot(element, size, dtype=x.dtype) - compensation)
        height, place = tf.unstack(tf.cast(keys.fold(count).uniform([2]), x.dtype), axis=1)
        new = x + (_STRIDE * (2 * place - 1) * tf.math.rsqrt(line[:, element]))[:, None] * line
        gain = tf.reduce_sum(prior.log_prob(new) - prior.log_prob(x), axis=1)
        # An element that z fixes has no line to move on, only rounding error.
        free = line[:, element] > 1e-9 * variance[:, element]
        accept = free & prior.contains(new) & (gain > tf.math.log(height))
        return count + 1, tf.where(accept[:, None], new, x)

    return tf.while_loop(lambda count, _: count < SWEEPS * size, move, (0, tilted.mean))[1]
