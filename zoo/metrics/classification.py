"""How right a classifier is, and how well it knows that."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from zoo.core.errors import InputError
from zoo.metrics.checks import as_classes, as_probabilities


def confusion_matrix(labels: ArrayLike, predictions: ArrayLike, classes: int) -> np.ndarray:
    """Counts, with a row for each of the `classes` in `labels` and a column for each in `predictions`."""
    labels = as_classes("labels", labels, classes, (np.size(labels),))
    predictions = as_classes("predictions", predictions, classes, labels.shape)
    counts = np.bincount(labels * classes + predictions, minlength=classes**2)
    return counts.reshape(classes, classes)


def expected_calibration_error(probabilities: ArrayLike, labels: ArrayLike, bins: int = 10) -> float:
    """The gap between confidence and accuracy, averaged over samples in bins of equal width.

    Confidence is the largest probability of a row. A bin includes its upper edge.

    Args:
        probabilities: [N, classes].
        labels: The true class indices.
        bins: How many.
    """
    if bins < 1:
        raise InputError(f"bins must be at least 1, not {bins}.")
    rows = as_probabilities(probabilities)
    labels = as_classes("labels", labels, rows.shape[1], (len(rows),))
    confidence, correct = rows.max(axis=1), rows.argmax(axis=1) == labels
    bin_of_row = np.searchsorted(np.arange(1, bins) / bins, confidence)
    gaps = np.bincount(bin_of_row, weights=confidence - correct)
    return float(np.abs(gaps).sum() / len(rows))


def auroc(positive_scores: ArrayLike, negative_scores: ArrayLike) -> float:
    """The chance that one of `positive_scores` beats one of `negative_scores`. A tie counts half."""
    positives, negatives = np.ravel(positive_scores), np.ravel(negative_scores)
    if any(not len(scores) or np.isnan(scores).any() for scores in (positives, negatives)):
        raise InputError("The AUROC needs a positive score, a negative score, and no NaN.")
    wins = scipy.stats.mannwhitneyu(
        positives.astype(float), negatives.astype(float), method="asymptotic"
    ).statistic
    return float(wins / (len(positives) * len(negatives)))
