"""A run's files. Whenever the process dies, what is on disk can be resumed."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from zoo import storage
from zoo.errors import InputError
from zoo.files import PARTIAL_PREFIX, atomic_write
from zoo.model import FORMAT_VERSION, Model, require_known_format

log = logging.getLogger(__name__)

_KEPT_CHECKPOINTS = 2
_LIBRARIES = ("d2gan-pbn-zoo", "tensorflow", "keras", "numpy")
# These may differ when a run is resumed.
_FREE = {"steps", "eval_every", "checkpoint_every", "steps_per_call", "strategy", "precision"}


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.model_file = self.path / "model.keras"

    def read_config(self) -> dict[str, Any]:
        try:
            config = json.loads(self.config_file.read_text(encoding="utf-8"))
            version = config["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.config_file} is not the config of a run.") from error
        require_known_format(version, f"The run {self.path}")
        return config

    @contextmanager
    def claimed(self, config: dict[str, Any]) -> Iterator[None]:
        """Holds the folder for one process, provided that it is new or has the same settings."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another run is using {self.path}. Stop it, or choose another --model_dir."
            ) from None
        with lock:
            self.require_same_settings(config)
            for abandoned in list(self.path.rglob(f"{PARTIAL_PREFIX}*")):
                shutil.rmtree(abandoned)
            yield

    def require_same_settings(self, config: dict[str, Any]) -> None:
        if not self.config_file.exists():
            if self.model_file.exists() or self.metrics_file.exists() or self.checkpoints():
                raise InputError(f"{self.path} holds results but no config.json. Choose another --model_dir.")
            return
        old, new = _flat(self.read_config()), _flat(json.loads(json.dumps(config)))
        changes = [
            f"{name} is {old[name]!r} there and {value!r} here"
            for name, value in new.items()
            if name not in _FREE and old.get(name, value) != value
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a run with other settings: {'; '.join(changes[:4])}. "
                "Repeat its settings to resume it, or choose another --model_dir."
            )

    def write_config(self, config: dict[str, Any]) -> None:
        versions = {name: metadata.version(name) for name in _LIBRARIES}
        whole = {"format_version": FORMAT_VERSION, **config, "versions": versions}
        with atomic_write(self.config_file) as partial:
            partial.write_text(json.dumps(whole, indent=2) + "\n", encoding="utf-8")

    def checkpoints(self) -> list[Path]:
        """Oldest first. Each is a whole model with its optimizers."""
        return sorted((self.path / "checkpoints").glob("step_*.keras"))

    def save_checkpoint(self, model: Model) -> None:
        path = self.path / "checkpoints" / f"step_{int(model.step.numpy()):09d}.keras"
        storage.save(model, path)
        for old in [other for other in self.checkpoints() if other <= path][:-_KEPT_CHECKPOINTS]:
            old.unlink()

    def restore(self, model: Model) -> bool:
        """Loads the newest checkpoint that is whole, if there is any."""
        for path in reversed(self.checkpoints()):
            if storage.is_whole(path):
                model.load_weights(path)
                return True
            log.warning("%s is damaged, so the checkpoint before it is used.", path)
        if self.checkpoints():
            raise InputError(
                f"Every checkpoint in {self.path} is damaged. To go on from its model.keras, "
                f"pass --init_from={self.path} with a new --model_dir."
            )
        return False

    def rewind_metrics(self, step: int) -> list[dict[str, Any]]:
        """Drops the lines after `step`, which will be written again, and returns the others."""
        text = self.metrics_file.read_text() if self.metrics_file.exists() else ""
        whole_lines = text.split("\n")[:-1]
        kept = [line for line in whole_lines if json.loads(line)["step"] <= step]
        with atomic_write(self.metrics_file) as partial:
            partial.write_text("".join(f"{line}\n" for line in kept))
        return [json.loads(line) for line in kept]

    def append_metrics(self, line: dict[str, Any]) -> None:
        with self.metrics_file.open("a") as file:
            file.write(json.dumps(line) + "\n")
            file.flush()
            os.fsync(file.fileno())


def _flat(config: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in config.items():
        flat |= value if isinstance(value, dict) else {name: value}
    return flat
