"""Batch normalisation over the global batch, with as few operations and all-reduces as it can have."""

import keras
import tensorflow as tf

from zoo.core import replicas


@keras.saving.register_keras_serializable("zoo")
class BatchNormalization(keras.layers.BatchNormalization):
    """Keras's layer, with its arguments, weights and values.

    With `synchronized=True`, Keras's takes three all-reduces forwards and two backwards, and every
    replica waits at each. This one sends its sums together, once each way. On one device, it trains on
    images by TensorFlow's fused operation, which passes over them far fewer times.
    """

    def call(
        self, inputs: tf.Tensor, training: bool | None = None, mask: tf.Tensor | None = None
    ) -> tf.Tensor:
        is_usual = self.axis in (-1, 3) and self.scale and self.center and not self.renorm and mask is None
        has_kernel = inputs.shape.rank == 4 and inputs.dtype != tf.float64 and replicas.count() == 1
        if not (training and self.trainable and is_usual and has_kernel):
            return super().call(inputs, training, mask)
        outputs, mean, unbiased = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma, self.beta, epsilon=self.epsilon
        )
        count = tf.cast(tf.size(inputs, tf.int64) // inputs.shape[-1], tf.float32)
        for moving, new in ((self.moving_mean, mean), (self.moving_variance, unbiased * (1 - 1 / count))):
            moving.assign(moving * self.momentum + new * (1 - self.momentum))
        return outputs

    def _moments(self, inputs: tf.Tensor, mask: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        if mask is not None or not self.synchronized or replicas.count() == 1:
            return super()._moments(inputs, mask)
        terms = (inputs, tf.square(inputs))
        sums = [tf.reduce_sum(term, self._reduction_axes) for term in terms]
        count = tf.cast(tf.size(inputs, tf.int64) // inputs.shape[self.axis], inputs.dtype)
        total, squares, count = tf.unstack(replicas.total(tf.stack([*sums, count + tf.zeros_like(sums[0])])))
        mean = total / count
        return mean, tf.maximum(squares / count - tf.square(mean), 0)
