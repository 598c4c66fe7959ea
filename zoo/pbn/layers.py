"""Network layers that also know their share of the likelihood, and the way back to their input."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.frozen import is_frozen, once_if_frozen
from zoo.core.products import matmul
from zoo.core.settings import choice
from zoo.keyed import Keys
from zoo.pbn import activations, manifold, priors, saddle
from zoo.pbn.gaussian import GaussianImage, GaussianResidual, gram_of
from zoo.pbn.references import REFERENCES, REFERENCES_FOR


@keras.saving.register_keras_serializable("zoo")
class SaddlePoint(keras.layers.Layer):
    """(w [N, M], z [B, M]) -> (log p0(z) [B], converged [B]), with an implicit gradient.

    Args:
        prior: "gaussian", "truncated_gaussian" or "uniform".
    """

    def __init__(self, prior: str, **kwargs: Any) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})
        self.prior = priors.get(prior)
        self.built = True

    def call(self, w: tf.Tensor, z: tf.Tensor, x: tf.Tensor | None = None) -> tuple[tf.Tensor, ...]:
        solution = saddle.solve(w, z, self.prior, x)
        return solution.log_density, solution.converged

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "prior": self.prior.name}


class Terms(NamedTuple):
    """What a layer that maps x to z = W'x gives to the paper's equation 1, for each row.

    Only log p0(x) − log p0(z) counts there, so a frozen layer may take log p0(z) off both.
    """

    output: tf.Tensor
    log_p0_x: tf.Tensor
    log_p0_z: tf.Tensor
    log_jacobian: tf.Tensor
    converged: tf.Tensor


class Projection(keras.layers.Layer):
    """x -> activation(W'x + b), with fewer outputs than inputs.

    `prior` is the density assumed for the input, so its range must be the input's. `reference` says
    how that prior is fitted to the input: "standard", "scaled" or "fitted". Called with
    `likelihood=True`, the layer returns (output, its term of the log-likelihood, converged).

    `activation` is one of `zoo.pbn.activations.ACTIVATIONS`.
    """

    def __init__(
        self,
        activation: str = "linear",
        prior: str = "gaussian",
        reference: str = "standard",
        **kwargs: Any,
    ) -> None:
        # Mixed precision would ruin the solves, so a global policy is not followed.
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})
        self.activation_name, self.activation = activation, activations.get(activation)
        self.prior = priors.get(prior)
        self.reference_name = choice(f"{prior} reference", reference, REFERENCES_FOR[prior])
        self.saddle_point = SaddlePoint(prior, dtype=self.dtype)

    def kernel_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the kernel, for examples of `input_shape`."""
        raise NotImplementedError

    def matrix(self) -> tf.Tensor:
        """W [N, M], for flattened inputs and outputs."""
        raise NotImplementedError

    def gram(self, w: tf.Tensor) -> tf.Tensor:
        """The covariance of z under a Gaussian reference, for the matrix `w`."""
        return gram_of(self.reference.transform_weights(w))

    def patches(self, x: tf.Tensor) -> tf.Tensor:
        """What the kernel meets in the batch `x`, with a row for each example and position."""
        return tf.reshape(x, [-1, self.inputs_size])

    def project(self, x: tf.Tensor) -> tf.Tensor:
        """z = W'x [B, M], for the batch `x`. A convolution op would be rounded by TF32."""
        kernel = tf.reshape(self.kernel, [-1, self.kernel.shape[-1]])
        return tf.reshape(matmul(self.patches(x), kernel), [-1, self.outputs_size])

    def pre_activation(self, x: tf.Tensor) -> tf.Tensor:
        """W'x + b for the batch `x`."""
        return self._add_bias(self.project(x))

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.in_shape = tuple(input_shape[1:])
        self.out_shape = tuple(self.compute_output_shape(input_shape)[1:])
        self.inputs_size, self.outputs_size = math.prod(self.in_shape), math.prod(self.out_shape)
        if not 0 < self.outputs_size < self.inputs_size:
            raise InputError(
                f"Layer {self.name} maps {self.inputs_size} values to {self.outputs_size}, but "
                "every layer of a PBN must shrink. Choose smaller `widths`, or fewer classes."
            )
        shape = self.kernel_shape(self.in_shape)
        self.kernel = self.add_weight(shape, "orthogonal", name="kernel")
        self.bias = self.add_weight(shape[-1:], "zeros", name="bias")
        self.reference = REFERENCES[self.reference_name](self.inputs_size, dtype=self.dtype)

    def call(self, x: tf.Tensor, likelihood: bool = False) -> Any:
        if not likelihood:
            return self.activation.forward(self.pre_activation(x))[0]
        terms = self.terms(x)
        return terms.output, terms.log_p0_x - terms.log_p0_z + terms.log_jacobian, terms.converged

    def terms(self, x: tf.Tensor) -> Terms:
        """The layer's output for the batch `x`, and its three terms of the log-likelihood."""
        flat = tf.reshape(x, [-1, self.inputs_size])
        valid = self.prior.contains(flat)
        # A row out of range goes on as a harmless one, or its NaN would reach every gradient.
        flat = tf.where(valid[:, None], flat, 0.5)
        z = self.project(flat)
        output, log_slope = self.activation.forward(self._add_bias(z))
        log_jacobian = tf.reduce_sum(tf.reshape(log_slope, [-1, self.outputs_size]), axis=1)
        if is_frozen() and self._residual_is_cheaper():
            with once_if_frozen():
                residual = GaussianResidual(self.matrix(), self.reference)
            log_ratio, converged = residual.log_ratio(flat)
            return Terms(output, log_ratio, tf.zeros_like(log_ratio), log_jacobian, valid & converged)
        u = self.reference.to_standard(flat)
        log_p0_x = tf.reduce_sum(self.prior.log_prob(u), axis=1) - self.reference.log_det()
        log_p0_z, converged = self._log_density(self.matrix(), z, u)
        return Terms(output, log_p0_x, log_p0_z, log_jacobian, valid & converged)

    def _residual_is_cheaper(self) -> bool:
        """It always is under a full covariance. Under a diagonal one, a wide input would make it huge."""
        usual = self.reference.count_params() + self.outputs_size**2
        residual = (self.inputs_size - self.outputs_size) * self.inputs_size
        return self.prior is priors.GAUSSIAN and residual < usual

    def _log_density(self, w: tf.Tensor, z: tf.Tensor, u: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if self.prior is not priors.GAUSSIAN:
            return self.saddle_point(self.reference.transform_weights(w), z, tf.stop_gradient(u))
        with once_if_frozen():
            # A frozen block runs outside the graph that `w` belongs to.
            w = self.matrix() if tf.executing_eagerly() else w
            image, centre = GaussianImage(self.gram(w)), self.reference.centre()
            mean = 0 if centre is None else matmul(centre, w)
        log_density, _, converged = image.solve(z - mean)
        return log_density, converged

    def _add_bias(self, z: tf.Tensor) -> tf.Tensor:
        return tf.reshape(z, [-1, *self.out_shape]) + self.bias

    def backward(
        self, a: tf.Tensor, keys: Keys | None = None, slack: float = 0
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """An input that gives the pre-activation `a`, and whether there is one.

        It is the centroid of all such inputs, or with `keys` a random one. With `slack`, it need
        only come near `a`.
        """
        w, centre = tf.cast(self.matrix(), a.dtype), self.reference.centre()
        z = tf.reshape(a, [-1, *self.out_shape]) - tf.cast(self.bias, a.dtype)
        z = tf.reshape(z, [-1, self.outputs_size]) - (
            0 if centre is None else matmul(tf.cast(centre, a.dtype), w)
        )
        w = self.reference.transform_weights(w)
        if slack:
            w, z = manifold.loosen(w, z, self.prior, slack)
        if keys is None:
            u, found = manifold.centroid(w, z, self.prior)
        else:
            u, found = manifold.draw(w, z, self.prior, keys)
        x = self.reference.from_standard(u[:, : self.inputs_size])
        return tf.reshape(x, [-1, *self.in_shape]), found

    def check_rank(self) -> None:
        """Raises an `InputError` if the weights leave the likelihood undefined."""
        w = self.matrix().numpy()
        if not np.isfinite(w).all():
            raise InputError(f"The weights of layer {self.name} are not finite.")
        rank = np.linalg.matrix_rank(w, rtol=30 * np.finfo(w.dtype).eps)
        if rank < self.outputs_size:
            raise InputError(
                f"The weights of layer {self.name} have lost rank ({rank} of {self.outputs_size}), "
                "so the likelihood is undefined. Make the layer narrower, or train it with less "
                "weight decay."
            )

    def compute_output_spec(self, x: keras.KerasTensor, likelihood: bool = False) -> Any:
        output = keras.KerasTensor(self.compute_output_shape(x.shape), self.dtype)
        if not likelihood:
            return output
        rows = x.shape[:1]
        return output, keras.KerasTensor(rows, self.dtype), keras.KerasTensor(rows, "bool")

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "activation": self.activation_name,
            "prior": self.prior.name,
            "reference": self.reference_name,
        }


@keras.saving.register_keras_serializable("zoo")
class Dense(Projection):
    """A fully connected layer. It flattens its input.

    Args:
        units: How many outputs, which must be fewer than the inputs.
        activation: As for `Projection`, which also takes `prior` and `reference`.
    """

    def __init__(self, units: int, activation: str = "linear", **kwargs: Any) -> None:
        super().__init__(activation, **kwargs)
        self.units = units

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (input_shape[0], self.units)

    def kernel_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (math.prod(input_shape), self.units)

    def matrix(self) -> tf.Tensor:
        return tf.convert_to_tensor(self.kernel)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}


@keras.saving.register_keras_serializable("zoo")
class Conv(Projection):
    """A strided convolution without padding, over as many axes as `kernel_size` has.

    Whatever follows those axes in the input is its channels, so a spectrogram [frames, bands] can be
    convolved along time alone, or along both axes.

    Args:
        filters: How many output channels.
        kernel_size: Its extent along each convolved axis.
        strides: Its step along each of them.
        activation: As for `Projection`, which also takes `prior` and `reference`.
    """

    def __init__(
        self,
        filters: int,
        kernel_size: Sequence[int],
        strides: Sequence[int],
        activation: str = "linear",
        **kwargs: Any,
    ) -> None:
        super().__init__(activation, **kwargs)
        self.filters, self.kernel_size, self.strides = filters, tuple(kernel_size), tuple(strides)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        axes = zip(input_shape[1:], self.kernel_size, self.strides, strict=False)
        return (input_shape[0], *(max((n - k) // s + 1, 0) for n, k, s in axes), self.filters)

    def kernel_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*self.kernel_size, math.prod(input_shape[len(self.kernel_size) :]), self.filters)

    def patches(self, x: tf.Tensor) -> tf.Tensor:
        patch = 1
        for axis, (size, stride) in enumerate(zip(self.kernel_size, self.strides, strict=True)):
            rest = math.prod(self.in_shape[axis + 1 :])
            x = _windows(x, self.in_shape[axis], rest, size, stride)
            if patch > 1:
                # The new positions go in front of what the earlier axes have put in the patch.
                x = tf.transpose(tf.reshape(x, [-1, patch, self.out_shape[axis], size * rest]), [0, 2, 1, 3])
            patch *= size
        return tf.reshape(x, [-1, math.prod(self.kernel.shape[:-1])])

    def matrix(self) -> tf.Tensor:
        """The columns for a position are the filters, padded with zeros to stand there."""
        with once_if_frozen():
            w = tf.convert_to_tensor(self.kernel)
            for axis, (size, stride) in enumerate(zip(self.kernel_size, self.strides, strict=True)):
                w = tf.reshape(w, [math.prod(self.in_shape[:axis]), size, -1, self.filters])
                room = self.in_shape[axis] - size
                margins = [[start, room - start] for start in range(0, room + 1, stride)]
                w = tf.concat([tf.pad(w, [[0, 0], margin, [0, 0], [0, 0]]) for margin in margins], 3)
            return tf.reshape(w, [self.inputs_size, self.outputs_size])

    def gram(self, w: tf.Tensor) -> tf.Tensor:
        """Under the standard prior, the block for two positions is the kernel's product with itself, moved by
        their distance. That is far cheaper than a product with `w`."""
        if self.reference_name != "standard":
            return super().gram(w)
        places = _grid(self.out_shape[:-1]) * self.strides
        distances, of_pair = np.unique(np.concatenate(places[:, None] - places), axis=0, return_inverse=True)
        # They are sorted, so the first half mirrors the second, and has its blocks transposed.
        forward = distances[len(distances) // 2 :]
        taps = tf.reshape(self.kernel, [math.prod(self.kernel_size), -1, self.filters])
        moved = tf.gather(tf.pad(taps, [[0, 1], [0, 0], [0, 0]]), _moved_taps(self.kernel_size, forward))
        moved = tf.reshape(moved, [len(forward), -1, self.filters])
        blocks = matmul(tf.reshape(taps, [1, -1, self.filters]), moved, transpose_a=True)
        blocks = tf.concat([tf.linalg.matrix_transpose(blocks[:0:-1]), blocks], 0)
        by_pair = tf.gather(blocks, of_pair.reshape(len(places), -1))
        return tf.reshape(tf.transpose(by_pair, [0, 2, 1, 3]), [self.outputs_size] * 2)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "filters": self.filters,
            "kernel_size": list(self.kernel_size),
            "strides": list(self.strides),
        }


def _grid(shape: Sequence[int]) -> np.ndarray:
    """The coordinates of each element of an array of that `shape`, in order."""
    return np.indices(shape).reshape(len(shape), -1).T


def _moved_taps(kernel_size: tuple[int, ...], distances: np.ndarray) -> np.ndarray:
    """For each of `distances` and each tap, the tap that far on. One past the last stands for none."""
    moved = distances[:, None] + _grid(kernel_size)
    inside = np.all((moved >= 0) & (moved < kernel_size), axis=-1)
    taps = np.ravel_multi_index(tuple(np.moveaxis(moved, -1, 0)), kernel_size, mode="clip")
    return np.where(inside, taps, math.prod(kernel_size))


def _windows(x: tf.Tensor, length: int, width: int, size: int, stride: int) -> tf.Tensor:
    """[..., length, width] -> [-1, positions, size · width], the windows of `size` at every `stride`.

    In blocks of one stride, a few plain slices hold them all, whose gradient is cheaper than a gather's.
    """
    positions, starts = (length - size) // stride + 1, range(0, size, stride)
    blocks = positions + len(starts) - 1
    x, missing = tf.reshape(x, [-1, length * width]), (blocks * stride - length) * width
    if missing > 0:
        x = tf.pad(x, [[0, 0], [0, missing]])
    elif missing < 0:
        x = tf.slice(x, [0, 0], [-1, blocks * stride * width])
    x = tf.reshape(x, [-1, blocks, stride * width])
    parts = [
        tf.slice(x, [0, at // stride, 0], [-1, positions, min(stride, size - at) * width]) for at in starts
    ]
    return tf.concat(parts, axis=2)
