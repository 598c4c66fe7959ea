"""A heavy-tailed reference with many modes, whose image under any projection is known exactly."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.core.products import matmul
from zoo.keyed import Keys
from zoo.pbn import em
from zoo.pbn.em import DEGREES_OF_FREEDOM
from zoo.pbn.gaussian import half_log_det

# The log weight of a component that is not in use. It is finite, as all saved weights are.
UNUSED = -1e9
# Rows with more numbers than this are projected first.
_MOST_DIMENSIONS = 64


class StudentMixture(keras.layers.Layer):
    """Multivariate Student-t components for a row's numbers u, each with its own chances for the slots.

    Wide rows pass a linear PBN layer, z = W'(u − centre) with orthonormal W. A component has a full scale
    matrix for z, and charges what W discards to a sphere:

        q = |(z − μ)·A|² + ρ·|u − centre − Wz|²,    p(u) ∝ (1 + q/ν)^(−(ν + size)/2)

    Leaving out missing numbers is another projection, and gives a Student-t with the same ν.

    Args:
        size: How many numbers a row has.
        slots: How many slots all its columns have.
        classes: How many classes share out the components.
        components: How many of those there is room for.
    """

    def __init__(self, size: int, slots: int, classes: int, components: int, **kwargs: Any) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})

        def constant(name: str, value: np.ndarray, dtype: str | None = None) -> keras.Variable:
            weight = self.add_weight(value.shape, "zeros", dtype, trainable=False, name=name)
            weight.assign(value)
            return weight

        self.size, self.rank, self.classes, self.count = (
            size,
            min(size, _MOST_DIMENSIONS),
            classes,
            components,
        )
        self.centre, self.basis = (
            constant("centre", np.zeros(size)),
            constant("basis", np.eye(size, self.rank)),
        )
        self.labels = constant("labels", np.arange(components) % classes, "int64")
        self.log_weights = constant("log_weights", np.where(np.arange(components) < classes, 0, UNUSED))
        self.means = constant("means", np.zeros((components, self.rank)))
        # With the components last, one product whitens a batch for all of them.
        self.whiteners = constant("whiteners", np.eye(self.rank)[..., None] * np.ones(components))
        self.rest_precisions = constant("rest_precisions", np.ones(components))
        self.log_chances = constant("log_chances", np.zeros((components, slots)))
        self.built = True

    def adapt(
        self,
        numbers: np.ndarray,
        dither: np.ndarray,
        slots: np.ndarray,
        slot_sizes: np.ndarray,
        labels: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Fits everything.

        Args:
            numbers: The rows' numbers, with none missing.
            dither: The variance that dither would add to each column of them.
            slots: The slots that each row fills.
            slot_sizes: How many slots each column has.
            labels: The rows' classes.
            rng: Decides where the fit starts.
        """
        centre = numbers.mean(axis=0)
        basis = em.principal_axes(numbers - centre, self.rank)
        rows = em.Rows.of(numbers - centre, basis, dither, slots, slot_sizes, labels)
        found = em.fit(rows, self.count, rng)
        self.centre.assign(centre)
        self.basis.assign(basis)
        for name, values in found._asdict().items():
            padded = values[np.arange(self.count) % len(values)]
            if name == "log_weights":
                padded[len(values) :] = UNUSED
            getattr(self, name).assign(np.moveaxis(padded, 0, -1) if name == "whiteners" else padded)

    def call(self, numbers: tf.Tensor, missing: tf.Tensor | None, one_hot: tf.Tensor) -> tf.Tensor:
        """log p(row, component | its class) [B, components], for the numbers that are not `missing`."""
        squares, log_dets = self._squares(*self._whitened(numbers)), self._log_dets()
        known = tf.constant(self.size, self.dtype)
        if missing is not None:
            known -= tf.reduce_sum(tf.cast(missing, self.dtype), axis=1, keepdims=True)
            rows = tf.where(tf.reduce_any(missing, axis=1))
            gappy = tf.gather_nd(numbers, rows), tf.gather_nd(missing, rows)
            less = tf.map_fn(
                lambda row: self._marginal(*row)[:2], gappy, fn_output_signature=(self.dtype,) * 2
            )
            remaining, lost = (tf.reshape(each, [-1, self.count]) for each in less)
            squares = tf.tensor_scatter_nd_update(squares, rows, remaining)
            log_dets -= tf.scatter_nd(rows, lost, tf.shape(squares, tf.int64))
        return self._log_priors(one_hot) + log_dets + _log_student(squares, known)

    def by_class(self, each: tf.Tensor) -> tf.Tensor:
        """log p(row | class) [B, classes], from what the layer gives for `each` component."""
        if self.classes == 1:
            return tf.reduce_logsumexp(each, axis=1, keepdims=True)
        each, labels = tf.transpose(each), self.labels.value
        peaks = tf.maximum(tf.math.unsorted_segment_max(tf.stop_gradient(each), labels, self.classes), UNUSED)
        sums = tf.math.unsorted_segment_sum(tf.exp(each - tf.gather(peaks, labels)), labels, self.classes)
        return tf.transpose(peaks + tf.math.log(tf.maximum(sums, 1)))

    def completed(self, numbers: tf.Tensor, missing: tf.Tensor, components: tf.Tensor) -> tf.Tensor:
        """`numbers`, with the `missing` ones at their means given the others, under a row's `components`."""
        rows = tf.where(tf.reduce_any(missing, axis=1))

        def one(row: tuple[tf.Tensor, ...]) -> tf.Tensor:
            moves = tf.gather(self._marginal(*row[:2])[2], row[2])
            return tf.tensor_scatter_nd_sub(row[0], tf.where(row[1]), moves)

        gappy = tuple(tf.gather_nd(each, rows) for each in (numbers, missing, components))
        return tf.tensor_scatter_nd_update(
            numbers, rows, tf.map_fn(one, gappy, fn_output_signature=self.dtype)
        )

    def surprises(self, numbers: tf.Tensor, slots: tf.Tensor, one_hot: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """−log p(one part of a row | all its other parts), for each of its `numbers` and of its `slots`.

        With P the precision and g = P·(u − mean), leaving out number j takes g_j² / P_jj off q.
        """
        white, rest = self._whitened(numbers)
        squares, constants = self._squares(white, rest), self._log_priors(one_hot) + self._log_dets()
        each = constants + _log_student(squares, tf.constant(self.size, self.dtype))
        lifted = self._lifted(self.basis.value)
        diagonal = tf.reduce_sum(lifted**2, axis=2)
        slopes = tf.transpose(matmul(tf.transpose(white, [2, 0, 1]), lifted, transpose_b=True), [1, 0, 2])
        if self.rank < self.size:
            diagonal += self.rest_precisions[:, None] * (1 - tf.reduce_sum(self.basis**2, axis=1))
            slopes += self.rest_precisions[:, None] * rest[:, None]
        fewer = tf.nn.relu(squares[..., None] - slopes**2 / diagonal)
        no_number = _log_student(fewer, tf.constant(self.size - 1, self.dtype)) - tf.math.log(diagonal) / 2
        no_slot = -tf.transpose(tf.gather(self.log_chances.value, slots, axis=1), [1, 0, 2])
        whole = tf.reduce_logsumexp(each, axis=1, keepdims=True)
        without = (constants[..., None] + no_number, each[..., None] + no_slot)
        return tuple(tf.reduce_logsumexp(parts, axis=1) - whole for parts in without)

    def projected(self, numbers: tf.Tensor) -> tf.Tensor:
        """The centroid of all rows that have the same z as `numbers`."""
        return numbers - self._whitened(numbers)[1]

    def draw(self, labels: tf.Tensor, keys: Keys) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """By `keys`, for each of `labels`: numbers, the log chances of the slots, and whether it has any."""
        own = tf.cast(labels, tf.int64)[:, None] == self.labels.value
        chosen = tf.argmax(tf.where(own, self.log_weights + gumbel(keys, self.count, self.dtype), UNUSED), 1)

        log_chances, found = tf.gather(self.log_chances.value, chosen), tf.reduce_any(own, axis=1)
        if not self.size:
            return tf.zeros([tf.size(labels), 0], self.dtype), log_chances, found

        def normal(name: str, size: int) -> tf.Tensor:
            return tf.cast(keys.fold(name).normal([size]), self.dtype)

        tails = tf.math.rsqrt(tf.reduce_mean(normal("tails", DEGREES_OF_FREEDOM) ** 2, axis=1, keepdims=True))
        lower = tf.transpose(tf.gather(self.whiteners.value, chosen, axis=2))
        z = tf.linalg.triangular_solve(lower, (tails * normal("z", self.rank))[..., None])[..., 0]
        numbers = self.centre + matmul(z + tf.gather(self.means.value, chosen), self.basis, transpose_b=True)
        rest = self._whitened(self.centre + normal("rest", self.size))[1]
        numbers += tails * rest * tf.math.rsqrt(tf.gather(self.rest_precisions.value, chosen))[:, None]
        return numbers, log_chances, found

    def _whitened(self, numbers: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """(z − μ)·A [B, rank, components], and what the projection discards [B, size]."""
        z, rest = numbers - self.centre, tf.zeros_like(numbers)
        if self.rank < self.size:
            z = matmul(centred := z, self.basis)
            rest = centred - matmul(z, self.basis, transpose_b=True)
        # A column of ones takes the means off in the same product.
        means = tf.reduce_sum(tf.transpose(self.means)[:, None] * self.whiteners, axis=0, keepdims=True)
        affine = tf.reshape(tf.concat([self.whiteners, -means], 0), [self.rank + 1, self.rank * self.count])
        white = matmul(tf.pad(z, [[0, 0], [0, 1]], constant_values=1), affine)
        return tf.reshape(white, [tf.shape(z)[0], self.rank, self.count]), rest

    def _squares(self, white: tf.Tensor, rest: tf.Tensor) -> tf.Tensor:
        beyond = tf.reduce_sum(tf.square(rest), axis=1, keepdims=True) * self.rest_precisions
        return tf.reduce_sum(tf.square(white), axis=1) + beyond

    def _log_dets(self) -> tf.Tensor:
        """Half the log-determinant of each precision matrix."""
        diagonals = tf.reshape(self.whiteners, [self.rank**2, self.count])[:: self.rank + 1]
        beyond = (self.size - self.rank) / 2 * tf.math.log(self.rest_precisions)
        return tf.reduce_sum(tf.math.log(diagonals), axis=0) + beyond

    def _log_priors(self, one_hot: tf.Tensor) -> tf.Tensor:
        # oneDNN aborts on a product over nothing.
        if not one_hot.shape[1]:
            return self.log_weights.value
        return self.log_weights + matmul(one_hot, self.log_chances, transpose_b=True)

    def _lifted(self, basis: tf.Tensor) -> tf.Tensor:
        """W·A [components, rows, rank], for some rows of the `basis` W."""
        flat = tf.reshape(tf.cast(self.whiteners, basis.dtype), [self.rank, self.rank * self.count])
        return tf.transpose(
            tf.reshape(matmul(basis, flat), [tf.shape(basis)[0], self.rank, self.count]), [2, 0, 1]
        )

    def _marginal(self, numbers: tf.Tensor, missing: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """For one row and each component: q without the `missing` numbers, what its log-determinant loses,
        and how far those numbers lie above their conditional means.

        With P_mm their block of the precision, that is P_mm⁻¹·g. The terms cancel, so they are in float64.
        """
        white, rest = (tf.cast(each, tf.float64) for each in self._whitened(numbers[None]))
        basis = tf.boolean_mask(tf.cast(self.basis, tf.float64), missing)
        lifted, white = self._lifted(basis), tf.transpose(white)
        precisions = tf.cast(self.rest_precisions, tf.float64)[:, None, None]
        block, slopes = tf.matmul(lifted, lifted, transpose_b=True), tf.matmul(lifted, white)
        if self.rank < self.size:
            beyond = tf.eye(tf.shape(basis)[0], dtype=tf.float64) - tf.matmul(basis, basis, transpose_b=True)
            block += precisions * beyond
            slopes += precisions * tf.boolean_mask(rest[0], missing)[:, None]
        root = tf.linalg.cholesky(block)
        moves = tf.linalg.cholesky_solve(root, slopes)
        squares = tf.reduce_sum(white**2, [1, 2]) + precisions[:, 0, 0] * tf.reduce_sum(rest**2)
        squares = tf.nn.relu(squares - tf.reduce_sum(slopes * moves, [1, 2]))
        return tuple(tf.cast(each, self.dtype) for each in (squares, half_log_det(root), moves[..., 0]))


def gumbel(keys: Keys, size: int, dtype: str) -> tf.Tensor:
    """`size` numbers of `dtype` for each of `keys`. Added to log chances, their argmax is a draw."""
    return tf.cast(-tf.math.log(-tf.math.log(keys.uniform([size]))), dtype)


def _log_student(squares: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The log-density of the standard Student-t in `size` dimensions, at the squared lengths `squares`."""
    nu = tf.constant(DEGREES_OF_FREEDOM, squares.dtype)
    constant = tf.math.lgamma((nu + size) / 2) - tf.math.lgamma(nu / 2) - size / 2 * tf.math.log(nu * np.pi)
    return constant - (nu + size) / 2 * tf.math.log1p(squares / nu)
