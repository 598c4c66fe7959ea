"""Scores of generated images, from what a classifier makes of them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from zoo.core.errors import InputError
from zoo.metrics.checks import as_classes, as_probabilities, as_rows


def inception_score(probabilities: ArrayLike, splits: int = 10) -> tuple[float, float]:
    """The mean and standard deviation of exp E[KL(p(y|x) ‖ p(y))] over consecutive splits.

    Each split has its own p(y), so shuffle rows that are sorted by class.

    Args:
        probabilities: p(y|x), as [N, classes].
        splits: How many.
    """
    if splits < 1:
        raise InputError(f"splits must be at least 1, not {splits}.")
    parts = np.array_split(as_probabilities(probabilities, at_least=splits), splits)
    scores = [np.exp(_kl(part, part.mean(axis=0, dtype=np.float64)).mean()) for part in parts]
    return float(np.mean(scores)), float(np.std(scores))


def mode_score(probabilities: ArrayLike, label_frequencies: ArrayLike) -> float:
    """exp(E[KL(p(y|x) ‖ p̃(y))] − KL(p(y) ‖ p̃(y))), as the D2GAN paper prints it.

    p(y|x) are the `probabilities`, and p̃ the `label_frequencies` in training, as shares or counts. It
    cancels, so the score reduces to the Inception score's formula on one split.
    """
    rows = as_probabilities(probabilities)
    frequencies = np.asarray(label_frequencies, np.float64)
    if frequencies.shape != rows.shape[1:] or not (frequencies > 0).all():
        raise InputError(f"label_frequencies must be {rows.shape[1]} positive numbers.")
    prior = frequencies / frequencies.sum()
    marginal = rows.mean(axis=0, dtype=np.float64)
    return float(np.exp(_kl(rows, prior).mean() - _kl(marginal, prior)))


def stacked_modes(digits: ArrayLike) -> dict[str, float]:
    """How many of the 1,000 triples occur in `digits` [N, 3], and their KL from the uniform."""
    digits = as_rows("digits", digits, 3)
    numbers = as_classes("digits", digits, 10, digits.shape) @ [100, 10, 1]
    shares = np.bincount(numbers, minlength=1000) / len(numbers)
    return {
        "modes": int(np.count_nonzero(shares)),
        "reverse_kl": float(_kl(shares, np.full(1000, 1 / 1000))),
    }


def _kl(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return rel_entr(p, q).sum(axis=-1)
