"""Network layers that also know their share of the likelihood, and the way back to their input."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.errors import InputError
from zoo.frozen import once_if_frozen
from zoo.keyed import Keys
from zoo.pbn import activations, manifold, priors, saddle
from zoo.pbn.gaussian import GaussianImage, gram_of
from zoo.pbn.references import REFERENCES, REFERENCES_FOR
from zoo.settings import choice


@keras.saving.register_keras_serializable("zoo")
class SaddlePoint(keras.layers.Layer):
    """(w [N, M], z [B, M]) -> (log p0(z) [B], converged [B]), with an implicit gradient."""

    def __init__(self, prior: str, **kwargs: Any) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})
        self.prior = priors.get(prior)
        self.built = True

    def call(self, w: tf.Tensor, z: tf.Tensor, x: tf.Tensor | None = None) -> tuple[tf.Tensor, ...]:
        solution = saddle.solve(w, z, self.prior, x)
        return solution.log_density, solution.converged

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "prior": self.prior.name}


class Projection(keras.layers.Layer):
    """x -> activation(W'x + b), with fewer outputs than inputs.

    `prior` is the density assumed for the input, so its range must be the input's. `reference` says
    how that prior is fitted to the input: "standard", "scaled" or "fitted". Called with
    `likelihood=True`, the layer returns (output, its term of the log-likelihood, converged).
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
        raise NotImplementedError

    def matrix(self) -> tf.Tensor:
        """W [N, M], for flattened inputs and outputs."""
        raise NotImplementedError

    def project(self, flat: tf.Tensor) -> tf.Tensor:
        """z = W'x [B, M]."""
        return flat @ self.matrix()

    def gram(self) -> tf.Tensor:
        """The covariance of z under a Gaussian reference."""
        return gram_of(self.reference.transform_weights(self.matrix()))

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.in_shape = tuple(input_shape[1:])
        self.out_shape = tuple(self.compute_output_shape(input_shape)[1:])
        self.inputs_size, self.outputs_size = math.prod(self.in_shape), math.prod(self.out_shape)
        if not 0 < self.outputs_size < self.inputs_size:
            raise InputError(
                f"Layer {self.name} maps {self.inputs_size} values to {self.outputs_size}, but "
                "every layer of a PBN must shrink. Choose smaller --widths, or fewer classes."
            )
        shape = self.kernel_shape(self.in_shape)
        self.kernel = self.add_weight(shape, "orthogonal", name="kernel")
        self.bias = self.add_weight(shape[-1:], "zeros", name="bias")
        self.reference = REFERENCES[self.reference_name](self.inputs_size, dtype=self.dtype)

    def call(self, x: tf.Tensor, likelihood: bool = False) -> Any:
        flat = tf.reshape(x, [-1, self.inputs_size])
        if not likelihood:
            return self.activation.forward(self.add_bias(self.project(flat)))[0]
        valid = self.prior.contains(flat)
        # A row out of range goes on as a harmless one, or its NaN would reach every gradient.
        flat = tf.where(valid[:, None], flat, 0.5)
        z, u = self.project(flat), self.reference.to_standard(flat)
        output, log_slope = self.activation.forward(self.add_bias(z))
        log_prob_z, converged = self._log_density(z, u)
        log_prob_x = tf.reduce_sum(self.prior.log_prob(u), axis=1) - self.reference.log_det()
        log_jacobian = tf.reduce_sum(tf.reshape(log_slope, [-1, self.outputs_size]), axis=1)
        return output, log_prob_x - log_prob_z + log_jacobian, valid & converged

    def _log_density(self, z: tf.Tensor, u: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if self.prior is not priors.GAUSSIAN:
            return self.saddle_point(self.reference.transform_weights(self.matrix()), z, tf.stop_gradient(u))
        with once_if_frozen():
            image, centre = GaussianImage(self.gram()), self.reference.centre()
            mean = 0 if centre is None else self.project(centre)
        log_density, _, converged = image.solve(z - mean)
        return log_density, converged

    def add_bias(self, z: tf.Tensor) -> tf.Tensor:
        return tf.reshape(z, [-1, *self.out_shape]) + tf.cast(self.bias, z.dtype)

    def backward(
        self, a: tf.Tensor, keys: Keys | None = None, slack: float = 0
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """An input that gives the pre-activation `a`, and whether there is one.

        It is the centroid of all such inputs, or with `keys` a random one. With `slack`, it need
        only come near `a`.
        """
        w = tf.cast(self.matrix(), a.dtype)
        centre = self.reference.from_standard(tf.zeros([1, self.inputs_size], a.dtype))
        z = tf.reshape(tf.reshape(a, [-1, *self.out_shape]) - self.add_bias(centre @ w), [-1, w.shape[1]])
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
    """A fully connected layer. It flattens its input."""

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

    def matrix(self) -> tf.Tensor:
        """Row n of the block for position p is the kernel's tap that meets input n there, or 0."""
        positions, taps = math.prod(self.out_shape[:-1]), math.prod(self.kernel.shape[:-1])
        indices = np.arange(self.inputs_size).reshape(*self.in_shape[: len(self.strides)], -1)
        windows = np.lib.stride_tricks.sliding_window_view(indices, self.kernel.shape[:-1])
        met = windows[tuple(slice(None, None, s) for s in self.strides)].reshape(positions, taps)
        tap = np.full((self.inputs_size, positions), taps, np.int32)
        tap[met, np.arange(positions)[:, None]] = np.arange(taps)
        with once_if_frozen():
            return tf.reshape(self._taps(tap), [self.inputs_size, self.outputs_size])

    def gram(self) -> tf.Tensor:
        """Under the standard prior, the block for two positions depends on their distance alone."""
        if self.reference_name != "standard":
            return super().gram()
        shape, taps = self.kernel.shape[:-1], math.prod(self.kernel.shape[:-1])
        starts = np.argwhere(np.ones((*self.out_shape[:-1], 1))) * (*self.strides, 0)
        pairs = (starts[:, None] - starts).reshape(-1, len(shape))
        shifts, shift_of_pair = np.unique(pairs, axis=0, return_inverse=True)
        met = np.argwhere(np.ones(shape))[:, None] + shifts
        inside = np.all((met >= 0) & (met < shape), axis=-1)
        shifted = self._taps(np.where(inside, np.ravel_multi_index(met.T, shape, "clip").T, taps))
        blocks = tf.einsum("tf,tsg->sfg", tf.reshape(self.kernel, [taps, -1]), shifted)
        by_pair = tf.gather(blocks, shift_of_pair.reshape(len(starts), -1))
        return tf.reshape(tf.transpose(by_pair, [0, 2, 1, 3]), [self.outputs_size] * 2)

    def _taps(self, indices: np.ndarray) -> tf.Tensor:
        """The filters at the kernel's flattened `indices`. The index past the last gives zeros."""
        return tf.gather(tf.pad(tf.reshape(self.kernel, [-1, self.filters]), [[0, 1], [0, 0]]), indices)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "filters": self.filters,
            "kernel_size": list(self.kernel_size),
            "strides": list(self.strides),
        }
