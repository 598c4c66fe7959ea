"""Mends a generator's errors of weight, such as points between modes, by its discriminators' ratio."""

from functools import partial
from typing import TYPE_CHECKING

import keras
import numpy as np
import tensorflow as tf

from zoo.data.examples import Examples
from zoo.keyed import Keys, row_seeds
from zoo.schedule import CosinePhases

if TYPE_CHECKING:
    from zoo.d2gan.adversarial import Adversarial

_REFIT_BATCH = 512


def pick(candidates: tf.Tensor, log_ratio: tf.Tensor, keys: Keys) -> tf.Tensor:
    """One of each row's `candidates` [B, K, ...], in proportion to exp(`log_ratio`) [B, K]."""
    gumbel = -tf.math.log(-tf.math.log(keys.uniform([log_ratio.shape[1]])))
    return tf.gather(candidates, tf.argmax(log_ratio + gumbel, axis=1), batch_dims=1)


def refit_discriminators(model: "Adversarial", data: Examples) -> None:
    """Trains them against the averaged generator, and in inference mode, as resampling runs them."""
    settings = model.settings
    optimizer = keras.optimizers.Adam(
        CosinePhases([(settings.refit_steps, settings.discriminator_rate)]), 0.5
    )
    optimizer.build(model.discriminator_weights())

    @partial(tf.function, jit_compile=settings.xla, autograph=False)
    def update(x: tf.Tensor, seeds: tf.Tensor) -> None:
        fake = model.averaged(model.noise(Keys.from_seeds(seeds).fold("refit")))
        model.update_discriminators(model.from_data_units(x), fake, optimizer)

    rng = np.random.default_rng(settings.seed)
    for step in range(settings.refit_steps):
        real = data.take(rng.integers(len(data), size=_REFIT_BATCH))
        update(real, row_seeds(settings.seed, _REFIT_BATCH, step * _REFIT_BATCH))
