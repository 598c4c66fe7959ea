"""Keras's contract: `fit`, `evaluate`, `predict`, metrics and `export`, the same for every model."""

import inspect
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core import feeding, products
from zoo.core.arrays import check_precision
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.feeding import Batch
from zoo.core.frozen import weights_frozen
from zoo.kinds import Preprocessor

log = logging.getLogger(__name__)

_STEPS_IN_A_GROUP = 25
_BATCH_HOOKS = [f"on_{phase}batch_{edge}" for phase in ("", "train_", "test_") for edge in ("begin", "end")]

ClassWeight = Mapping[int, float] | Mapping[str, float]


class Fitting(keras.Model):
    """Sends arrays, Datasets, PyDatasets and generators through the model's one `convert`."""

    logged: ClassVar[tuple[str, ...]] = ("loss",)
    """The figures that a step logs."""
    finalize_trains: ClassVar[bool] = False
    """Whether `finalize` is more training, and so takes the training data and never the validation data."""
    call_shape: tuple[int, ...]
    """The shape of one row of what the model is called on."""
    preprocessor: Preprocessor
    steps_per_execution: int

    def __init__(self, preprocessor: Preprocessor | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.preprocessor = preprocessor  # type: ignore[assignment]
        self.step = self.add_weight((), "zeros", "int64", trainable=False, name="step")
        self.means = {name: keras.metrics.Mean(name) for name in self.logged}

    def size_for(self, x: ArrayLike) -> None:
        """Lets a new model take its kind of data, or its sizes, from the first `x` that `fit` sees."""

    def balances_classes(self) -> bool:
        """Whether each class counts alike in training, however many examples it has."""
        return False

    def class_weights(self, train: Examples, given: ClassWeight | None) -> ClassWeight | None:
        """What `fit` weighs the classes of `train` by, where its `class_weight` is `given` or None."""
        return given

    def products(self) -> AbstractContextManager:
        """The block in which Keras traces and runs the model's steps."""
        return nullcontext()

    def adapt(self, train: Examples) -> None:
        """Takes statistics from the training examples `train`, before the first step."""

    def finalize(self, validation: Examples) -> None:
        """Calibrates or refits a trained model on the examples `validation`. A trainer does it to a copy."""

    def finalize_on_training_data(self, train: Examples) -> None:
        """What `fit` does in place of `finalize` when it has only the training examples `train`."""
        if not self.finalize_trains and len(train) < np.prod(train.shape):
            log.warning("So few examples are learnt by heart. Pass validation data to calibrate on others.")
        self.finalize(train)

    def convert(self, batch: Batch, class_weight: ClassWeight | None = None) -> Batch:
        """A user's `batch` as the steps take it, with `class_weight` folded into its weights."""
        x = self.preprocessor.examples(batch.x)
        if not (self.preprocessor.has_missing_cells or np.isfinite(x).all()):
            raise InputError("x holds NaN or infinite values. Remove or fill those rows.")
        if x.ndim == 2 and self.dtype == "float32":
            check_precision(x, "x")
        return Batch(x if x.dtype == np.uint8 else x.astype(self.dtype, copy=False))

    def call_inputs(self, x: ArrayLike) -> np.ndarray:
        """A user's `x` as `predict_step` takes it."""
        return np.asarray(x)

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """Keras's `fit`, with `adapt` before a model's first step and `finalize` at the end.

        Those two see the first 10,000 examples of a stream. Without `validation_data` or
        `validation_split`, `finalize` gets the training data.

        Args:
            x: Whatever the preprocessor takes, or a Dataset, PyDataset or generator of batches.
            y: Class indices, class names or one-hot rows.
            *args: As in Keras.
            **kwargs: As in Keras. `class_weight` may have names as its keys, and replaces the balancing.
        """
        kwargs |= by_name(keras.Model.fit, args)
        head, data = feeding.peek(Batch(x, y, kwargs.pop("sample_weight", None)))
        if is_new := int(self.step.numpy()) == 0:
            self.size_for(head[0].x)
        if not self.compiled:
            self.compile()
        train = validation = feeding.joined(head, self.convert)
        streamed = isinstance(x, feeding.Stream)
        if (given := kwargs.get("validation_data")) is not None:
            held_out_head, held_out = feeding.peek(Batch.of(given))
            validation = feeding.joined(held_out_head, self.convert)
            ready = feeding.converted(held_out, self.convert)
            kwargs["validation_data"] = ready.x if isinstance(ready.x, feeding.Stream) else ready.packed()
        elif kwargs.get("validation_split") and not streamed:
            end = int(len(train.x) * (1 - kwargs.pop("validation_split")))
            train, validation = train.rows(slice(end)), train.rows(slice(end, None))
            kwargs["validation_data"] = validation.packed()
        given_weights = kwargs.pop("class_weight", None)
        examples = _examples(self.convert(train, given_weights) if given_weights else train)
        if is_new:
            self.adapt(examples)
        class_weight = self.class_weights(examples, given_weights)
        weighted = partial(self.convert, class_weight=class_weight)
        x, y, weights = (
            feeding.converted(data, weighted) if streamed else weighted(train) if class_weight else train
        )
        unwatched = not (streamed or kwargs.get("steps_per_epoch") or _watch_batches(kwargs.get("callbacks")))
        with self.products(), self._in_groups() if unwatched else nullcontext():
            history = super().fit(x, y, sample_weight=weights, **kwargs)
        if self.finalize_trains or validation is train:
            self.finalize_on_training_data(examples)
        else:
            self.finalize(_examples(validation))
        return history

    @contextmanager
    def _in_groups(self) -> Iterator[None]:
        """Runs several steps in each call of the graph, since a call costs as much as a small step."""
        given = self.steps_per_execution
        # Keras fails at this with replicas.
        if given == 1 and self.distribute_strategy.num_replicas_in_sync == 1 and not self.run_eagerly:
            self.steps_per_execution = _STEPS_IN_A_GROUP
        try:
            yield
        finally:
            self.steps_per_execution = given

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Keras's `evaluate`, on an `x` and a `y` of any form that `fit` takes."""
        if not self.compiled:
            self.compile()
        kwargs |= by_name(keras.Model.evaluate, args)
        x, y, weights = feeding.converted(Batch(x, y, kwargs.pop("sample_weight", None)), self.convert)
        with self.products():
            return super().evaluate(x, y, sample_weight=weights, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        """Keras's `predict`, on an `x` of any form that `fit` takes."""
        inputs = feeding.converted(Batch(x), lambda batch: Batch(self.call_inputs(batch.x)))
        with self.products():
            return super().predict(inputs.x, *args, **kwargs)

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None, **kwargs: Any
    ) -> Any:
        with self.products():
            return super().train_on_batch(*self.convert(Batch(x, y, sample_weight), class_weight), **kwargs)

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None, **kwargs: Any) -> Any:
        with self.products():
            return super().test_on_batch(*self.convert(Batch(x, y, sample_weight)), **kwargs)

    def predict_on_batch(self, x: Any) -> np.ndarray:
        with self.products():
            return super().predict_on_batch(self.call_inputs(x))

    def export(self, filepath: str | os.PathLike, *args: Any, **kwargs: Any) -> Any:
        """Keras's `export` of the model's call to `filepath`. `zoo export` writes every signature."""
        kwargs.setdefault("input_signature", [tf.TensorSpec([None, *self.call_shape], self.dtype)])
        with weights_frozen(), products.for_any_device():
            return super().export(filepath, *args, **kwargs)

    @property
    def metrics(self) -> list[keras.Metric]:
        """The model's own means take the place of Keras's mean of a compiled loss."""
        return [*self.means.values(), *(m for m in super().metrics if m.name not in (*self.means, "loss"))]

    def running_means(self, weight: tf.Tensor | None = None, **figures: tf.Tensor) -> dict[str, tf.Tensor]:
        """Adds `figures`, each value with that `weight`, to the epoch's means, and returns those."""
        for name, values in figures.items():
            self.means[name].update_state(values, weight)
        return {name: self.means[name].result() for name in figures}


def by_name(method: Callable, arguments: Sequence[Any]) -> dict[str, Any]:
    """The positional `arguments` that follow x and y in Keras's `method`."""
    return dict(zip(list(inspect.signature(method).parameters)[3:], arguments, strict=False))


def _watch_batches(callbacks: Any) -> bool:
    """Whether any of `callbacks` acts on single batches."""
    listed = keras.tree.flatten(getattr(callbacks, "callbacks", callbacks) or [])
    hooks = (
        (getattr(each, name), getattr(keras.callbacks.Callback, name))
        for each in listed
        for name in _BATCH_HOOKS
    )
    return any(getattr(own, "__func__", own) is not idle for own, idle in hooks)


def _examples(batch: Batch) -> Examples:
    """A row without weight has no say in what is fitted before and after training either."""
    x, y, _ = batch if batch.weights is None or batch.weights.all() else batch.rows(batch.weights > 0)
    return Examples.of(x, y if y is None or y.ndim == 1 else y.argmax(axis=1))
