"""Lets a model from a preset take its classes and columns from the data that `fit` first sees."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from zoo.core import feeding
from zoo.core.feeding import Batch
from zoo.core.labels import NORMAL, flat_labels, sorted_classes
from zoo.fitting import by_name
from zoo.kinds import Preprocessor
from zoo.kinds.base import Decoded
from zoo.pbn.generative import GenerativeRecognizer

Plan = Callable[[Sequence[str], Preprocessor, int], tuple[type, dict[str, Any], int]]
"""From classes, a kind of data and a count of examples to a model class, its arguments and a batch size."""


class SizedByData(GenerativeRecognizer):
    """A model that has a `plan` is built anew by it, if the data is not what the model was built for."""

    plan: Plan | None = None

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """Keras's `fit`. A new model from a preset, given no labels, learns the one class "normal".

        Such a model, or one that had yet to learn its columns, trains for as long as its preset says unless
        `epochs` is given.

        Args:
            x: Whatever the preprocessor takes, or a Dataset, PyDataset or generator of batches.
            y: Class indices, class names or one-hot rows. A table may hold them in its `label_column`.
            *args: As in Keras.
            **kwargs: As in Keras.
        """
        kwargs |= by_name(keras.Model.fit, args)
        if self.plan and not self.step.numpy():
            head, data = feeding.peek(Batch(x, y))
            x = data.x
            if head[0].y is None or not self.example_shape:
                kwargs = self._rebuild(self.plan, head, isinstance(x, feeding.Stream), kwargs)
        return super().fit(x, y, **self.fit_options(kwargs))

    def fit_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """What Keras's `fit` is to get for the user's `options`."""
        return options

    def _rebuild(
        self, plan: Plan, head: list[Batch], streamed: bool, options: dict[str, Any]
    ) -> dict[str, Any]:
        """Becomes the model for the batches `head`, and returns `options` with a schedule filled in."""
        kind, first = self.preprocessor, head[0].x
        if not kind.example_shape:
            kind = kind.sized_for([Decoded(first if hasattr(first, "columns") else np.asarray(first)[0])])
        count = sum(len(batch.x) for batch in head)
        classes = kind.classes or ((NORMAL,) if head[0].y is None else _classes(head))
        model_class, arguments, batch_size = plan(classes, kind, count)
        if not streamed:
            batch_size = options.get("batch_size") or batch_size
            batches = math.ceil(count * (1 - options.get("validation_split", 0)) / batch_size)
            phases = {name: arguments[name] for name in ("pretrain_steps", "steps") if name in arguments}
            epochs = options.get("epochs", math.ceil(sum(phases.values()) / batches))
            stretch = epochs * options.get("steps_per_epoch", batches) / max(sum(phases.values()), 1)
            arguments |= {name: round(steps * stretch) for name, steps in phases.items()}
            options = options | {"batch_size": batch_size, "epochs": epochs}
        # `fit` returns no model, so the object that the user holds has to become the new one.
        compiled = self.compiled and self.get_compile_config()
        self.__dict__.clear()
        self.__class__ = model_class
        type(self).__init__(self, **arguments)
        if compiled:
            self.compile_from_config(compiled)
        return options


def _classes(head: list[Batch]) -> Sequence[str]:
    labels = np.concatenate([flat_labels(np.asarray(batch.y), len(batch.x), "y") for batch in head])
    names = labels.tolist() if labels.dtype.kind == "U" else map(str, range(labels.max() + 1))
    return sorted_classes(names)
