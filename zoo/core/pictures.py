"""Draws grids of images and confusion matrices, each as uint8 [H, W, 3]."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, PngImagePlugin

from zoo.core.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SMALLEST_TILE, _MOST_NAMED_CLASSES = 56, 40
_GAP, _FRAME_MS = 24, 50
_SOFTWARE = "d2gan-pbn-zoo"


def grid(images: np.ndarray, columns: int | None = None) -> np.ndarray:
    """`images`, with pixels from 0 to 255, in that many `columns` or in a square. NaN comes out grey."""
    images = images.reshape(*np.atleast_3d(images).shape[:3], -1)
    count, height = images.shape[:2]
    columns = columns or math.ceil(math.sqrt(count))
    zoom = math.ceil(_SMALLEST_TILE / height)
    tiles = np.nan_to_num(images, nan=128).round().clip(0, 255).astype(np.uint8)
    tiles = tiles[..., [0, 1, 2] if tiles.shape[3] >= 3 else [0, 0, 0]].repeat(zoom, 1).repeat(zoom, 2)
    tiles = np.pad(tiles, [(0, -count % columns), (1, 1), (1, 1), (0, 0)], constant_values=255)
    return np.vstack([np.hstack(row) for row in tiles.reshape(-1, columns, *tiles.shape[1:])])


def confusion(matrix: Sequence[Sequence[int]], classes: Sequence[str]) -> np.ndarray:
    """A `matrix` of counts, with a row for each true class of `classes` and a column for each answer."""
    counts, side = np.array(matrix), 2.5 + 0.35 * min(len(classes), _MOST_NAMED_CLASSES)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure = new_figure(side, side)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation_stage="data")
    axes.set(xlabel="predicted", ylabel="true")
    if len(classes) > _MOST_NAMED_CLASSES:
        return render(figure)
    axes.set_xticks(range(len(classes)), classes, rotation=90, parse_math=False)
    axes.set_yticks(range(len(classes)), classes, parse_math=False)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)
    return render(figure)


def new_figure(width: float, height: float, layout: str = "tight") -> Figure:
    """A figure of that `width`, `height` and `layout`. Matplotlib is slow to load, so it waits until now."""
    from matplotlib.figure import Figure

    return Figure((width, height), layout=layout)  # type: ignore[arg-type]


def render(figure: Figure) -> np.ndarray:
    """The pixels of a Matplotlib `figure`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def side_by_side(*pictures: np.ndarray) -> np.ndarray:
    """`pictures` of one height, with a white gap between them."""
    padded = [np.pad(each, [(0, 0), (_GAP, 0), (0, 0)], constant_values=255) for each in pictures]
    return np.hstack(padded)[:, _GAP:]


def save(picture: np.ndarray, path: Path) -> None:
    """Writes `picture` to `path`, whole or not at all."""
    with atomic_write(path) as partial:
        write_png(picture, partial)


def write_png(picture: np.ndarray, path: Path) -> None:
    """Writes `picture` to `path` as a PNG file that `is_ours` knows."""
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", _SOFTWARE)
    Image.fromarray(picture).save(path, "PNG", pnginfo=text)


def save_animation(frames: Iterable[np.ndarray], path: Path) -> None:
    """Writes the pictures `frames` to `path`, as a GIF file that loops and that `is_ours` knows."""
    first, *others = map(Image.fromarray, frames)
    with atomic_write(path) as partial:
        first.save(
            partial, "GIF", save_all=True, append_images=others, duration=_FRAME_MS, loop=0, comment=_SOFTWARE
        )


def is_ours(path: Path) -> bool:
    """Whether we drew the file at `path`, so that writing over it destroys nothing of the user's."""
    try:
        with Image.open(path, formats=["PNG", "GIF"]) as image:
            return image.info.get("Software") == _SOFTWARE or image.info.get("comment") == _SOFTWARE.encode()
    except OSError, ValueError, Image.DecompressionBombError:
        return False
