"""The preprocessor of plain numbers."""

import math
from collections.abc import Callable, Iterable
from typing import ClassVar

import keras
import numpy as np

from zoo.core import pictures
from zoo.core.errors import InputError
from zoo.kinds.base import Decoded, Preprocessor
from zoo.kinds.vectors import scores
from zoo.metrics.row_picture import side_by_side


@keras.saving.register_keras_serializable("zoo")
class Vectors(Preprocessor):
    """Numbers that are taken as they are, in `example_shape`. It is empty until the data is known."""

    noun, usual_samples, most_in_picture = "vectors", 5000, math.inf
    generator_metrics: ClassVar = scores.METRICS

    @property
    def column_names(self) -> list[str]:
        return [str(place) for place in range(math.prod(self.example_shape))]

    def sized_for(self, originals: Iterable[Decoded]) -> Vectors:
        shape = next(iter(originals)).values.shape
        # Rows of any other shape are refused when they are read.
        return Vectors(shape if len(shape) == 1 else ())

    def array_reader(
        self, shape: tuple[int, ...], pieces: Iterable[np.ndarray], name: str
    ) -> Callable[[np.ndarray], np.ndarray]:
        if not self.example_shape:
            raise InputError(
                f"{name} has shape {shape}, but this model takes vectors. "
                "Reshape it to [N, D]: x.reshape(len(x), -1)."
            )
        return reshaper(shape, self, name)

    def picture(
        self, x: np.ndarray, real: np.ndarray | None = None, columns: int | None = None
    ) -> np.ndarray:
        """Points and histograms. Examples with more axes are drawn as images."""
        if x.ndim == 2:
            return pictures.render(side_by_side(real, x))
        return pictures.grid(np.interp(x, (np.nanmin(x), np.nanmax(x)), (0, 255)), columns)

    def comparison_picture(self, real: np.ndarray, *versions: np.ndarray) -> np.ndarray:
        return self.picture(versions[-1], real)


def reshaper(shape: tuple[int, ...], kind: Preprocessor, name: str) -> Callable[[np.ndarray], np.ndarray]:
    """Gives the rows of the array `name` their `kind`'s shape. They may be flat, or lack an axis of one."""
    found, wanted = ([n for n in each if n != 1] for each in (shape[1:], kind.example_shape))
    if found not in (wanted, [math.prod(wanted)]):
        raise InputError(
            f"{name} has shape {shape}, but this model takes {kind.noun} of shape {kind.example_shape}."
        )
    return lambda x: x.reshape(-1, *kind.example_shape)
