"""Inception score, FID, precision and recall of a stream of generated images."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from zoo.core.errors import InputError
from zoo.core.files import atomic_write, cache_folder, trim_cache
from zoo.metrics.distances import Moments, frechet_distance, precision_recall
from zoo.metrics.extractors import Extractor
from zoo.metrics.scores import inception_score

SPLITS = 10
# Each split of the Inception score needs an image.
FEWEST_IMAGES = SPLITS
ROWS_PER_UPDATE = 2048
PROBE_IMAGE = (np.arange(32 * 32 * 3) % 251).astype(np.uint8).reshape(1, 32, 32, 3)


@dataclass(frozen=True)
class _Statistics:
    features: np.ndarray
    moments: Moments
    inception: tuple[float, float]


def image_scores(
    extractor: Extractor,
    generated: Iterable[np.ndarray],
    real: Callable[[], Iterable[np.ndarray]],
) -> dict[str, float]:
    """Scores batches of uint8 images. Only their features are kept, never their pixels.

    `real()` must yield the same images each time: they are read once to find their statistics in
    the cache, and once more if those are missing.

    A key is `<score>_<samples>_<extractor>`. `inception_score`, `inception_score_std`, `fid`,
    `precision` and `recall` carry the number of generated images; `real_inception_score` and
    `real_inception_score_std` carry the number of real ones.
    """
    data, samples = _cached_statistics(extractor, real), _statistics(extractor, generated)
    precision, recall = precision_recall(data.features, samples.features)
    of_samples = f"{samples.moments.count}_{extractor.name}"
    of_data = f"{data.moments.count}_{extractor.name}"
    return {
        f"inception_score_{of_samples}": samples.inception[0],
        f"inception_score_std_{of_samples}": samples.inception[1],
        f"fid_{of_samples}": frechet_distance(data.moments, samples.moments),
        f"precision_{of_samples}": precision,
        f"recall_{of_samples}": recall,
        f"real_inception_score_{of_data}": data.inception[0],
        f"real_inception_score_std_{of_data}": data.inception[1],
    }


def _statistics(extractor: Extractor, batches: Iterable[np.ndarray]) -> _Statistics:
    outputs = [extractor(batch) for batch in batches]
    count = sum(len(features) for features, _ in outputs)
    if count < FEWEST_IMAGES:
        raise InputError(f"Image scores need at least {FEWEST_IMAGES} images in each set, not {count}.")
    features, probabilities = map(np.concatenate, zip(*outputs, strict=True))
    moments = Moments()
    for start in range(0, count, ROWS_PER_UPDATE):
        moments.update(features[start : start + ROWS_PER_UPDATE])
    # A folder arrives class by class, which would leave each split with few classes.
    shuffled = np.random.default_rng(0).permutation(probabilities)
    return _Statistics(features, moments, inception_score(shuffled, SPLITS))


def _cached_statistics(extractor: Extractor, real: Callable[[], Iterable[np.ndarray]]) -> _Statistics:
    path = cache_folder() / "statistics" / f"{extractor.name}-{_pixel_hash(real())}.npz"
    # One name can stand for other weights or another precision. Its answer to an image can't.
    probe, _ = extractor(PROBE_IMAGE)
    if cached := _read(path, probe):
        return cached
    statistics = _statistics(extractor, real())
    try:
        _write(path, probe, statistics)
        trim_cache(keep=path)
    except OSError as error:
        logging.getLogger(__name__).warning("Could not cache %s: %s", path, error)
    return statistics


def _pixel_hash(batches: Iterable[np.ndarray]) -> str:
    """A hash of the images and their order, however they are batched."""
    digest = hashlib.sha256()
    for batch in batches:
        for image in np.asarray(batch):
            digest.update(f"{image.dtype}{image.shape}".encode() + image.tobytes())
    return digest.hexdigest()[:32]


def _read(path: Path, probe: np.ndarray) -> _Statistics | None:
    """The cached statistics, unless they are missing, damaged or another network's."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
            if not np.allclose(saved["probe"], probe, atol=1e-3):
                return None
            features = saved["features"]
            moments = Moments(len(features), saved["mean"], saved["scatter"])
            return _Statistics(features, moments, tuple(saved["inception"].tolist()))
    except OSError, EOFError, KeyError, ValueError, BadZipFile:
        return None


def _write(path: Path, probe: np.ndarray, statistics: _Statistics) -> None:
    with atomic_write(path) as partial:
        np.savez(
            partial,
            probe=probe,
            features=statistics.features,
            mean=statistics.moments.mean,
            scatter=statistics.moments.scatter,
            inception=statistics.inception,
        )
