"""Data sets that are made rather than read: mixtures of 2-D Gaussians, and stacked digits."""

from dataclasses import dataclass

import numpy as np

from zoo.data.examples import Dataset, Examples


@dataclass(frozen=True, eq=False)
class Mixture:
    """Equally likely Gaussians, which all fit in the square [−extent, extent]²."""

    centres: np.ndarray
    sigma: float
    extent: float

    def draw(self, count: int, seed: int | list[int]) -> np.ndarray:
        rng = np.random.default_rng(seed)
        points = rng.choice(self.centres, count) + self.sigma * rng.normal(size=(count, 2))
        return points.astype(np.float32)

    def dataset(self, seed: int) -> Dataset:
        sizes = enumerate((500_000, 10_000, 10_000))
        train, validation, test = (Examples.of(self.draw(n, [seed, part])) for part, n in sizes)
        return Dataset(train, validation, test, classes=(), preprocessor=None)


_ANGLES = np.arange(8) * np.pi / 4
_STEPS = np.arange(-4, 5, 2)
MIXTURES = {
    "ring": Mixture(2 * np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1), 0.02**0.5, 3.0),
    "grid": Mixture(np.array([(x, y) for x in _STEPS for y in _STEPS], float), 0.05, 5.0),
}


def stack_digits(digits: Examples, copies: int, seed: int) -> Examples:
    """Colour images with a random digit in each channel: 1,000 modes from 10."""
    rng = np.random.default_rng(seed)
    orders = [rng.permutation(copies * len(digits)) % len(digits) for _ in range(3)]
    return Examples.of(np.concatenate([digits.take(order) for order in orders], axis=-1))
