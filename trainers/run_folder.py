"""A run's files. Whenever the process dies, what is on disk can be resumed."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from zoo import storage
from zoo.core.errors import InputError
from zoo.core.files import PARTIAL_PREFIX, atomic_write
from zoo.data.dataset import Dataset
from zoo.data.record import Record
from zoo.formats import FORMAT_VERSION, migrated_run
from zoo.model import Model

log = logging.getLogger(__name__)

_KEPT_CHECKPOINTS = 2
_LIBRARIES = ("d2gan-pbn-zoo", "tensorflow", "keras", "numpy")
# These may differ when a run is resumed.
_FREE = {
    "steps",
    "eval_every",
    "checkpoint_every",
    "steps_per_call",
    "strategy",
    "precision",
    "extractor",
    "flags",
    "max_minutes",
    "cpu_minutes",
    "fitted",
}

Config = dict[str, Any]


class RunFolder:
    """The folder at `path`, which need not exist yet."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.model_file = self.path / "model.keras"
        self._record, self._inherited = self.path / "splits.npz", self.path / "inherited.npz"
        self._checkpoints, self._pictures = self.path / "checkpoints", self.path / "samples"

    def picture_file(self, step: int) -> Path:
        """Where the picture of `step` lies."""
        return self._pictures / f"step_{step:09d}.png"

    def read_config(self) -> Config:
        """The stored config, in today's format."""
        try:
            config = json.loads(self.config_file.read_text(encoding="utf-8"))
            return migrated_run(config, f"The run {self.path}")
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.config_file} is not the config of a run.") from error

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for one process."""
        if self.path.is_file():
            raise InputError(f"--model_dir must be a folder, and {self.path} is a file.")
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another run is using {self.path}. Stop it, or choose another --model_dir."
            ) from None
        with lock:
            for folder in (self.path, self._checkpoints, self._pictures):
                for abandoned in list(folder.glob(f"{PARTIAL_PREFIX}*")):
                    shutil.rmtree(abandoned)
            try:
                yield
            finally:
                # A command that was refused before it wrote anything leaves nothing behind.
                if is_new and {path.name for path in self.path.iterdir()} <= {".lock"}:
                    shutil.rmtree(self.path)

    def require_same_run(self, config: Config) -> None:
        """Refuses another `config` than the stored one, unless that attempt left no results."""
        old = _leaves(self.read_config()) if self.config_file.exists() else None
        if not self.has_results():
            return
        if old is None:
            raise InputError(f"{self.path} holds results but no config.json. Choose another --model_dir.")
        # A setting that `old` lacks came with a later release, and is no change.
        new = _leaves(json.loads(json.dumps(config))).items()
        self._refuse([f"{k} is {old[k]!r} there and {v!r} here" for k, v in new if old.get(k, v) != v])

    def require_same_flags(self, given: Config) -> None:
        """Refuses the `given` flags if they differ from the stored settings, or leave one out."""
        stored = self.read_config().get("flags", {})
        self.require_same_run({name: value for name, value in given.items() if stored.get(name) != value})
        left_out = {name: value for name, value in _leaves(stored).items() if name not in given}
        self._refuse([f"{k} is {v!r} there and left out here" for k, v in left_out.items()])

    def _refuse(self, changes: list[str]) -> None:
        if changes:
            raise InputError(
                f"{self.path} holds a run with other settings: {'; '.join(changes[:4])}. "
                "Repeat its settings to resume it, or choose another --model_dir."
            )

    def read_record(self) -> Record | None:
        """Which example went to which split. Runs of release 0.1.0, and on generated data, have none."""
        return Record.read(self._record) if self._record.exists() else None

    def read_inherited(self) -> Record | None:
        """What the models that this run's was made from had seen."""
        return Record.read(self._inherited) if self._inherited.exists() else None

    def require_same_data(self, dataset: Dataset) -> None:
        """Refuses a `dataset` that differs from the record that it was split by."""
        if dataset.changes:
            raise InputError(
                f"The data has changed since {self.path} was trained: {'; '.join(dataset.changes)}. "
                f"Restore it, or choose another --model_dir. --init_from={self.path} reuses the weights."
            )

    def has_results(self) -> bool:
        """An attempt that left no results binds nobody, since its command may have been a mistake."""
        return bool(self.model_file.exists() or self.checkpoints() or self._metrics_text())

    def write_config(self, config: Config, dataset: Dataset) -> None:
        """Stores `config`, and the records of `dataset`."""
        for record, path in ((dataset.record, self._record), (dataset.earlier, self._inherited)):
            record.write(path) if record else path.unlink(missing_ok=True)
        versions = {name: metadata.version(name) for name in _LIBRARIES}
        whole = {"format_version": FORMAT_VERSION, **config, "versions": versions}
        with atomic_write(self.config_file) as partial:
            partial.write_text(json.dumps(whole, indent=2) + "\n", encoding="utf-8")

    def checkpoints(self) -> list[Path]:
        """Oldest first. Each is a whole model with its optimizers."""
        return sorted(self._checkpoints.glob("step_*.keras"))

    def save_checkpoint(self, model: Model) -> None:
        """Saves `model` with its optimizers, and deletes all but the newest checkpoints."""
        path = self.checkpoint_file(int(model.step.numpy()))
        storage.save(model, path)
        for old in [other for other in self.checkpoints() if other <= path][:-_KEPT_CHECKPOINTS]:
            old.unlink()

    def drop_checkpoints_after(self, step: int) -> None:
        """These were passed over as damaged. Left there, they would crowd out whole ones."""
        for path in self.checkpoints():
            if path > self.checkpoint_file(step):
                path.unlink()

    def newest_model(self) -> Model | None:
        """The model of the newest checkpoint that is whole, if there is any."""
        for path in reversed(self.checkpoints()):
            if storage.is_whole(path):
                return storage.load(path, compile=False)
            log.warning("%s is damaged, so the checkpoint before it is used.", path)
        if self.checkpoints():
            raise InputError(
                f"Every checkpoint in {self.path} is damaged. To go on from its model.keras, "
                f"pass --init_from={self.path} with a new --model_dir."
            )
        return None

    def rewind_metrics(self, step: int) -> list[dict[str, Any]]:
        """Drops the lines after `step`, which will be written again, and returns the others."""
        text = self._metrics_text()
        lines = [line for line in _whole_lines(text) if line["step"] <= step]
        if (kept := "".join(f"{json.dumps(line)}\n" for line in lines)) != text:
            with atomic_write(self.metrics_file) as partial:
                partial.write_text(kept)
        return lines

    def append_metrics(self, line: dict[str, Any]) -> None:
        """Adds `line` to metrics.jsonl."""
        with self.metrics_file.open("a") as file:
            file.write(json.dumps(line) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def checkpoint_file(self, step: int) -> Path:
        """Where the checkpoint of `step` lies."""
        return self._checkpoints / f"step_{step:09d}.keras"

    def _metrics_text(self) -> str:
        return self.metrics_file.read_text(errors="replace") if self.metrics_file.exists() else ""


def _whole_lines(text: str) -> Iterator[dict[str, Any]]:
    """A full disk or a power cut can tear a line."""
    for line in text.splitlines():
        with suppress(ValueError):
            yield json.loads(line)


def _leaves(config: Config) -> Config:
    """All values that bind a resumed run, by their own names, however deep they lie."""
    leaves: Config = {}
    for name, value in config.items():
        if name not in _FREE:
            leaves |= _leaves(value) if isinstance(value, dict) else {name: value}
    return leaves
