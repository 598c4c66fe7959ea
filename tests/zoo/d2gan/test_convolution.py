import numpy as np
import pytest
import tensorflow as tf

from zoo.d2gan.convolution import halve


@pytest.mark.parametrize("size", [3, 4, 5])
def test_the_gradients_are_tensorflows(size):
    rng = np.random.default_rng(0)
    x, kernel, upstream = (
        tf.constant(rng.normal(size=shape), tf.float32)
        for shape in ((2, 8, 6, 3), (size, size, 3, 5), (2, 4, 3, 5))
    )
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, kernel])
        outputs = halve(x, kernel), tf.nn.conv2d(x, kernel, 2, "SAME")
    ours, theirs = (tape.gradient(y, [x, kernel], upstream) for y in outputs)
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
