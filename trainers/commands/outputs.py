"""Where a command may write. It never replaces one of its inputs, or a picture of the user's."""

import os
from collections.abc import Iterable
from pathlib import Path

from trainers import provenance
from zoo.core import pictures
from zoo.core.errors import InputError


def output_file(
    name: str, flag: str = "output", endings: tuple[str, ...] = (".png", ".npy"), inputs: Iterable[str] = ()
) -> Path:
    """The file `name`, which `flag` gave. It has one of `endings`, and is none of `inputs` and in none."""
    path = Path(name).expanduser()
    if ending(name) not in endings:
        choices = ", ".join("/ for a folder" if each == "/" else each for each in endings)
        raise InputError(f"--{flag} must end in {' or '.join(choices.rsplit(', ', 1))}, and {name} does not.")
    if ending(name) == "/" and path.is_file():
        raise InputError(f"--{flag} names a folder, and {path} is a file.")
    if not path.is_file() or not path.stat().st_size:
        return path
    for given in (Path(each).expanduser() for each in inputs):
        if given.exists() and path.samefile(given):
            raise InputError(f"--{flag} names {name}, which is an input. Choose another name.")
    if ending(name) in (".png", ".gif") and not pictures.is_ours(path):
        raise InputError(
            f"--{flag} names {name}, a picture that zoo did not draw. Delete it, or choose another name."
        )
    return path


def ending(name: str) -> str:
    """The ending of the file `name` in lower case, or "/" for a folder."""
    path = Path(name).expanduser()
    return "/" if name.endswith(("/", os.sep)) or path.is_dir() else path.suffix.lower()


def training_files(model: str) -> list[str]:
    """The sources that the run of `model` needs in order to be resumed and evaluated."""
    source = run.read_config()["source"] if (run := provenance.run_of(model)) else {}
    return [source[name] for name in ("data", "validation_data") if source.get(name)]
