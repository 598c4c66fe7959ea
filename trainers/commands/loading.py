"""What the commands share: opening a model of the right kind, and its inputs."""

import logging
from collections.abc import Iterator

import numpy as np

import zoo
from zoo.core.errors import InputError
from zoo.data.inputs import read_inputs
from zoo.model import Model
from zoo.recognition.recognizer import Recognizer

log = logging.getLogger(__name__)


def load_kind[M: Model](name: str, kinds: type[M] | tuple[type[M], ...], requirement: str) -> M:
    """The model `name`. If it is of none of the classes `kinds`, the error states the `requirement`."""
    model = zoo.load(name, compile=False)
    if not isinstance(model, kinds):
        raise InputError(f"{requirement}, and {name} is a {type(model).__name__}.")
    return model


def usable_inputs(
    paths: list[str], model: Recognizer, failures: list[str]
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Batches of names and inputs. A bad file is reported, added to `failures` and passed over."""
    for batch in read_inputs(paths, model.reader):
        if batch.names:
            yield batch.names, batch.x
        for error in batch.errors:
            log.error("zoo: %s", error)
            failures.append(str(error))
