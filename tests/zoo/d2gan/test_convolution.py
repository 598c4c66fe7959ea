import keras
import numpy as np
import pytest
import tensorflow as tf

from zoo.d2gan import convolution


@pytest.mark.parametrize("kind", ["Conv2D", "Conv2DTranspose"])
@pytest.mark.parametrize(("size", "stride"), [(3, 2), (4, 2), (5, 2), (3, 1)])
@pytest.mark.parametrize("shape", [(8, 12, 3), (7, 6, 5), (4, 3, 49)], ids=["image", "odd", "wide"])
def test_outputs_and_gradients_are_those_of_keras(kind, size, stride, shape, monkeypatch):
    monkeypatch.setattr(convolution, "_gains", lambda inputs, kernel: True)
    x = tf.constant(np.random.default_rng(0).normal(size=(2, *shape)), tf.float32)
    results = []
    for module in (convolution, keras.layers):
        keras.utils.set_random_seed(0)
        layer = getattr(module, kind)(
            shape[2], size, stride, "same", activation="tanh", bias_initializer="ones"
        )
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
            loss = tf.reduce_sum(y**3)
        results.append([y, *tape.gradient(loss, [x, *layer.weights])])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-4)
