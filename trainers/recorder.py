"""Decides what a run leaves in its folder, and in which order."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from trainers.board import Board
from trainers.job import Job
from trainers.run_folder import RunFolder
from zoo import storage
from zoo.core import pictures
from zoo.model import Model

SCORE = "validation_score"

Line = dict[str, Any]


class Recorder:
    """Writes in an order that survives a kill: the model, then its line, then the checkpoint.

    Resuming drops the lines after the checkpoint, and then repeats those steps exactly. `copy` is
    the float32 model that gets finalised and saved, so that neither disturbs training.
    """

    def __init__(self, job: Job, folder: RunFolder) -> None:
        self.job, self.folder, self.copy = job, folder, job.model
        self._board = Board(folder.path / "tensorboard")
        self._since_last_line: dict[str, list[float]] = defaultdict(list)
        step = int(self.copy.step.numpy())
        folder.drop_checkpoints_after(step)
        self._kept = self._line_of_model_file(folder.rewind_metrics(step))

    def record(self, model: Model, logs: dict[str, np.ndarray], log: bool, checkpoint: bool) -> None:
        """Notes the latest `logs` of `model`. It writes a line if `log`, and saves if `checkpoint`."""
        for name, values in logs.items():
            self._since_last_line[name] += values.tolist()
        step = int(model.step.numpy())
        evaluate = self.job.evaluates_at(step)
        if not (log or checkpoint or evaluate):
            return
        line = {"step": step, **_finite({name: np.mean(v) for name, v in self._since_last_line.items()})}
        self._since_last_line.clear()
        if evaluate or (checkpoint and SCORE not in self._kept):
            self._copy_from(model)
            line = self._offer_copy(line, evaluate)
        self.folder.append_metrics(line)
        self._board.add_scalars(step, {name: value for name, value in line.items() if name != "step"})
        if checkpoint:
            self._copy_from(model)
            self.folder.save_checkpoint(self.copy)

    def summary(self, model: Model) -> Line:
        """Where the kept model is, and its line. If that file was lost, `model` takes its place."""
        if not self._kept:
            self._copy_from(model)
            self._offer_copy({"step": int(model.step.numpy())}, evaluate=False)
        return {"model": str(self.folder.model_file), **self._kept}

    def _offer_copy(self, line: Line, evaluate: bool) -> Line:
        """Keeps the copy if it is the best so far, or if the kept model has no score."""
        self.job.finalize(self.copy)
        self._require_finite_copy()
        if evaluate:
            line = line | self._validate_copy()
        if SCORE not in self._kept or _rank(line) >= _rank(self._kept):
            storage.save(self.copy, self.folder.model_file)
            self._kept = line
        picture = self.job.picture(self.copy)
        pictures.save(picture, self.folder.picture_file(line["step"]))
        self._board.add_picture(line["step"], self.folder.picture_file(line["step"]))
        return line

    def _line_of_model_file(self, lines: list[Line]) -> Line:
        """The file is asked for its step, since a kill can leave it ahead of the lines."""
        if not (self.folder.model_file.exists() and storage.is_whole(self.folder.model_file)):
            return {}
        self.copy.load_weights(self.folder.model_file)
        step = int(self.copy.step.numpy())
        line = next((line for line in lines if line["step"] == step), {"step": step})
        if not self.job.run.eval_every:
            return {name: value for name, value in line.items() if name != SCORE}
        competed = self.job.evaluates_at(step) or any(SCORE in other for other in lines)
        return line | self._validate_copy() if competed and SCORE not in line else line

    def _validate_copy(self) -> Line:
        return _finite({f"validation_{name}": v for name, v in self.job.validate(self.copy).items()})

    def _copy_from(self, model: Model) -> None:
        self.copy.take_state(model)
        self._require_finite_copy()

    def _require_finite_copy(self) -> None:
        """A step's loss comes before its update, so it can be finite when the new weights are not."""
        if not all(np.isfinite(variable.numpy()).all() for variable in self.copy.training_state()):
            raise diverged("The weights", int(self.copy.step.numpy()), self.folder)


def diverged(what: str, step: int, folder: RunFolder) -> FloatingPointError:
    """The error for the run in `folder`, where `what` stopped being finite at `step`."""
    kept = f"{folder.model_file} is the last good model. " if folder.model_file.exists() else ""
    return FloatingPointError(
        f"{what} stopped being finite at step {step}. {kept}"
        "Try a lower --learning_rate, with a new --model_dir. In a PBN, a layer's weights may have "
        "lost rank: try smaller --widths."
    )


def _rank(line: Line) -> tuple[float, int]:
    """Of two models with the same score, the earlier one wins."""
    return line.get(SCORE, -math.inf), -line["step"]


def _finite(figures: dict[str, Any]) -> Line:
    """JSON has no NaN."""
    return {name: np.asarray(value).item() for name, value in figures.items() if math.isfinite(value)}
