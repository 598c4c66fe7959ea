"""The one training loop. It owns devices, checkpoints, logs and progress; a model owns its maths."""

import json
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from absl import flags
from tqdm import tqdm

import zoo
from trainers import devices, interrupts
from trainers.job import Job, copy_state
from trainers.recorder import Recorder, diverged
from trainers.run_folder import RunFolder
from trainers.stepper import Stepper
from zoo.errors import InputError
from zoo.model import Model

log = logging.getLogger(__name__)

_LOG_EVERY = 100
_FEWEST_STEPS_TO_CHECKPOINT = 1000
_CALLS_TO_CHECKPOINT = 60


def train(values: flags.FlagValues, make_job: Callable[[], Job]) -> None:
    """Trains, or resumes, the run in --model_dir, and prints the kept model's line."""
    workers = devices.Workers(values.strategy)
    job, folder = make_job(), RunFolder(values.model_dir)
    preset, total = job.preset, job.preset.total_steps
    precision = devices.resolve_precision(values.precision, preset.gains_from_bfloat16)
    about_a_minute = max(_FEWEST_STEPS_TO_CHECKPOINT, _CALLS_TO_CHECKPOINT * preset.steps_per_call)
    checkpoint_every = values.checkpoint_every or preset.eval_every or about_a_minute
    chosen = {name: values[name].value for name in ("recipe", "init_from", "strategy")}
    config = job.config() | chosen | {"precision": precision, "checkpoint_every": checkpoint_every}

    with (
        workers.lost_contact_explained(),
        interrupts.full_disk_explained(folder.path),
        folder.claimed(config) if workers.is_chief else nullcontext(),
    ):
        workers.require_same(config, "settings. Give each the same flags, data and --precision")
        start = _starting_point(job, folder, values.init_from)
        step = int(start.step.numpy())
        workers.require_same(step, "checkpoints. They must share --model_dir")
        with workers.strategy.scope():
            model = job.compiled_model(precision)
        copy_state(start, model)
        stepper = Stepper(
            model, workers.strategy, job.dataset.train, preset.batch_size, preset.steps_per_call
        )

        if workers.is_chief and step < total:
            folder.write_config(config)
        recorder = Recorder(job, folder, start) if workers.is_chief else None
        log.info(
            "Training on %d examples, on %d device(s) in %s, from step %d to %d.",
            *(len(job.dataset.train), workers.strategy.num_replicas_in_sync, precision, step, total),
        )

        log_every = max(_LOG_EVERY, preset.steps_per_call)
        periods = [n for n in (preset.steps_per_call, log_every, checkpoint_every, preset.eval_every) if n]
        with interrupts.signals_noted() as signals, _progress(step, total, workers.is_chief) as progress:
            stopping = False
            while step < total and not stopping:
                count = min(total - step, *(period - step % period for period in periods))
                logs = stepper.run(step, count)
                _require_finite_loss(logs, step, folder)
                step += count
                progress.set_postfix({name: v.mean() for name, v in logs.items()}, refresh=False)
                progress.update(count)
                stopping = workers.any(bool(signals))
                if recorder:
                    due = stopping or step == total or step % checkpoint_every == 0
                    recorder.record(model, logs, log=step % log_every == 0, checkpoint=due)
            # A worker that left now would take the chief down before it had saved.
            workers.wait()

        if step < total:
            log.info("Stopped and saved at step %d. The same command resumes.", step)
            sys.exit(128 + (signals[0] if signals else signal.SIGTERM))
        if recorder:
            print(json.dumps(recorder.summary(model)))


def _starting_point(job: Job, folder: RunFolder, init_from: str | None) -> Model:
    """The newest checkpoint, or else a new model adapted to the data. It is float32, on one device."""
    model = job.compiled_model()
    if not folder.restore(model):
        if init_from:
            model.init_from(zoo.load(init_from, compile=False))
        model.adapt(job.dataset.train)
    if (step := int(model.step.numpy())) > job.preset.total_steps:
        raise InputError(f"{folder.path} is at step {step} already, past what --steps asks for.")
    return model


def _require_finite_loss(logs: dict[str, np.ndarray], steps_before: int, folder: RunFolder) -> None:
    bad = ~np.isfinite([values for name, values in logs.items() if name.endswith("loss")]).all(axis=0)
    if bad.any():
        raise diverged("The loss", steps_before + int(bad.argmax()) + 1, folder)


def _progress(step: int, total: int, shown: bool) -> tqdm:
    """A bar in a terminal. In a log file, a line every half minute."""
    as_lines = {"mininterval": 30, "bar_format": "Step {n} of {total}, {remaining} left{postfix}\n"}
    style = {"mininterval": 0.2} if sys.stderr.isatty() else as_lines
    return tqdm(initial=step, total=total, unit="step", disable=not shown, **style)
