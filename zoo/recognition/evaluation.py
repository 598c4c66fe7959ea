"""Measures a classifier, a PBN or a bank on labelled examples."""

from typing import Any

import numpy as np
import scipy

from zoo import metrics
from zoo.core import pictures
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.rows import ROWS_AT_ONCE, concatenate
from zoo.recognition.calibration import cross_entropy
from zoo.recognition.recognizer import Recognizer


def answers(model: Recognizer, examples: Examples) -> dict[str, np.ndarray]:
    """The answer of `model` to all of the `examples`."""
    whole = concatenate(
        [model.graph(model.answer_batch)(model.shaped(x)) for x in examples.batches(ROWS_AT_ONCE)]
    )
    return {name: values.numpy() for name, values in whole.items()}


def evaluate(model: Recognizer, examples: Examples) -> dict[str, Any]:
    """Examples with the label −1 belong to no class, and count only towards out-of-set figures."""
    assert examples.labels is not None
    everything, known = answers(model, examples), examples.labels >= 0
    figures: dict[str, Any] = {"classes": list(model.classes), "examples": int(known.sum())}
    if known.any():
        own = {name: values[known] for name, values in everything.items()}
        if len(model.classes) > 1:
            figures |= _of_choices(model, own, examples.labels[known])
        if "converged" in own and own["converged"].any():
            figures |= _of_likelihoods(own, examples.labels[known])
    if "in_set" in everything and not known.all():
        figures["out_of_set_examples"] = int(np.sum(~known))
        figures["out_of_set_let_in"] = float(everything["in_set"][~known].mean())
        if known.any():
            score = everything["in_set_score"]
            figures["out_of_set_auroc"] = metrics.auroc(score[known], score[~known])
    elif not known.any():
        raise InputError(f"The data has none of the model's classes: {', '.join(model.classes)}.")
    return figures


def _of_choices(model: Recognizer, answer: dict[str, np.ndarray], labels: np.ndarray) -> dict[str, Any]:
    probabilities = answer["probabilities"]
    predicted, count = probabilities.argmax(axis=1), probabilities.shape[1]
    matrix = metrics.confusion_matrix(labels, predicted, count)
    right, sizes = matrix.diagonal(), matrix.sum(axis=1)
    by_name = {
        name: {"recall": hits / size, "right": hits, "examples": size, "interval": _interval(hits, size)}
        for name, hits, size in zip(model.classes, right.tolist(), sizes.tolist(), strict=True)
        if size
    }
    figures: dict[str, Any] = {
        "accuracy": float(np.mean(predicted == labels)),
        "accuracy_interval": _interval(int(right.sum()), len(labels)),
        "balanced_accuracy": float(np.mean([each["recall"] for each in by_name.values()])),
        "per_class": by_name,
        "error": float(np.mean(predicted != labels)),
        "cross_entropy": cross_entropy(
            np.log(np.maximum(probabilities, 1e-30)), labels, model.settings.balance
        ),
        "expected_calibration_error": metrics.expected_calibration_error(probabilities, labels),
        "confusion_matrix": matrix.tolist(),
    }
    if count == 2 and sizes.all():
        figures["auc"] = metrics.auroc(probabilities[labels == 1, 1], probabilities[labels == 0, 1])
    return figures


def _of_likelihoods(answer: dict[str, np.ndarray], labels: np.ndarray) -> dict[str, float]:
    by_class, solved = answer["class_log_likelihood"], answer["converged"]
    figures = {
        "log_likelihood": float(answer["log_likelihood"][solved].mean()),
        "in_set": float(answer["in_set"].mean()),
        "converged": float(solved.mean()),
    }
    if by_class.shape[1] > 1:
        figures["accuracy_by_likelihood"] = float(np.mean(by_class.argmax(axis=1) == labels))
        figures["own_class_log_likelihood"] = float(by_class[np.arange(len(labels)), labels][solved].mean())
    return figures


def _interval(right: int, count: int) -> list[float]:
    """Wilson's 95% interval."""
    return [float(end) for end in scipy.stats.binomtest(right, count).proportion_ci(method="wilson")]


def validate(model: Recognizer, validation: Examples) -> dict[str, float]:
    """The figures to log in training. "score" is the model's own objective, on held-out data."""
    figures = evaluate(model, validation)
    logged = ("accuracy", "balanced_accuracy", "cross_entropy", "log_likelihood")
    return {
        "score": model.validation_score(figures),
        **{name: figures[name] for name in logged if name in figures},
    }


def picture(model: Recognizer, validation: Examples) -> np.ndarray:
    """Samples of `model` if it can draw any, and otherwise its confusion matrix on `validation`."""
    if not hasattr(model, "sample"):
        return pictures.confusion(evaluate(model, validation)["confusion_matrix"], model.classes)
    drawn = model.sample(min(model.preprocessor.usual_samples, 500))
    return model.preprocessor.picture(drawn, validation.spread(2000).array())
