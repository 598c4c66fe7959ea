"""What a generator serves."""

import tensorflow as tf

from zoo.core.rows import finite_rows, where_rows
from zoo.d2gan import Adversarial
from zoo.d2gan.conditions import Conditions
from zoo.d2gan.players import Condition
from zoo.keyed import Keys, row_seeds
from zoo.kinds.base import Signature
from zoo.model import Model

Outputs = dict[str, tf.Tensor]
EXAMPLE_ROWS = 2


def generator_signatures(model: Adversarial) -> dict[str, Signature]:
    """The signatures of `model`, by name."""
    model.require_networks()
    conditions: Conditions = model.conditions  # type: ignore[assignment]

    def outputs(x: tf.Tensor, condition: Condition, converged: tf.Tensor) -> Outputs:
        served = sample_outputs(model, x, converged & finite_rows(model.preprocessor.without_gaps(x)))
        if not model.classes:
            return served
        # The first name is for a table's rows that have no class.
        names = tf.gather(["", *model.classes], conditions.labels_of(condition) + 1)
        return {"label": tf.where(served["converged"], names, ""), **served}

    def from_noise(z: tf.Tensor) -> Outputs:
        noise, condition = model.split_noise(where_rows(finite_rows(z), z, 0))
        x = model.averaged(noise, condition)
        converged = finite_rows(z) & finite_rows(x)
        return outputs(model.to_data_units(where_rows(converged, x, 0), condition), condition, converged)

    def from_seed(seed: tf.Tensor) -> Outputs:
        return outputs(model.from_seed(seed), model.condition_of(seed), tf.ones_like(seed, tf.bool))

    def from_label(seed: tf.Tensor, label: tf.Tensor) -> Outputs:
        """An empty label asks for any class. An unknown one has not converged."""
        matches = label[:, None] == tf.constant(["", *model.classes])
        labels = tf.argmax(tf.cast(matches, tf.float32), axis=1) - 1
        known = tf.reduce_any(matches, axis=1) & conditions.has_class(labels)
        return outputs(model.from_seed(seed, labels=labels), model.condition_of(seed, labels), known)

    seeds = row_seeds(0, EXAMPLE_ROWS)
    signatures = {
        "serving_default": Signature(from_noise, "z", model.noise(Keys.for_rows(0, EXAMPLE_ROWS))),
        "from_seed": Signature(from_seed, "seed", seeds),
    }
    if model.classes:
        labels = tf.constant([model.classes[0], ""])
        signatures["from_label"] = Signature(from_label, "seed", seeds, more_inputs={"label": labels})
    return signatures


def sample_outputs(model: Model, x: tf.Tensor, converged: tf.Tensor) -> Outputs:
    """What is served for the samples `x` of `model`. A row that has not `converged` is zeros."""
    x = where_rows(converged, x, tf.zeros_like(x))
    return {
        "sample": model.preprocessor.without_gaps(x),
        "converged": converged,
        **model.preprocessor.served_outputs(x),
    }
