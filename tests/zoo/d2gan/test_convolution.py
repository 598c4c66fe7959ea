import keras
import numpy as np
import pytest
import tensorflow as tf

from zoo.d2gan import convolution


@pytest.mark.parametrize("kind", ["Conv2D", "Conv2DTranspose"])
@pytest.mark.parametrize("size", [3, 4, 5])
def test_outputs_and_gradients_are_those_of_keras(kind, size, monkeypatch):
    monkeypatch.setattr(convolution, "_gains", lambda *_: True)
    x = tf.constant(np.random.default_rng(0).normal(size=(2, 8, 6, 3)), tf.float32)
    results = []
    for module in (convolution, keras.layers):
        keras.utils.set_random_seed(0)
        layer = getattr(module, kind)(5, size, 2, "same", activation="tanh", bias_initializer="ones")
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
            loss = tf.reduce_sum(y**3)
        results.append([y, *tape.gradient(loss, [x, *layer.weights])])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
