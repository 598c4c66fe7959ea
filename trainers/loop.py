"""The one training loop. It owns devices, checkpoints, logs and progress; a model owns its maths."""

import json
import logging
import math
import signal
import sys
from contextlib import nullcontext
from functools import partial

import numpy as np
from absl import flags

from trainers import clock, devices, interrupts
from trainers.job import Job, Trainer
from trainers.progress import progress
from trainers.recorder import Recorder, diverged
from trainers.run_folder import RunFolder
from trainers.stepper import Stepper
from trainers.time_limit import TimeLimit
from zoo.core.settings import RunDefaults
from zoo.data.listing import VALIDATION

log = logging.getLogger(__name__)

_OTHER_SETTINGS = "settings. Give each the same flags, data and --precision"
_LOG_EVERY = 100
_FEWEST_STEPS_TO_CHECKPOINT = 1000
_CALLS_TO_CHECKPOINT = 60


def train(trainer: Trainer) -> None:
    """Trains, or resumes, the run that the flags of `trainer` name, and prints the kept model's line."""
    values = trainer.values
    workers, folder = devices.Workers(values.strategy), RunFolder(values.model_dir)
    with (
        workers.lost_contact_explained(),
        interrupts.full_disk_explained(folder.path),
        folder.claimed() if workers.is_chief else nullcontext(),
    ):
        job = trainer.job(folder)
        precision = devices.resolve_precision(values.precision, job.run.gains_from_bfloat16)
        step, limit = int(job.model.step.numpy()), TimeLimit(_minutes(values, job.run), clock.started())
        workers.require_same(step, "checkpoints. They must share --model_dir")
        new_stepper = partial(_stepper, workers=workers, precision=precision)
        if limit.seconds < math.inf and not (step or job.config["fitted"]):
            workers.require_same([job.config, precision], _OTHER_SETTINGS)
            job = job.rescheduled(limit.schedule(job, partial(new_stepper, job), workers))
        run, total = job.run, job.model.settings.total_steps
        about_a_minute = max(_FEWEST_STEPS_TO_CHECKPOINT, _CALLS_TO_CHECKPOINT * run.steps_per_call)
        checkpoint_every = values.checkpoint_every or run.eval_every or about_a_minute
        chosen = {"strategy": values.strategy, "precision": precision, "checkpoint_every": checkpoint_every}
        config = job.config | chosen
        workers.require_same(config, _OTHER_SETTINGS)
        stepper = new_stepper(job)
        model = stepper.model

        if workers.is_chief and step < total:
            folder.write_config(config, job.dataset)
        recorder = Recorder(job, folder) if workers.is_chief else None
        log.info(
            "Training on %d examples, on %d device(s) in %s, from step %d to %d.",
            *(len(job.dataset.train), workers.strategy.num_replicas_in_sync, precision, step, total),
        )

        log_every = max(_LOG_EVERY, run.steps_per_call)
        periods = [n for n in (run.steps_per_call, log_every, checkpoint_every, run.eval_every) if n]
        with interrupts.signals_noted() as signals, progress(step, total, workers.is_chief) as report:
            stopping = False
            while step < total and not stopping:
                count = min(total - step, *(period - step % period for period in periods))
                logs = stepper.run(step, count)
                _require_finite_loss(logs, step, folder)
                step += count
                report(step, {name: each.mean() for name, each in logs.items()})
                stopping = workers.any(bool(signals) or limit.is_up())
                if recorder:
                    due = stopping or step == total or step % checkpoint_every == 0
                    recorder.record(model, logs, log=step % log_every == 0, checkpoint=due)
            interrupted = workers.any(bool(signals))
            # A worker that left now would take the chief down before it had saved.
            workers.wait()

        if step < total and not interrupted:
            log.info("The time was up at step %d of %d. The same command trains on.", step, total)
        elif step < total:
            log.info("Stopped and saved at step %d. The same command resumes.", step)
            sys.exit(128 + (signals[0] if signals else signal.SIGTERM))
        if recorder:
            speakers = {"speakers": job.dataset.speakers(VALIDATION)} if config["source"]["labelled"] else {}
            print(json.dumps(recorder.summary(model) | speakers))


def _minutes(values: flags.FlagValues, run: RunDefaults) -> float:
    """The time that the flags `values` give. Without one or a number of steps, it is the preset's."""
    if values.max_minutes is not None or values.steps is not None or devices.has_gpus():
        return values.max_minutes or 0
    if run.cpu_minutes:
        log.info(
            "There is no GPU, so this run will end within %g minutes. `max_minutes` or `steps` changes that.",
            run.cpu_minutes,
        )
    return run.cpu_minutes


def _stepper(job: Job, workers: devices.Workers, precision: str) -> Stepper:
    """It trains a copy of the model of `job`, on the devices of the `workers` and in that `precision`."""
    with workers.strategy.scope():
        model = job.model.training_copy(precision)
    return Stepper(model, workers.strategy, job.dataset.train, job.run.batch_size, job.run.steps_per_call)


def _require_finite_loss(logs: dict[str, np.ndarray], steps_before: int, folder: RunFolder) -> None:
    bad = ~np.isfinite([values for name, values in logs.items() if name.endswith("loss")]).all(axis=0)
    if bad.any():
        raise diverged("The loss", steps_before + int(bad.argmax()) + 1, folder)
