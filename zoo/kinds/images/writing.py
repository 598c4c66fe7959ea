"""Images as a folder of PNG files."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from zoo.core import pictures
from zoo.core.errors import InputError
from zoo.core.files import atomic_folder


def write_folder(batches: Iterable[np.ndarray], folder: Path, count: int) -> None:
    """Writes `count` images from `batches` to `folder`, in place of any that were written there before."""
    for path in folder.iterdir() if folder.exists() else ():
        if not (path.name.startswith(".") or (path.stem.isdecimal() and pictures.is_ours(path))):
            raise InputError(
                f"`output` names the folder {folder}, which holds {path.name}. Choose a new or an empty one."
            )
    digits = max(len(str(count - 1)), 6)
    with atomic_folder(folder, replacing="[0-9]*.png") as partial:
        for number, image in enumerate(itertools.chain.from_iterable(batches)):
            pixels = image[..., 0] if image.shape[2:] == (1,) else image
            pictures.write_png(pixels, partial / f"{number:0{digits}d}.png")
