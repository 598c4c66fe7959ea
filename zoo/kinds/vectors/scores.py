"""The metrics of generated points."""

import numpy as np

from zoo import metrics
from zoo.kinds.metric import Draw, Figures, Metric, Reference, drawn, frechet_distance
from zoo.kinds.vectors.mixtures import MIXTURES, Mixture


class Points(Metric):
    """Distances between two clouds of points."""

    def report(self, draw: Draw, reference: Reference, count: int) -> Figures:
        points, real = (
            x.reshape(len(x), -1) for x in (drawn(draw, count), reference.real.spread(count).array())
        )
        in_plane = self.in_plane(points, real) if points.shape[1] == 2 else {}
        return {"frechet_distance": frechet_distance(points, real), **in_plane}

    def in_plane(self, points: np.ndarray, real: np.ndarray, extent: float | None = None) -> Figures:
        """The figures that only two columns have, from histograms that reach `extent` from the origin."""
        extent = extent or 1.1 * float(np.abs(real).max())
        return {f.__name__: f(points, real, extent) for f in (metrics.symmetric_kl, metrics.wasserstein)}

    def validate(self, draw: Draw, reference: Reference) -> Figures:
        figures = self.report(draw, reference, self.samples)
        return {"score": -figures.get("symmetric_kl", figures["frechet_distance"]), **figures}


class KnownModes(Points):
    """Also how well each mode of a known `mixture` is drawn."""

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture

    def suits(self, reference: Reference) -> bool:
        real = reference.real.spread(self.samples).array()
        return real.shape[1:] == (2,) and self._modes(real)["within_3_sigma"] > 0.95

    def in_plane(self, points: np.ndarray, real: np.ndarray, extent: float | None = None) -> Figures:
        return self._modes(points) | super().in_plane(points, real, self.mixture.extent)

    def _modes(self, points: np.ndarray) -> Figures:
        return metrics.mode_statistics(points, self.mixture.centres, self.mixture.sigma)


METRICS = {"points": Points(), **{name: KnownModes(mixture) for name, mixture in MIXTURES.items()}}
