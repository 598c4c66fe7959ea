"""The metrics of generated rows and points."""

import numpy as np

from zoo import metrics
from zoo.core.examples import Examples
from zoo.kinds.metric import Draw, Figures, Metric, Reference, drawn, frechet_distance
from zoo.kinds.vectors.mixtures import MIXTURES, Mixture
from zoo.metrics.report import FEWEST_ROWS, Legend
from zoo.metrics.rows import RowScore

# Examples that are longer than this, such as flattened images, are judged by evenly spaced elements.
_MOST_ELEMENTS = 256
_SCORED_ROWS = 50_000


class Rows(Metric):
    """Detection, distances, missed modes and nearness to the training rows.

    Args:
        legend: What the elements of an example stand for. By default they are numbers.
    """

    def __init__(self, legend: Legend | None = None) -> None:
        self.legend = legend

    def report(self, draw: Draw, reference: Reference, count: int) -> Figures:
        return self._report(drawn(draw, count), reference)

    def validate(self, draw: Draw, reference: Reference) -> Figures:
        return self._score(drawn(draw, self.samples), reference)

    def _report(self, x: np.ndarray, reference: Reference) -> Figures:
        real = [self._rows(examples.array()) for examples in _known(reference)]
        return metrics.row_report(real[0], self._rows(x), real[1] if real[1:] else None, self.legend)

    def _score(self, x: np.ndarray, reference: Reference) -> Figures:
        """The training rows count too, since too few rows of a rare mode are held out to notice its loss."""
        if "row_score" not in reference.kept:
            real = np.vstack([self._rows(part.spread(_SCORED_ROWS).array()) for part in _known(reference)])
            reference.kept["row_score"] = RowScore(
                real, (self.legend or Legend.of_vectors(real.shape[1])).categories
            )
        return reference.kept["row_score"](self._rows(x))

    def _rows(self, x: np.ndarray) -> np.ndarray:
        rows = x.reshape(len(x), -1)
        return rows if self.legend else rows[:, :: -(-rows.shape[1] // _MOST_ELEMENTS)]


class Points(Rows):
    """Also the Fréchet distance, and in the plane the distances between two histograms.

    A handful of real points gets only these.
    """

    def report(self, draw: Draw, reference: Reference, count: int) -> Figures:
        x = drawn(draw, count)
        enough = min(len(x), len(_known(reference)[0])) >= FEWEST_ROWS
        return self._distances(x, reference) | (self._report(x, reference) if enough else {})

    def _distances(self, x: np.ndarray, reference: Reference) -> Figures:
        points, real = (part.reshape(len(part), -1) for part in (x, reference.real.spread(len(x)).array()))
        in_plane = self._in_plane(points, real) if points.shape[1] == 2 else {}
        return {"frechet_distance": frechet_distance(points, real), **in_plane}

    def _in_plane(self, points: np.ndarray, real: np.ndarray) -> Figures:
        """The histograms lie around the real points, wherever those are."""
        centre = (real.min(axis=0).astype(np.float64) + real.max(axis=0)) / 2
        return _histogram_distances(points - centre, real - centre, 1.1 * np.abs(real - centre).max() or 1)


class KnownModes(Points):
    """Also how well each mode of a known `mixture` is drawn."""

    def __init__(self, mixture: Mixture) -> None:
        super().__init__()
        self.mixture = mixture

    def suits(self, reference: Reference) -> bool:
        real = reference.real.spread(self.samples).array()
        return real.shape[1:] == (2,) and self._modes(real)["within_3_sigma"] > 0.95

    def validate(self, draw: Draw, reference: Reference) -> Figures:
        x = drawn(draw, self.samples)
        return self._score(x, reference) | self._distances(x, reference)

    def _in_plane(self, points: np.ndarray, real: np.ndarray) -> Figures:
        return self._modes(points) | _histogram_distances(points, real, self.mixture.extent)

    def _modes(self, points: np.ndarray) -> Figures:
        return metrics.mode_statistics(points, self.mixture.centres, self.mixture.sigma)


def _known(reference: Reference) -> list[Examples]:
    """The training examples if they are known, and then the held-out ones."""
    return [examples for examples in (reference.train, reference.real) if examples is not None]


def _histogram_distances(points: np.ndarray, real: np.ndarray, extent: float) -> Figures:
    return {f.__name__: f(points, real, extent) for f in (metrics.symmetric_kl, metrics.wasserstein)}


METRICS = {"points": Points(), **{name: KnownModes(mixture) for name, mixture in MIXTURES.items()}}
