"""Batch normalisation over the global batch, with as few all-reduces as it can have."""

import keras
import tensorflow as tf

from zoo.core import replicas


@keras.saving.register_keras_serializable("zoo")
class BatchNormalization(keras.layers.BatchNormalization):
    """Keras's layer, with its arguments, weights and values.

    With `synchronized=True`, Keras's takes three all-reduces forwards and two backwards, and every
    replica waits at each. This one sends its sums together, once each way.
    """

    def _moments(self, inputs: tf.Tensor, mask: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        if mask is not None or not self.synchronized or replicas.count() == 1:
            return super()._moments(inputs, mask)
        terms = (inputs, tf.square(inputs))
        sums = [tf.reduce_sum(term, self._reduction_axes) for term in terms]
        count = tf.cast(tf.size(inputs, tf.int64) // inputs.shape[self.axis], inputs.dtype)
        total, squares, count = tf.unstack(replicas.total(tf.stack([*sums, count + tf.zeros_like(sums[0])])))
        mean = total / count
        return mean, tf.maximum(squares / count - tf.square(mean), 0)
