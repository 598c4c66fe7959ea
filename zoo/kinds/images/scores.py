"""The metrics of generated images."""

import logging

import numpy as np

from zoo import metrics
from zoo.core import pictures
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.kinds.metric import Draw, Figures, Metric, Reference, drawn, frechet_distance
from zoo.metrics.images import FEWEST_IMAGES

log = logging.getLogger(__name__)

_FEWEST_TO_VALIDATE, _MOST_TO_VALIDATE = 100, 500
_SEARCHED_SAMPLES, _SEARCHED_AT_ONCE = 500, 1000
# Copies are worth a warning once their share exceeds that of new real images by this much.
_TOLERATED_COPIES = 0.02
_SHOWN_SAMPLES, _SHOWN_NEIGHBOURS = 10, 4
# Real digits have a MODE score of about 9.8, and other images far less.
_LOWEST_SCORE_OF_DIGITS = 8


class Photos(Metric):
    """Inception score, FID, precision and recall."""

    samples = most_compared = 5000

    def report(self, draw: Draw, reference: Reference, count: int) -> Figures:
        return self._scores(draw, reference, count) | _copies(draw, reference, count)

    def validate(self, draw: Draw, reference: Reference) -> Figures:
        if len(reference.real) < FEWEST_IMAGES:
            return _without_fid(f"Only {len(reference.real)} images are held out for validation.", reference)
        count = min(max(len(reference.real), _FEWEST_TO_VALIDATE), _MOST_TO_VALIDATE)
        try:
            figures = self._scores(draw, reference, count)
        except metrics.ExtractorUnavailable as error:
            return _without_fid(str(error), reference)
        return {"score": -next(v for name, v in figures.items() if name.startswith("fid")), **figures}

    def _scores(self, draw: Draw, reference: Reference, count: int) -> Figures:
        real = reference.real.spread(count)
        if len(real) < FEWEST_IMAGES:
            raise InputError(
                f"Image scores need {FEWEST_IMAGES} real images, and there are {len(real)} to test on. "
                "Pass a folder as `data` to compare with all of it."
            )
        figures = metrics.image_scores(reference.extractor, draw(count), lambda: real.batches(50))
        return figures | {"real_images": len(real)}


class Digits(Metric):
    """The MODE score, by a classifier of digits."""

    def suits(self, reference: Reference) -> bool:
        real = reference.real.spread(500).array()
        return real.shape[1:3] == (28, 28) and _mode_score(reference.read_digits(real[..., 0])) > (
            _LOWEST_SCORE_OF_DIGITS
        )

    def report(self, draw: Draw, reference: Reference, count: int) -> Figures:
        probabilities = reference.read_digits(drawn(draw, count))
        shares = np.bincount(probabilities.argmax(axis=1), minlength=10) / count
        figures = {"mode_score": _mode_score(probabilities), "rarest_digit": shares.min()}
        return figures | (_copies(draw, reference, count) if reference.train else {})

    def validate(self, draw: Draw, reference: Reference) -> Figures:
        """The classifier is kept out of choosing a model, since it measures the result."""
        both = drawn(draw, 5000), reference.real.spread(10_000).array()
        distance = frechet_distance(*map(_coarse_digits, both))
        return {"score": -distance, "pixel_frechet_distance": distance}


class StackedDigits(Digits):
    """How evenly the 1,000 triples of digits are drawn."""

    samples = 25_600

    def report(self, draw: Draw, reference: Reference, count: int) -> Figures:
        channels = np.moveaxis(drawn(draw, count), -1, 0)
        return metrics.stacked_modes(np.stack([reference.read_digits(c).argmax(1) for c in channels], 1))


METRICS = {"photos": Photos(), "digits": Digits(), "stacked_digits": StackedDigits()}


def beside_nearest(draw: Draw, real: Examples) -> np.ndarray:
    """Rows of a sample from `draw` and its nearest `real` images.

    On the left are the first samples, and on the right those that come nearest to being copies.
    """
    samples = drawn(draw, _SEARCHED_SAMPLES)
    found = metrics.nearest_images(samples, real.batches(_SEARCHED_AT_ONCE))

    def block(order: np.ndarray) -> np.ndarray:
        rows = order[:_SHOWN_SAMPLES]
        near = real.take(found.indices[rows, :_SHOWN_NEIGHBOURS])
        tiles = np.concatenate([samples[rows, None], near], axis=1)
        return pictures.grid(np.concatenate(tiles), tiles.shape[1])

    return pictures.side_by_side(block(np.arange(len(samples))), block(np.argsort(found.ratio)))


def _copies(draw: Draw, reference: Reference, count: int) -> Figures:
    """The share of samples that copy a training image, and that of held-out images which seem to."""
    known = reference.train or reference.real
    sets = {"copied": drawn(draw, min(count, _SEARCHED_SAMPLES))}
    if reference.train:
        sets["copied_real"] = reference.real.spread(_SEARCHED_SAMPLES).array()
    figures = {
        name: metrics.nearest_images(images, known.batches(_SEARCHED_AT_ONCE)).copied
        for name, images in sets.items()
    }
    if figures["copied"] > figures.get("copied_real", 0) + _TOLERATED_COPIES:
        log.warning("%.0f%% of the generated images are near copies of real ones.", 100 * figures["copied"])
    return figures


def _without_fid(reason: str, reference: Reference) -> Figures:
    if reason not in reference.said:
        log.warning("%s Training goes on without FID, and keeps the latest model.", reason)
        reference.said.add(reason)
    return {}


def _mode_score(probabilities: np.ndarray) -> float:
    # The labels' frequencies cancel in the MODE score, so any will do.
    return metrics.mode_score(probabilities, np.ones(10))


def _coarse_digits(images: np.ndarray) -> np.ndarray:
    """Each channel as a digit of its own, at half the size."""
    digits = images.transpose(0, 3, 1, 2) / 255
    return digits.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)).reshape(-1, 14 * 14)
