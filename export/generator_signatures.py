"""What a generator serves."""

import tensorflow as tf

from zoo.core.rows import finite_rows, where_rows
from zoo.d2gan import Adversarial
from zoo.keyed import Keys, row_seeds
from zoo.kinds.base import Signature
from zoo.model import Model

Outputs = dict[str, tf.Tensor]
EXAMPLE_ROWS = 2


def generator_signatures(model: Adversarial) -> dict[str, Signature]:
    """The signatures of `model`, by name."""

    def from_noise(z: tf.Tensor) -> Outputs:
        x = model.averaged(z)
        return sample_outputs(model, model.to_data_units(x), finite_rows(z) & finite_rows(x))

    def from_seed(seed: tf.Tensor) -> Outputs:
        x = model.from_seed(seed)
        return sample_outputs(model, x, finite_rows(x))

    return {
        "serving_default": Signature(from_noise, "z", model.noise(Keys.for_rows(0, EXAMPLE_ROWS))),
        "from_seed": Signature(from_seed, "seed", row_seeds(0, EXAMPLE_ROWS)),
    }


def sample_outputs(model: Model, x: tf.Tensor, converged: tf.Tensor) -> Outputs:
    """What is served for the samples `x` of `model`. A row that has not `converged` is zeros."""
    x = where_rows(converged, x, tf.zeros_like(x))
    return {"sample": x, "converged": converged, **model.preprocessor.served_outputs(x)}
