"""What each kind of model offers on a device: one example at a time, and numbers alone."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from export.generator_signatures import Outputs
from export.litert_spotting import spotting
from zoo.core.errors import InputError
from zoo.core.frozen import weights_frozen
from zoo.core.rows import finite_rows, where_rows
from zoo.d2gan import Adversarial
from zoo.d2gan.conditions import Conditions
from zoo.d2gan.players import Condition
from zoo.keyed import Keys
from zoo.kinds.base import Signature
from zoo.model import Model
from zoo.recognition.detector import can_spot
from zoo.recognition.recognizer import LOWEST, Recognizer

_CHECKED_ROWS = 4


class Offer(NamedTuple):
    """A signature, and what the model itself answers to its examples."""

    signature: Signature
    expected: Outputs


def offers_of(model: Model) -> dict[str, Offer]:
    """All that the LiteRT file of `model` holds, by signature name."""
    if model.preprocessor.has_missing_cells:
        raise InputError("LiteRT can't name or type a table's columns. Export a SavedModel, which does.")
    keys = Keys.for_rows(0, _CHECKED_ROWS)
    if isinstance(model, Adversarial):
        return _of_generator(model, keys)
    assert isinstance(model, Recognizer)
    spots = {"spot": Offer(*spotting(model, keys))} if can_spot(model) else {}
    return _of_recognizer(model, keys) | spots


def _of_generator(model: Adversarial, keys: Keys) -> dict[str, Offer]:
    model.require_networks()
    conditions: Conditions = model.conditions  # type: ignore[assignment]

    def outputs(noise: tf.Tensor, condition: Condition, converged: tf.Tensor) -> Outputs:
        x = model.averaged(noise, condition)
        converged &= finite_rows(noise) & finite_rows(x)
        sample = model.to_data_units(where_rows(converged, x, 0), condition)
        # LiteRT can't select among bytes.
        kept = where_rows(converged, tf.cast(sample, tf.float32), 0)
        served = {"sample": tf.cast(kept, sample.dtype), "converged": converged}
        if model.classes:
            served["label"] = tf.cast(conditions.labels_of(condition), tf.int32)
        return served

    def from_noise(z: tf.Tensor) -> Outputs:
        return outputs(*model.split_noise(z), finite_rows(z))

    def with_label(z: tf.Tensor, label: tf.Tensor) -> Outputs:
        return outputs(
            z[:, :-1], conditions.draw(z[:, -1], label), finite_rows(z) & conditions.has_class(label)
        )

    z = model.noise(keys)
    offers = {"serving_default": Offer(Signature(from_noise, "z", z), from_noise(z))}
    if model.classes:
        labels = keys.fold("label").integers(len(model.classes))
        signature = Signature(with_label, "z", z, more_inputs={"label": labels})
        offers["with_label"] = Offer(signature, with_label(z, labels))
    return offers


def _of_recognizer(model: Recognizer, keys: Keys) -> dict[str, Offer]:
    @weights_frozen()
    def answer(x: tf.Tensor) -> Outputs:
        finite = finite_rows(x)
        x = model.shaped(where_rows(finite, x, 0))
        outputs = {key: value for key, value in model.answer_batch(x).items() if value.dtype != tf.string}
        if "in_set_score" not in outputs:
            chosen = tf.argmax(outputs["probabilities"], axis=1)
            outputs |= {
                "in_set_score": tf.gather(model.evidence(x), chosen, batch_dims=1),
                "converged": finite,
            }
        unanswered = {"probabilities": 1 / max(len(model.classes), 1), "in_set": False, "converged": False}
        return {key: where_rows(finite, value, unanswered.get(key, LOWEST)) for key, value in outputs.items()}

    def after(prepare: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[tf.Tensor], Outputs]:
        return lambda batch: answer(prepare(batch))

    reader = model.reader
    inputs = reader.device_signatures(keys) or {
        "serving_default": Signature(reader.in_data_units, "inputs", reader.random_examples(keys))
    }
    return {
        name: Offer(each._replace(function=after(each.function)), answer(model.as_batch(each.example)))
        for name, each in inputs.items()
    }
