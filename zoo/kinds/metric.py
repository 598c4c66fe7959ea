"""How generated examples are judged against real ones."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from zoo import metrics
from zoo.core.examples import Examples

Draw = Callable[[int], Iterator[np.ndarray]]
"""Yields that many generated examples, in batches."""
Figures = dict[str, Any]
"""Numbers by name, and in a report also lists and tables of them, all as JSON has them."""


@dataclass
class Reference:
    """What a generator is held against. Each part is loaded when a metric first needs it.

    Args:
        load: Gives real examples that the generator was not trained on.
        read_digits: Maps grey images to the probabilities of the ten digits.
        extractor_name: The network behind FID, if not the default one.
        load_train: Gives the examples that the generator was trained on, where they are known.
    """

    load: Callable[[], Examples]
    read_digits: Callable[[np.ndarray], np.ndarray]
    extractor_name: str | None = None
    load_train: Callable[[], Examples] | None = None
    said: set[str] = field(default_factory=set, init=False)
    """What a run has been warned of, so that it hears each thing once."""
    kept: dict[str, Any] = field(default_factory=dict, init=False)
    """What metrics have worked out about the real examples, for the next validation of the same run."""

    @cached_property
    def real(self) -> Examples:
        """The held-out examples."""
        return self.load()

    @cached_property
    def train(self) -> Examples | None:
        """The training examples, if they are known."""
        return self.load_train() if self.load_train else None

    @cached_property
    def extractor(self) -> metrics.Extractor:
        """The network behind FID."""
        return metrics.load_extractor(*filter(None, [self.extractor_name]))


class Metric:
    """A set of figures. A preset names the one that its own data calls for."""

    samples = 10_000
    """How many generated examples a report usually takes."""
    most_compared: float = math.inf
    """How many examples of a given set it takes, where all of them could take hours."""

    def suits(self, reference: Reference) -> bool:
        """Whether these figures mean anything on the real data of `reference`."""
        return True

    def report(self, draw: Draw, reference: Reference, count: int) -> Figures:
        """The figures of `count` examples from `draw`, against `reference`."""
        raise NotImplementedError

    def validate(self, draw: Draw, reference: Reference) -> Figures:
        """Quick figures for a run's log. The model with the highest "score" among them is kept."""
        raise NotImplementedError


def drawn(draw: Draw, count: int) -> np.ndarray:
    """`count` examples from `draw`, in one array."""
    return np.concatenate(list(draw(count)))


def frechet_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Between the Gaussians that fit the rows of `a` and of `b`."""
    return metrics.frechet_distance(metrics.Moments().update(a), metrics.Moments().update(b))
