"""Measures of generators and classifiers."""

from zoo.metrics.classification import auroc, confusion_matrix, expected_calibration_error
from zoo.metrics.copies import nearest_images
from zoo.metrics.distances import Moments, frechet_distance, precision_recall
from zoo.metrics.downloads import ExtractorUnavailable
from zoo.metrics.extractors import Extractor, load_extractor
from zoo.metrics.images import image_scores
from zoo.metrics.points import mode_statistics, symmetric_kl, wasserstein
from zoo.metrics.report import row_report
from zoo.metrics.scores import inception_score, mode_score, stacked_modes

__all__ = [
    "Extractor",
    "ExtractorUnavailable",
    "Moments",
    "auroc",
    "confusion_matrix",
    "expected_calibration_error",
    "frechet_distance",
    "image_scores",
    "inception_score",
    "load_extractor",
    "mode_score",
    "mode_statistics",
    "nearest_images",
    "precision_recall",
    "row_report",
    "stacked_modes",
    "symmetric_kl",
    "wasserstein",
]
