"""Measures a generator, by the metric that its preset names and its data suits."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from zoo import storage
from zoo.core.examples import Examples
from zoo.d2gan.adversarial import Adversarial
from zoo.kinds import Preprocessor
from zoo.kinds.metric import Figures, Metric, Reference, drawn

# Users don't pick this seed, so the samples that chose a model do not also score it.
_VALIDATION_SEED = 2**31 - 1


def reference(
    load: Callable[[], Examples],
    extractor: str | None = None,
    judge: str = "classifier_mnist",
    load_train: Callable[[], Examples] | None = None,
) -> Reference:
    """What to hold a generator against.

    Args:
        load: Gives real examples that it was not trained on.
        extractor: The network behind FID, by name or as a path.
        judge: The classifier that reads digits.
        load_train: Gives the examples that it was trained on.
    """
    classifier = cache(partial(storage.load, judge, compile=False))

    def read_digits(images: np.ndarray) -> np.ndarray:
        return classifier().answer(images)["probabilities"].numpy()

    return Reference(load, read_digits, extractor, load_train)


def suited_metric(name: str, preprocessor: Preprocessor, real: Reference) -> str:
    """`name`, if that metric of the `preprocessor` suits the `real` data, and otherwise its default."""
    return name if name and preprocessor.generator_metrics[name].suits(real) else ""


def evaluate(
    model: Adversarial, real: Reference, count: int | None = None, seed: int = 0, raw: bool = False
) -> Figures:
    """Scores `count` samples of `model` against `real`. Each metric has its usual count by default.

    `seed` and `raw` are those of the model's `sample`.
    """
    metric = _metric(model)
    count = count or metric.samples
    figures = metric.report(partial(model.sample_batches, seed=seed, raw=raw), real, count)
    return {"samples": count, "candidates": 1 if raw else model.settings.candidates, **figures}


def validate(model: Adversarial, real: Reference) -> Figures:
    """The figures of `model` against `real` for a run's log. The highest "score" is the best."""
    return _metric(model).validate(partial(model.sample_batches, seed=_VALIDATION_SEED), real)


def picture(model: Adversarial, real: Reference) -> np.ndarray:
    """Samples of `model` from fixed noise, and where the kind of data allows it the `real` ones behind."""
    count = model.preprocessor.usual_samples
    return model.preprocessor.picture(drawn(model.sample_batches, count), real.real.spread(count).array())


def _metric(model: Adversarial) -> Metric:
    metrics = model.preprocessor.generator_metrics
    return metrics[model.settings.metric or next(iter(metrics))]
