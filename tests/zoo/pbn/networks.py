"""Small PBNs and data for tests."""

import numpy as np

import zoo
from zoo.pbn import Dense, activations


def small_pbn(sizes, activation="truncated_gaussian", prior="gaussian", dtype="float64", **settings):
    layers = []
    for depth, size in enumerate(sizes[1:], 2):
        own = activation if depth < len(sizes) else "linear"
        layers.append(Dense(size, own, prior=prior, dtype=dtype))
        prior = activations.get(own).prior.name
    model = zoo.PBN(layers, "abcdef"[: sizes[-1]], sizes[:1], "given", dtype=dtype, **settings)
    rng = np.random.default_rng(0)
    for layer in layers:
        layer.kernel.assign(np.linalg.qr(rng.normal(size=layer.kernel.shape))[0])
        layer.bias.assign(0.3 * rng.normal(size=layer.bias.shape))
    return model


def blobs(count, classes=2, columns=8, seed=0):
    """Gaussian classes, whose means lie 6 out along the first axes."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    return (rng.normal(size=(count, columns)) + 6 * np.eye(columns)[labels]).astype("float32"), labels


def fitted_pbn(x, labels, classes="ab", **overrides):
    settings = {
        "pretrain_steps": 200,
        "steps": 1000,
        "pretrain_rate": 0.02,
        "learning_rate": 0.02,
        **overrides,
    }
    model = zoo.PBN.from_preset("vectors", classes=classes, example_shape=x.shape[1:], **settings)
    model.fit(x, labels, batch_size=len(x) // 10, epochs=120, verbose=0)
    return model
