"""Measures a generator, by the metrics that suit its data."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from zoo import metrics, storage
from zoo.d2gan.adversarial import Adversarial
from zoo.data.examples import Examples
from zoo.data.synthetic import MIXTURES
from zoo.errors import InputError

log = logging.getLogger(__name__)

POINTS, DIGITS, STACKED_DIGITS, PHOTOS = 10_000, 10_000, 25_600, 5_000
_FEWEST_PHOTOS, _VALIDATION_PHOTOS = 10, 500
_DIGIT_PRESETS = ("mnist", "mnist1k")
_BATCH = 50
# Not a seed that users pick, so the samples that chose a model do not also score it.
_VALIDATION_SEED = 2**31 - 1


def evaluate(
    model: Adversarial,
    real: Callable[[], Examples],
    count: int | None = None,
    seed: int = 0,
    raw: bool = False,
    extractor: str | None = None,
    judge: str = "classifier_mnist",
) -> dict[str, Any]:
    """Scores `count` samples. Each metric has its usual count by default. Digits need no `real()`."""
    preset = model.settings.preset
    if preset in _DIGIT_PRESETS:
        count = count or (STACKED_DIGITS if preset == "mnist1k" else DIGITS)
        figures = _digit_scores(model.sample(count, seed, raw), storage.load(judge, compile=False))
    elif model.settings.pixels:
        count = count or PHOTOS
        photos = _spread(real(), count)
        if len(photos) < _FEWEST_PHOTOS:
            raise InputError(
                f"Image scores need {_FEWEST_PHOTOS} real images, and there are {len(photos)} to test on. "
                "Pass a folder as --data to compare with all of it."
            )
        figures = _photo_scores(model, photos, _extractor(extractor), count, seed, raw)
    else:
        count = count or POINTS
        figures = _point_scores(model.sample(count, seed, raw), _spread(real(), count), preset)
    return {"samples": count, "candidates": 1 if raw else model.settings.candidates, **figures}


class Validator:
    """Ranks a run's models. The digit judge is kept out of it, since it measures the result."""

    def __init__(self, validation: Examples, extractor: str | None = None) -> None:
        self.validation, self.extractor_name = validation, extractor

    def __call__(self, model: Any) -> dict[str, float]:
        if not model.settings.pixels:
            points = model.sample(POINTS, _VALIDATION_SEED)
            figures = _point_scores(points, _spread(self.validation, POINTS), model.settings.preset)
            return {"score": -figures.get("symmetric_kl", figures["frechet_distance"]), **figures}
        if model.settings.preset in _DIGIT_PRESETS:
            both = model.sample(DIGITS // 2, _VALIDATION_SEED), _whole(_spread(self.validation, DIGITS))
            distance = _frechet(*map(_coarse_digits, both))
            return {"score": -distance, "pixel_frechet_distance": distance}
        return self._by_fid(model)

    def _by_fid(self, model: Adversarial) -> dict[str, float]:
        if self._extractor is None:
            return {}
        real = _spread(self.validation, _VALIDATION_PHOTOS)
        figures = _photo_scores(model, real, self._extractor, _VALIDATION_PHOTOS, _VALIDATION_SEED)
        return {
            "score": -next(v for name, v in figures.items() if name.startswith("fid")),
            **figures,
        }

    @cached_property
    def _extractor(self) -> metrics.Extractor | None:
        reason = f"Only {len(self.validation)} images are held out for validation."
        if len(self.validation) >= _FEWEST_PHOTOS:
            try:
                return _extractor(self.extractor_name)
            except metrics.ExtractorUnavailable as error:
                reason = str(error)
        log.warning("%s Training goes on without FID, and keeps the latest model.", reason)
        return None


def _point_scores(points: np.ndarray, real: Examples, preset: str) -> dict[str, float]:
    data = _whole(real)
    points, data = points.reshape(len(points), -1), data.reshape(len(data), -1)
    figures = {"frechet_distance": _frechet(points, data)}
    if points.shape[1] != 2:
        return figures
    mixture, extent = MIXTURES.get(preset), 1.1 * float(np.abs(data).max())
    # A preset's networks may have been trained on a user's own points.
    if mixture and metrics.mode_statistics(data, mixture.centres, mixture.sigma)["within_3_sigma"] > 0.95:
        figures |= metrics.mode_statistics(points, mixture.centres, mixture.sigma)
        extent = mixture.extent
    figures["symmetric_kl"] = metrics.symmetric_kl(points, data, extent)
    return figures | {"wasserstein": metrics.wasserstein(points, data, extent)}


def _digit_scores(images: np.ndarray, judge: Any) -> dict[str, float]:
    channels = [judge.answer(images[..., c])["probabilities"].numpy() for c in range(images.shape[-1])]
    if len(channels) == 3:
        return metrics.stacked_modes(np.stack([p.argmax(axis=1) for p in channels], axis=1))
    shares = np.bincount(channels[0].argmax(axis=1), minlength=10) / len(images)
    # The labels' frequencies cancel in the MODE score, so any will do.
    return {
        "mode_score": metrics.mode_score(channels[0], np.ones(10)),
        "rarest_digit": shares.min(),
    }


def _photo_scores(
    model: Adversarial,
    real: Examples,
    extractor: metrics.Extractor,
    count: int,
    seed: int = 0,
    raw: bool = False,
) -> dict[str, float]:
    generated = model.sample_batches(count, seed, raw)
    return metrics.image_scores(extractor, generated, lambda: real.batches(_BATCH))


def _extractor(name: str | None) -> metrics.Extractor:
    return metrics.load_extractor(name) if name else metrics.load_extractor()


def _coarse_digits(images: np.ndarray) -> np.ndarray:
    """Each channel as a digit of its own, at half the size."""
    digits = images.transpose(0, 3, 1, 2) / 255
    return digits.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)).reshape(-1, 14 * 14)


def _frechet(a: np.ndarray, b: np.ndarray) -> float:
    return metrics.frechet_distance(metrics.Moments().update(a), metrics.Moments().update(b))


def _spread(examples: Examples, count: int) -> Examples:
    """At most `count` examples, from all over: a folder's come sorted by class."""
    return examples.subset(np.linspace(0, len(examples) - 1, min(count, len(examples))).astype(int))


def _whole(examples: Examples) -> np.ndarray:
    return examples.take(np.arange(len(examples)))
