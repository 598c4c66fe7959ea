"""The mixtures of 2-D Gaussians that GANs are usually tested on."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Mixture:
    """Equally likely Gaussians, which all fit in the square [−extent, extent]²."""

    centres: np.ndarray
    sigma: float
    extent: float

    def draw(self, count: int, seed: int | list[int]) -> np.ndarray:
        """`count` points, which `seed` decides."""
        rng = np.random.default_rng(seed)
        points = rng.choice(self.centres, count) + self.sigma * rng.normal(size=(count, 2))
        return points.astype(np.float32)


_ANGLES = np.arange(8) * np.pi / 4
_STEPS = np.arange(-4, 5, 2)
MIXTURES = {
    "ring": Mixture(2 * np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1), 0.02**0.5, 3.0),
    "grid": Mixture(np.array([(x, y) for x in _STEPS for y in _STEPS], float), 0.05, 5.0),
}
