"""What the commands share: opening a model of the right kind, its inputs and an output file."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from trainers.run_folder import RunFolder
from zoo.data.inputs import read_inputs
from zoo.errors import InputError
from zoo.recognizer import Recognizer

log = logging.getLogger(__name__)


def run_config(name: str) -> dict[str, Any] | None:
    folder = RunFolder(name)
    return folder.read_config() if folder.config_file.is_file() else None


def load_kind(name: str, kinds: Any, requirement: str) -> Any:
    model = zoo.load(name, compile=False)
    if not isinstance(model, kinds):
        raise InputError(f"{requirement}, and {name} is a {type(model).__name__}.")
    return model


def output_file(name: str, flag: str = "output", endings: tuple[str, ...] = (".png", ".npy")) -> Path:
    path = Path(name).expanduser()
    if path.suffix.lower() not in endings:
        raise InputError(f"--{flag} must end in {' or '.join(endings)}, and {name} does not.")
    return path


def usable_inputs(
    paths: list[str], model: Recognizer, failures: list[str]
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Batches of names and inputs. A bad file is reported, added to `failures` and passed over."""
    for batch in read_inputs(paths, model.preprocessor):
        problems = [str(error) for error in batch.errors]
        if batch.names and batch.x[0].size != np.prod(model.example_shape):
            problems.append(
                f"{batch.names[0]} has {batch.x[0].size} values, and the model takes "
                f"{np.prod(model.example_shape)}."
            )
        elif batch.names:
            yield batch.names, batch.x
        for problem in problems:
            log.error("zoo: %s", problem)
        failures += problems
