"""An invertible layer for sequences, which evens out what a Gaussian reference can't follow."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.core.frozen import once_if_frozen
from zoo.core.products import matmul

# The bound on the log of a cell's slope, which keeps unheard-of input within reach of the layers above.
_LARGEST_LOG_SLOPE = 2.5


@keras.saving.register_keras_serializable("zoo")
class Autoregressive(keras.layers.Layer):
    """[B, frames, bands] -> the same shape, by an affine map of each cell:

        u = x + (eˢ − 1)·(x − m) + b

    A masked network takes s, m and b from the frames before the cell and the bands
    below it. So the Jacobian is triangular, and its log-determinant is Σ s. A new layer is the identity.

    Args:
        units: The width of that network's hidden layer.
        history: How many earlier frames it sees.
    """

    def __init__(self, units: int, history: int = 2, **kwargs: Any) -> None:
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs})
        self.units, self.history = units, history

    def build(self, input_shape: tuple[int, ...]) -> None:
        _, self.frames, self.bands = input_shape
        seen = (self.history + 1) * self.bands
        self.inner = self.add_weight((seen, self.units), "glorot_uniform", name="inner")
        self.inner_bias = self.add_weight((self.units,), "zeros", name="inner_bias")
        self.outer = self.add_weight((self.units, 3 * self.bands), "zeros", name="outer")
        self.outer_bias = self.add_weight((3 * self.bands,), "zeros", name="outer_bias")

    def call(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """u, and the log of each cell's slope."""
        padded = tf.pad(x, [[0, 0], [self.history, 0], [0, 0]])
        windows = tf.concat(
            [tf.slice(padded, [0, lag, 0], [-1, self.frames, -1]) for lag in range(self.history + 1)], 2
        )
        maps = self._affine(tf.reshape(windows, [-1, windows.shape[2]]))
        log_slope, intercept = (tf.reshape(each, [-1, self.frames, self.bands]) for each in maps)
        return x * tf.exp(log_slope) + intercept, log_slope

    def is_identity(self) -> tf.Tensor:
        """Whether the layer has yet to learn anything."""
        return tf.reduce_all(self.outer.value == 0) & tf.reduce_all(self.outer_bias.value == 0)

    def inverse(self, u: tf.Tensor) -> tf.Tensor:
        """The input that gives `u`. Each pass over a frame settles one more of its bands."""

        def next_frame(past: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
            def one_pass(done: tf.Tensor, frame: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                log_slope, intercept = self._affine(tf.concat([past, frame], 1))
                settled = tf.range(self.bands) <= done
                return done + 1, tf.where(settled, (target - intercept) * tf.exp(-log_slope), target)

            frame = tf.while_loop(lambda done, _: done < self.bands, one_pass, (0, target))[1]
            return tf.concat([past[:, self.bands :], frame], 1)

        silence = tf.tile(tf.zeros_like(u[:, 0]), [1, self.history])
        pasts = tf.scan(next_frame, tf.transpose(u, [1, 0, 2]), silence)
        return tf.transpose(pasts[..., -self.bands :], [1, 0, 2])

    def _affine(self, windows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The log of the slope and the intercept, for the last frame of each of the flat `windows`."""
        # A unit sees the bands below its own place, and informs those from that place up.
        place = np.arange(self.units) * self.bands // self.units
        band = np.arange(self.bands)
        with once_if_frozen():
            inner = self.inner * (np.arange(-self.history * self.bands, self.bands)[:, None] < place)
            outer = self.outer * np.tile(place[:, None] <= band, 3)
        hidden = tf.nn.relu(matmul(windows, inner) + self.inner_bias)
        s, m, b = tf.split(matmul(hidden, outer) + self.outer_bias, 3, axis=1)
        s = _LARGEST_LOG_SLOPE * tf.tanh(s / _LARGEST_LOG_SLOPE)
        m += tf.slice(windows, [0, (self.history - 1) * self.bands], [-1, self.bands])
        return s, b - (tf.exp(s) - 1) * m

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "history": self.history}
