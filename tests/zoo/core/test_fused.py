"""The fused optimizer and normalisation, beside Keras's own."""

import keras
import numpy as np
import tensorflow as tf

from zoo.core.adam import Adam
from zoo.core.batch_norm import BatchNormalization


def test_adam_takes_the_steps_of_keras():
    gradients, ends = np.random.default_rng(0).normal(size=(5, 3, 2)).astype(np.float32), []
    for kind in (Adam, keras.optimizers.Adam):
        weight, optimizer = keras.Variable(np.ones((3, 2), np.float32)), kind(0.1, 0.5, 0.9, weight_decay=0.3)
        for gradient in gradients:
            optimizer.apply([tf.constant(gradient)], [weight])
        ends.append(weight.numpy())
    np.testing.assert_allclose(*ends, atol=1e-6)


def test_batch_normalisation_has_the_outputs_gradients_and_averages_of_keras():
    x, results = tf.constant(np.random.default_rng(0).normal(3, 2, (2, 3, 3, 4)), tf.float32), []
    for kind in (BatchNormalization, keras.layers.BatchNormalization):
        layer = kind(momentum=0.5)
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum((y := layer(x, training=True)) ** 3)
        results.append([y, *tape.gradient(loss, [x, *layer.trainable_weights]), *layer.get_weights()])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
