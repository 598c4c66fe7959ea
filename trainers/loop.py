"""The one training loop. It owns devices, checkpoints, logs and progress; a model owns its maths."""

import json
import logging
import math
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from absl import flags
from tqdm import tqdm

import zoo
from trainers import devices, pictures
from trainers.data_spec import DataSpec
from trainers.run_folder import RunFolder
from trainers.stepper import Stepper
from zoo import storage
from zoo.data.examples import Dataset, Examples
from zoo.errors import InputError
from zoo.model import Model

log = logging.getLogger(__name__)

SCORE = "validation_score"
_LOG_EVERY = 100


@dataclass(frozen=True)
class Job:
    """All that the loop knows about a kind of model."""

    kind: str
    preset: Any
    spec: DataSpec
    dataset: Dataset
    build: Callable[[], Model]
    finalize_on: Examples
    validate: Callable[[Model], dict[str, float]]
    """Figures for the log. The model with the highest "score" among them is kept."""
    picture: Callable[[Model], np.ndarray]


def train(values: flags.FlagValues, make_job: Callable[[], Job]) -> None:
    strategy = devices.make_strategy(values.strategy)
    job, folder, chief = make_job(), RunFolder(values.model_dir), devices.is_chief(strategy)
    preset, total = job.preset, job.preset.total_steps
    precision = devices.resolve_precision(values.precision, preset.gains_from_bfloat16)
    checkpoint_every = values.checkpoint_every or preset.eval_every or 1000
    config = _config(job, values, precision=precision, checkpoint_every=checkpoint_every)

    with folder.claimed(config) if chief else nullcontext():
        # `copy` is float32 and on one device. It is what gets adapted, finalised and saved.
        copy = _build(job, "float32")
        if not folder.restore(copy):
            if values.init_from:
                copy.init_from(zoo.load(values.init_from, compile=False))
            copy.adapt(job.dataset.train)
        step = int(copy.step.numpy())
        if step > total:
            raise InputError(f"{folder.path} is at step {step} already, past what --steps asks for.")
        with strategy.scope():
            model = _build(job, precision)
        _assign(model, copy)
        stepper = Stepper(model, strategy, job.dataset.train, preset.batch_size, preset.steps_per_call)
        if stepper.mean_over_workers(step) != step:
            raise InputError("The workers found different checkpoints. They must share --model_dir.")
        recorder = _Recorder(job, folder, config, model, copy) if chief else None
        log.info(
            "Training on %d examples, on %d device(s) in %s, from step %d to %d.",
            *(len(job.dataset.train), strategy.num_replicas_in_sync, precision, step, total),
        )

        log_every = max(_LOG_EVERY, preset.steps_per_call)
        periods = [n for n in (preset.steps_per_call, log_every, checkpoint_every, preset.eval_every) if n]
        with _signals_noted() as signals, _progress(step, total, shown=chief) as progress:
            stopping = False
            while step < total and not stopping:
                count = min(total - step, *(period - step % period for period in periods))
                logs = stepper.run(step, count)
                _require_finite(logs, step, folder)
                step += count
                progress.set_postfix({name: v.mean() for name, v in logs.items()}, refresh=False)
                progress.update(count)
                stopping = stepper.mean_over_workers(len(signals)) > 0
                due = stopping or step == total or step % checkpoint_every == 0
                if recorder:
                    recorder.record(step, logs, log=step % log_every == 0, checkpoint=due)
        if step < total:
            log.info("Stopped and saved at step %d. The same command resumes.", step)
            sys.exit(128 + (signals[0] if signals else signal.SIGTERM))
        if recorder:
            print(json.dumps(recorder.summary()))


