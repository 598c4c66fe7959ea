"""Shortens a run's schedule to the time that it is given."""

import logging
import math
import time
from collections.abc import Callable

from trainers.devices import Workers
from trainers.job import Job
from trainers.stepper import Stepper

log = logging.getLogger(__name__)

# The rest of the time is for saving, and for a machine that slows down.
_PLANNED_SHARE = 0.93
_MOST_FOR_EVALUATIONS = 0.1
_LEAST_FOR_STEPS = 0.2
_TIMED_SHARE, _MOST_TIMED_SECONDS = 0.02, 10.0


class TimeLimit:
    """So many `minutes` from the `time.monotonic()` at which the command `started`. 0 is no limit."""

    def __init__(self, minutes: float, started: float) -> None:
        self.seconds = 60 * minutes or math.inf
        self._end, self._closing = started + self.seconds, 0.0

    def is_up(self) -> bool:
        """Whether there is only time left to save the model."""
        return time.monotonic() + self._closing > self._end

    def schedule(self, job: Job, new_stepper: Callable[[], Stepper], workers: Workers) -> dict[str, int]:
        """The steps of each phase of `job`, and between its evaluations, that fit the time.

        They are timed on a copy of the model, from `new_stepper`, and all `workers` get the same answer.
        """
        phases, every = job.model.settings.phases, job.run.eval_every
        before = time.monotonic()
        stepper = new_stepper()
        stepper.run(0, 1)
        tracing, needed, first = time.monotonic() - before, 0.0, 0
        for steps in phases.values():
            needed += steps and steps * self._seconds_a_step(stepper, first, workers)
            first += steps
        if not workers.any(2 * needed > self._left() - tracing):
            return {**phases, "eval_every": every}

        evaluation = workers.mean(_seconds_to_evaluate(job))
        affordable = max(int(_MOST_FOR_EVALUATIONS * self.seconds / evaluation), 1)
        evaluations = min(math.ceil(phases["steps"] / every), affordable) if every else 1
        room = workers.mean(self._left() - tracing) - max(evaluations, 1) * evaluation
        if room < _LEAST_FOR_STEPS * self.seconds:
            room = _LEAST_FOR_STEPS * self.seconds
            log.warning("Starting and evaluating leave too little of `max_minutes`, so this takes longer.")
            self._end = math.inf
        self._closing = evaluation
        phases = {name: min(steps, math.ceil(steps * room / needed)) for name, steps in phases.items()}
        return {**phases, "eval_every": every and max(math.ceil(phases["steps"] / max(evaluations, 1)), 1)}

    def _left(self) -> float:
        return _PLANNED_SHARE * (self._end - time.monotonic())

    def _seconds_a_step(self, stepper: Stepper, first: int, workers: Workers) -> float:
        """For the phase that starts at step `first`."""
        stepper.model.step.assign(first)
        stepper.run(first, 1)
        enough = min(_TIMED_SHARE * self.seconds, _MOST_TIMED_SECONDS)
        start, done = time.monotonic(), 0
        while not (done and workers.any(time.monotonic() - start > enough)):
            count = min(done + 1, stepper.steps_per_call)
            stepper.model.step.assign(first)
            stepper.run(first, count)
            done += count
        return workers.mean((time.monotonic() - start) / done)


def _seconds_to_evaluate(job: Job) -> float:
    start, copy = time.monotonic(), job.model.training_copy()
    job.finalize(copy)
    if job.run.eval_every:
        job.validate(copy)
    job.picture(copy)
    return time.monotonic() - start
