"""The questions that every kind of data answers."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core.arrays import check_numeric, write_npy
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.keyed import Keys
from zoo.kinds.augmenter import Augmenter
from zoo.kinds.metric import Draw, Metric, drawn


class Decoded(NamedTuple):
    """An example as its source holds it. Only sound has a `rate`, in hertz."""

    values: np.ndarray
    rate: int | None = None


class Signature(NamedTuple):
    """A function that a server offers, with a batch for checking the export and for warming up."""

    function: Callable[..., Any]
    input_name: str
    example: tf.Tensor
    any_length: bool = False
    more_inputs: Mapping[str, tf.Tensor] = {}
    """A batch for each further input of the function, by name."""

    @property
    def inputs(self) -> dict[str, tf.Tensor]:
        """A batch for every input, in the function's order."""
        return {self.input_name: self.example, **self.more_inputs}


class Guide(Protocol):
    """A recogniser, as a preprocessor sees it."""

    weights: list[keras.Variable]

    def evidence(self, x: tf.Tensor) -> tf.Tensor:
        """Each class's log-odds against all else, for the examples `x`."""


class Preprocessor(keras.layers.Layer):
    """A kind of data, as a layer that is saved with its model.

    It says how a file or an array becomes an example, how an example is augmented, drawn and written
    back, which raw signatures serve it, and which metrics judge it. Nothing else asks which kind it has.

    Args:
        example_shape: The shape of one example, as the model takes it.
    """

    noun: ClassVar[str]
    """What messages call this data."""
    source_forms: ClassVar[tuple[str, ...]] = ("an array",)
    """What it reads, of "an array", "a folder", "a manifest", "a TFDS data set" and "a table"."""
    example_dtype: ClassVar[str] = "float32"
    limits: ClassVar[tuple[float, float] | None] = None
    """The lowest and highest value, where there are any. A GAN's networks see them as −1 and 1."""
    natural_scale: ClassVar[tuple[float, float]] = (0.0, 1.0)
    """An offset and a scale that suit all data of this kind."""
    augmenter: Augmenter = Augmenter()
    generator_metrics: ClassVar[Mapping[str, Metric]] = {}
    """What can judge generated examples, by name. The first suits any data of this kind."""
    usual_samples: ClassVar[int] = 100
    """How many examples make a good picture."""
    most_in_picture: ClassVar[float] = 4096
    has_missing_cells: ClassVar[bool] = False
    """Whether NaN in an example stands for a missing value, and is no error."""
    output_endings: ClassVar[tuple[str, ...]] = (".npy",)
    """The files that `write` can write. "/" stands for a folder."""

    def __init__(self, example_shape: Iterable[int], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.example_shape = tuple(map(int, example_shape))
        self.built = True

    @property
    def categories(self) -> tuple[int, ...]:
        """For each element along an example's last axis, the number of its categories, or 0 for a number."""
        return (0,) * self.example_shape[-1]

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that the data itself names, as a table's label column does."""
        return ()

    @property
    def label_element(self) -> int | None:
        """The element of an example that holds an index into `classes`, if one does."""
        return None

    @property
    def column_names(self) -> list[str]:
        """What each element of a row is called. It is empty for data that is not rows."""
        return []

    def labels_in(self, x: ArrayLike) -> list[str | None]:
        """The one of `classes` that each example of a user's `x` names, or none if `x` has no such part."""
        return []

    def labelled_by(self, column: str) -> Preprocessor:
        """What reads the labels of a source from that `column`."""
        raise InputError(f"`label_column` is for tables, and this model takes {self.noun}.")

    def sized_for(self, originals: Iterable[Decoded]) -> Preprocessor:
        """A preprocessor like this one, with the sizes that suit a source's `originals`."""
        return self

    def sized_like(self, other: Preprocessor) -> Preprocessor:
        """A preprocessor like this one, with the sizes of an `other` of the same kind."""
        return other

    def guided_by(self, model: Guide) -> Preprocessor:
        """This preprocessor, with `model` to choose where an input holds several possible examples."""
        return self

    def train_against(self, negatives: Iterable[str], noise: Iterable[str], skip_bad_files: bool) -> None:
        """Has the augmenter use the files `negatives` and `noise`, or those that `skip_bad_files` leaves."""
        raise InputError(f"`negatives` and `noise` are for sound, and this model takes {self.noun}.")

    def array_reader(
        self, shape: tuple[int, ...], pieces: Iterable[np.ndarray], name: str
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Checks that an array suits the model, and returns what takes its rows to examples.

        Args:
            shape: The whole array's shape.
            pieces: Its rows, for what has to be decided by all of them together.
            name: What errors call it.
        """
        raise NotImplementedError

    def examples(self, x: ArrayLike, name: str = "x") -> np.ndarray:
        """The examples [N, *example_shape] in `x`, a Python argument that errors call `name`."""
        array = np.asarray(x)
        check_numeric(array.dtype, name)
        array = self.as_rows(array)
        return self.array_reader(array.shape, [array], name)(array)

    def as_rows(self, array: np.ndarray) -> np.ndarray:
        """`array` as a batch, if it is one example alone or its examples are flattened."""
        flat = array.shape[1:] == (np.prod(self.example_shape),)
        return array.reshape(-1, *self.example_shape) if flat or array.shape == self.example_shape else array

    def in_data_units(self, x: tf.Tensor) -> tf.Tensor:
        """What `examples` does to the values of `x`, in a graph and for each row by itself."""
        return x

    def quantize(self, x: tf.Tensor) -> tf.Tensor:
        """The generated floats `x` as examples of this kind."""
        return x

    def without_gaps(self, x: tf.Tensor) -> tf.Tensor:
        """The examples `x` with 0 for each missing cell, since NaN breaks strict JSON clients."""
        return tf.where(tf.math.is_nan(x), 0.0, x) if self.has_missing_cells else x

    def for_user(self, x: np.ndarray) -> Any:
        """The examples `x` in the form in which a user holds such data, which may be a DataFrame."""
        return x

    def write(self, batches: Iterable[np.ndarray], path: Path, count: int) -> None:
        """Writes `batches` of examples, `count` in all, to a `path` with one of `output_endings`."""
        write_npy(path, count, batches)

    def write_folder(self, batches: Iterable[np.ndarray], path: Path, count: int) -> None:
        """Writes `batches` of examples, `count` in all, as a file each in the folder `path`."""
        raise NotImplementedError

    def picture(
        self, x: np.ndarray, real: np.ndarray | None = None, columns: int | None = None
    ) -> np.ndarray:
        """Draws the examples `x` as uint8 [H, W, 3]: beside `real` ones, or in a grid of `columns`."""
        raise NotImplementedError

    def judged_picture(self, draw: Draw, real: Examples) -> np.ndarray:
        """Draws what `draw` generates, beside the `real` examples that it was trained on."""
        return self.picture(drawn(draw, self.usual_samples), real.spread(self.usual_samples).array())

    def comparison_picture(self, real: np.ndarray, *versions: np.ndarray) -> np.ndarray:
        """Draws `real` examples in a row, and below them each of their `versions`."""
        rows = [row[:64] for row in (real, *versions)]
        return self.picture(np.concatenate(rows), columns=len(rows[0]))

    def random_examples(self, keys: Keys) -> tf.Tensor:
        """A plausible example for each of `keys`, for checking an export."""
        return keys.uniform(self.example_shape)

    def raw_signatures(self, keys: Keys) -> dict[str, Signature]:
        """What takes a raw request to examples, by signature name. A row without an example is NaN."""
        return {}

    def device_signatures(self, keys: Keys) -> dict[str, Signature]:
        """The same for a small device, where shapes are fixed and only LiteRT's built-in ops run."""
        return {}

    def served_outputs(self, sample: tf.Tensor) -> dict[str, tf.Tensor]:
        """What a server returns beside a `sample`."""
        return {}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "example_shape": list(self.example_shape)}