class _Recorder:
    """Writes in an order that survives a kill: the model, then its line, then the checkpoint.

    Resuming drops the lines after the checkpoint, and then repeats those steps exactly.
    """

    def __init__(
        self, job: Job, folder: RunFolder, config: dict[str, Any], model: Model, copy: Model
    ) -> None:
        self.job, self.folder, self.model, self.copy = job, folder, model, copy
        folder.write_config(config)
        lines = folder.rewind_metrics(int(copy.step.numpy()))
        scored = [line for line in lines if SCORE in line and job.preset.eval_every]
        self.best = max(scored, key=lambda line: line[SCORE], default=None)
        self.pending: dict[str, list[float]] = defaultdict(list)
        self.board = tf.summary.create_file_writer(str(folder.path / "tensorboard"))

    def record(self, step: int, logs: dict[str, np.ndarray], log: bool, checkpoint: bool) -> None:
        for name, values in logs.items():
            self.pending[name] += values.tolist()
        preset = self.job.preset
        in_main_phase = step > preset.total_steps - preset.steps
        evaluate = bool(preset.eval_every) and (
            step == preset.total_steps or (in_main_phase and step % preset.eval_every == 0)
        )
        if not (log or checkpoint or evaluate):
            return
        line = {"step": step, **{name: float(np.mean(v)) for name, v in self.pending.items()}}
        self.pending.clear()
        if evaluate or (checkpoint and self.best is None):
            self._offer_model(line, evaluate)
        self.folder.append_metrics(line)
        with self.board.as_default(step):
            for name in line.keys() - {"step"}:
                tf.summary.scalar(name, line[name])
        if checkpoint:
            _assign(self.copy, self.model)
            self.folder.save_checkpoint(self.copy)
            self.board.flush()

    def _offer_model(self, line: dict[str, Any], evaluate: bool) -> None:
        """Keeps the model if it is the best so far, or if none has a score yet."""
        _assign(self.copy, self.model)
        self.copy.finalize(self.job.finalize_on)
        figures = self.job.validate(self.copy) if evaluate else {}
        line |= {f"validation_{name}": v for name, v in figures.items() if math.isfinite(v)}
        if self.best is None or line.get(SCORE, -math.inf) > self.best[SCORE]:
            storage.save(self.copy, self.folder.model_file)
            self.best = line if SCORE in line else None
        picture = self.job.picture(self.copy)
        pictures.save(picture, self.folder.path / "samples" / f"step_{line['step']:09d}.png")
        with self.board.as_default(line["step"]):
            tf.summary.image("samples", picture[None])

    def summary(self) -> dict[str, Any]:
        self.board.close()
        kept = self.best or {"step": self.job.preset.total_steps}
        return {"model": str(self.folder.model_file), **kept}


def _config(job: Job, values: flags.FlagValues, **resolved: Any) -> dict[str, Any]:
    dataset = job.dataset
    sizes = {f"{part}_examples": len(getattr(dataset, part)) for part in ("train", "validation", "test")}
    return {
        "model": job.kind,
        "recipe": values.recipe,
        "init_from": values.init_from,
        "settings": {**asdict(job.preset), "data": job.spec.data},
        "source": {**asdict(job.spec), "classes": dataset.classes},
        "examples": {**sizes, "skipped_files": dataset.skipped},
        "strategy": values.strategy,
        **resolved,
    }


def _build(job: Job, precision: str) -> Model:
    keras.utils.set_random_seed(job.preset.seed)
    keras.config.set_dtype_policy(precision)
    try:
        model = job.build()
    finally:
        keras.config.set_dtype_policy("float32")
    model.compile()
    return model


def _assign(target: Model, source: Model) -> None:
    for into, variable in zip(target.training_state(), source.training_state(), strict=True):
        into.assign(variable.numpy())


def _require_finite(logs: dict[str, np.ndarray], first_step: int, folder: RunFolder) -> None:
    bad = ~np.isfinite([values for name, values in logs.items() if name.endswith("loss")]).all(axis=0)
    if bad.any():
        kept = f"{folder.model_file} is the last good model. " if folder.model_file.exists() else ""
        raise FloatingPointError(
            f"The loss stopped being finite at step {first_step + bad.argmax() + 1}. {kept}"
            "Try a lower --learning_rate. In a PBN, a layer's weights may have lost rank: "
            "try smaller --widths."
        )


def _progress(step: int, total: int, shown: bool) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(initial=step, total=total, unit="step", mininterval=interval, disable=not shown)


@contextmanager
def _signals_noted() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM are noted, so that the loop can save. A second one acts at once."""
    noted: list[int] = []

    def note(number: int, _: Any) -> None:
        noted.append(number)
        signal.signal(number, usual[number])

    usual = {int(n): signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield noted
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
