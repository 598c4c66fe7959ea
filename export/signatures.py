"""What each kind of model serves.

Every input and output has the batch as its first axis, and every output is finite. A row that
has no answer is not `converged`.
"""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from export.generator_signatures import (
    EXAMPLE_ROWS,
    Outputs,
    generator_signatures,
    sample_outputs,
)
from zoo.core.frozen import weights_frozen
from zoo.core.rows import finite_rows, where_rows
from zoo.d2gan import Adversarial
from zoo.keyed import Keys, row_seeds
from zoo.kinds.base import Signature
from zoo.model import Model
from zoo.pbn import MixturePBN
from zoo.pbn.generative import GenerativeRecognizer
from zoo.recognition.recognizer import Recognizer


def trace(signature: Signature) -> tf.types.experimental.ConcreteFunction:
    """The graph of `signature`, for a batch of any size."""
    specs = [
        tf.TensorSpec([None, *([None] if signature.any_length else batch.shape[1:])], batch.dtype, name)
        for name, batch in signature.inputs.items()
    ]
    return tf.function(signature.function, autograph=False).get_concrete_function(*specs)


def signatures_of(model: Model) -> dict[str, Signature]:
    """All that `model` serves, by signature name."""
    if isinstance(model, Adversarial):
        return generator_signatures(model)
    assert isinstance(model, Recognizer)
    signatures = _of_recognizer(model)
    if isinstance(model, GenerativeRecognizer):
        signatures |= _of_pbn(model, signatures["serving_default"].example)
    if isinstance(model, MixturePBN) and model.preprocessor.column_names:
        signatures["explain"] = signatures["serving_default"]._replace(function=partial(_explained, model))
    return signatures


def _explained(model: MixturePBN, x: tf.Tensor) -> Outputs:
    surprise = model.surprise_batch(model.shaped(x))
    converged = finite_rows(surprise)
    surprise = where_rows(converged, surprise, 0)
    column = tf.gather(
        model.preprocessor.column_names, tf.argmax(tf.reshape(surprise, [-1, model.columns]), 1)
    )
    return {"surprise": surprise, "unlikeliest_column": column, "converged": converged}


def _of_recognizer(model: Recognizer) -> dict[str, Signature]:
    preprocessor, keys = model.preprocessor, Keys.for_rows(0, EXAMPLE_ROWS)

    # A function of its own, so that it is traced and stored once for all signatures.
    @tf.function(input_signature=[tf.TensorSpec([None, *model.example_shape])], autograph=False)
    def answer(x: tf.Tensor) -> Outputs:
        with weights_frozen():
            outputs = model.answer_batch(model.shaped(x))
        if isinstance(model, GenerativeRecognizer):
            return outputs
        # A ReLU can turn NaN into zero, and so into a confident answer.
        finite, even = finite_rows(x), 1 / len(model.classes)
        probabilities = where_rows(finite, outputs["probabilities"], even)
        return outputs | {"probabilities": probabilities, "converged": finite}

    def after(prepare: Callable[..., tf.Tensor]) -> Callable[..., Outputs]:
        return lambda *batches: answer(tf.cast(prepare(*batches), tf.float32))

    default = Signature(preprocessor.in_data_units, "inputs", preprocessor.random_examples(keys))
    inputs = {"serving_default": default, **model.reader.raw_signatures(keys)}
    return {name: each._replace(function=after(each.function)) for name, each in inputs.items()}


def _of_pbn(model: GenerativeRecognizer, inputs: tf.Tensor) -> dict[str, Signature]:
    def reconstruct(x: tf.Tensor) -> Outputs:
        """[B, layers, ...]: one request can't choose a layer, since batching forbids scalars."""
        each = [model.reconstruct_batch(model.as_batch(x), layer + 1) for layer in range(model.depth)]
        each = [layer._replace(x=model.preprocessor.without_gaps(layer.x)) for layer in each]
        found = [
            found & finite_rows(model.preprocessor.without_gaps(x)) & finite_rows(rows)
            for rows, found in each
        ]
        rebuilt = [where_rows(good, layer.x, 0) for good, layer in zip(found, each, strict=True)]
        return {"reconstruction": tf.stack(rebuilt, axis=1), "converged": tf.stack(found, axis=1)}

    def from_seed(seed: tf.Tensor) -> Outputs:
        drawn = model.from_seed(seed)
        return drawn | sample_outputs(
            model,
            drawn["sample"],
            drawn["converged"] & finite_rows(model.preprocessor.without_gaps(drawn["sample"])),
        )

    return {
        "reconstruct": Signature(reconstruct, "inputs", inputs),
        "from_seed": Signature(from_seed, "seed", row_seeds(0, EXAMPLE_ROWS)),
    }
