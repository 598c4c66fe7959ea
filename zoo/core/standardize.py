"""From the data's units to numbers near one."""

import logging
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core.examples import Examples

log = logging.getLogger(__name__)


@keras.saving.register_keras_serializable("zoo")
class Standardize(keras.layers.Layer):
    """(x − offset) / scale, element by element.

    Args:
        mode: "whole" takes one mean and deviation from the data, and "columns" takes one for each
            element. Any other mode leaves the weights as they are set.
    """

    def __init__(self, mode: str, **kwargs: Any) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})
        self.mode = mode

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.offset = self.add_weight(input_shape[1:], "zeros", trainable=False, name="offset")
        self.scale = self.add_weight(input_shape[1:], "ones", trainable=False, name="scale")

    def set(self, offset: ArrayLike, scale: ArrayLike) -> None:
        """Sets `offset` and `scale`, which broadcast to the shape of an example."""
        self.offset.assign(np.broadcast_to(offset, self.offset.shape))
        self.scale.assign(np.broadcast_to(scale, self.scale.shape))

    def adapt(self, train: Examples) -> None:
        """Layers above may have been trained on the present scale, so it is set only once."""
        if self.mode not in ("whole", "columns") or np.any(self.scale.numpy() != 1):
            return
        axis = 0 if self.mode == "columns" else None
        x = train.spread(10_000).array()
        mean, deviation = x.mean(axis, dtype=np.float64), x.std(axis, dtype=np.float64)
        constant = deviation <= 1e-7 * np.abs(mean)
        if constant.any():
            log.warning("Columns %s never change in the training data.", np.flatnonzero(constant).tolist())
        self.set(mean, np.where(constant, 1, deviation))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return (x - self.offset) / self.scale

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def inverse(self, x: tf.Tensor) -> tf.Tensor:
        """The standardised `x` in the data's units."""
        return x * self.scale + self.offset

    def log_jacobian(self) -> tf.Tensor:
        """What the scaling adds to a log-density."""
        return -tf.reduce_sum(tf.math.log(tf.abs(self.scale)))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mode": self.mode}
