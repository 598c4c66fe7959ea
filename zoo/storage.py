"""Opens a model by any of its names, and saves one whole or not at all."""

import io
import json
import os
import zipfile
import zlib
from pathlib import Path

import keras

from zoo.core.errors import InputError
from zoo.core.files import atomic_write
from zoo.model import Model

PRETRAINED = Path(__file__).with_name("pretrained")


def pretrained_names() -> list[str]:
    """The models that ship in the package."""
    return sorted(path.stem for path in PRETRAINED.glob("*.keras"))


def card(name: str) -> str:
    """A pretrained model's data, command, scores and limits."""
    return (PRETRAINED / f"{name}.md").read_text(encoding="utf-8")


def locate(model: str | os.PathLike) -> Path:
    """The .keras file of a run folder, of a pretrained name, or that file itself."""
    path = Path(model).expanduser()
    if (path / "config.json").is_file():
        if not (path / "model.keras").is_file():
            raise InputError(f"The run {path} has no model.keras yet. Train it further.")
        return path / "model.keras"
    if path.is_file():
        return path
    if str(model) in pretrained_names():
        return PRETRAINED / f"{model}.keras"
    raise InputError(
        f"{model} is not a run folder, a .keras file or a pretrained model ({', '.join(pretrained_names())})."
    )


def load(model: str | os.PathLike, compile: bool = True) -> Model:
    """Opens a run folder, a .keras file or a pretrained name, in Keras's safe mode.

    Args:
        model: Its path or name.
        compile: Whether to restore its optimizers too, for training on.

    Example:
        >>> zoo.load("d2gan_mnist").sample(16)
    """
    path = locate(model)
    if not is_whole(path):
        raise InputError(f"{path} is not a .keras file, or it is damaged.")
    try:
        loaded = keras.saving.load_model(path, compile=compile)
    except (TypeError, ValueError) as error:
        raise _innermost(error, path) from error
    if not isinstance(loaded, Model):
        raise InputError(
            f"{path} holds a {type(loaded).__name__}, which is not one of the zoo's models. "
            "zoo.PBN.from_classifier and zoo.D2GAN take Keras networks."
        )
    return loaded


def format_version(model: str | os.PathLike) -> int:
    """The format of the release that saved `model`, which is any name that `load` takes."""
    with zipfile.ZipFile(locate(model)) as archive:
        return json.loads(archive.read("config.json"))["config"]["format_version"]


def save(model: keras.Model, path: Path) -> None:
    """Writes `model` to `path`, whole or not at all."""
    with atomic_write(path) as partial:
        model.save(partial)


def is_whole(path: Path) -> bool:
    """Whether every part of a .keras file matches its checksum."""
    content = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            return archive.testzip() is None and {"config.json", "model.weights.h5"} <= {*archive.namelist()}
    # A damaged header can claim another compression, a password or an offset outside the file.
    except zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError, OSError:
        return False


def _innermost(error: BaseException, path: Path) -> InputError:
    """Keras wraps an error once for each layer that holds the culprit, with its whole config."""
    while error.__context__ is not None:
        error = error.__context__
    return InputError(f"{path} can't be opened. {str(error).splitlines()[0]}")
