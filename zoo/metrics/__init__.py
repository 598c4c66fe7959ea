"""Measures of generators and classifiers. Importing them loads nothing heavier than NumPy."""

from zoo.metrics.classification import auroc, confusion_matrix, expected_calibration_error
from zoo.metrics.distances import Moments, frechet_distance, precision_recall
from zoo.metrics.points import mode_statistics, symmetric_kl, wasserstein
from zoo.metrics.scores import inception_score, mode_score, stacked_modes

__all__ = [
    "Moments",
    "auroc",
    "confusion_matrix",
    "expected_calibration_error",
    "frechet_distance",
    "inception_score",
    "mode_score",
    "mode_statistics",
    "precision_recall",
    "stacked_modes",
    "symmetric_kl",
    "wasserstein",
]
