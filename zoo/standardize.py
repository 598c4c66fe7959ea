"""From the data's units to numbers near one."""

import logging
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.data.examples import Examples
from zoo.data.log_mel import FLOOR

log = logging.getLogger(__name__)

_FIXED = {"pixels": (-0.5, 256.0), "log_mel": (math.log(FLOOR) + 0.6, 1.0)}


@keras.saving.register_keras_serializable("zoo")
class Standardize(keras.layers.Layer):
    """(x − offset) / scale, element by element.

    `mode` says where the two come from: "whole" takes one mean and deviation from the data,
    "columns" takes one for each element, "pixels" puts the 256 levels strictly inside (0, 1),
    "log_mel" puts zero just above the front end's floor, and "given" leaves the weights as they are set.
    """

    def __init__(self, mode: str, **kwargs: Any) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})
        self.mode = mode

    def build(self, input_shape: tuple[int, ...]) -> None:
        offset, scale = _FIXED.get(self.mode, (0.0, 1.0))
        shape, constant = input_shape[1:], keras.initializers.Constant
        self.offset = self.add_weight(shape, constant(offset), trainable=False, name="offset")
        self.scale = self.add_weight(shape, constant(scale), trainable=False, name="scale")

    def adapt(self, train: Examples) -> None:
        """Layers above may have been trained on the present scale, so it is set only once."""
        if self.mode not in ("whole", "columns") or np.any(self.scale.numpy() != 1):
            return
        axis = 0 if self.mode == "columns" else None
        x = train.take(np.linspace(0, len(train) - 1, min(len(train), 10_000)).astype(int))
        mean, deviation = x.mean(axis, dtype=np.float64), x.std(axis, dtype=np.float64)
        constant = deviation <= 1e-7 * np.abs(mean)
        if constant.any():
            log.warning(
                "Columns %s never change in the training data.",
                np.flatnonzero(constant).tolist(),
            )
        self.offset.assign(np.broadcast_to(mean, self.offset.shape))
        self.scale.assign(np.broadcast_to(np.where(constant, 1, deviation), self.scale.shape))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return (x - self.offset) / self.scale

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def inverse(self, x: tf.Tensor) -> tf.Tensor:
        return x * self.scale + self.offset

    def log_jacobian(self) -> tf.Tensor:
        return -tf.reduce_sum(tf.math.log(tf.abs(self.scale)))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mode": self.mode}
