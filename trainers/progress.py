"""Shows how far a run has come."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30

type Report = Callable[[int, Mapping[str, float]], None]
"""Takes the step that has been reached, and its figures."""


@contextmanager
def progress(first: int, total: int, shown: bool) -> Iterator[Report]:
    """For the steps from `first` to `total`, if `shown`: a bar in a terminal, and lines in a log file."""
    if shown and not sys.stderr.isatty():
        yield _Lines(first, total)
        return
    with tqdm(initial=first, total=total, unit="step", mininterval=0.2, disable=not shown) as bar:

        def advance(step: int, figures: Mapping[str, float]) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update(step - bar.n)

        yield advance


class _Lines:
    def __init__(self, first: int, total: int) -> None:
        self._step, self._total, self._time = first, total, time.monotonic()

    def __call__(self, step: int, figures: Mapping[str, float]) -> None:
        now = time.monotonic()
        if step < self._total and now - self._time < _SECONDS_BETWEEN_LINES:
            return
        left = tqdm.format_interval((self._total - step) * (now - self._time) / (step - self._step))
        listed = ", ".join(f"{name}={value:.3g}" for name, value in figures.items())
        log.info("Step %d of %d, %s left, %s", step, self._total, left, listed)
        self._step, self._time = step, now
