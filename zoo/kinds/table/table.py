"""The preprocessor of tables."""

import keyword
import logging
import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core import pictures
from zoo.core.errors import InputError, NoLabelsError
from zoo.core.files import atomic_write
from zoo.keyed import Keys
from zoo.kinds.base import Decoded, Preprocessor, Signature
from zoo.kinds.metric import Metric
from zoo.kinds.table import writing
from zoo.kinds.table.cells import source_of
from zoo.kinds.table.columns import Numbers
from zoo.kinds.table.schema import Schema, label_cells
from zoo.kinds.vectors.scores import Rows
from zoo.metrics.report import Legend
from zoo.metrics.row_picture import side_by_side

logger = logging.getLogger(__name__)


@keras.saving.register_keras_serializable("zoo")
class Table(Preprocessor):
    """Rows of a table as float32 vectors, with an element for each column that is kept.

    A category is its code, from 0. A number or a date is its value less the column's offset. A missing
    cell is NaN. A Table knows no columns until `learnt_from` has shown it some rows.

    Args:
        label_column: The column that holds each row's class.
        categorical: Columns that hold categories, whatever they look like.
        ignore: Columns to leave out.
        keep_label: Whether the label is an element of an example too. A classifier must not see it.
        schema: What was learnt about the columns, as `Schema.to_config` gives it.

    Example:
        >>> table = Table(label_column="species").learnt_from(penguins)
        >>> table.for_user(table.examples(penguins))
    """

    source_forms = ("a table",)
    noun, usual_samples, most_in_picture = "tables", 5000, math.inf
    has_missing_cells, output_endings = True, (".csv", ".tsv", ".parquet")

    def __init__(
        self,
        label_column: str | None = None,
        categorical: Sequence[str] = (),
        ignore: Sequence[str] = (),
        keep_label: bool = True,
        schema: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        learnt = Schema.from_config(schema) if schema else None
        kwargs["example_shape"] = [len(learnt.features)] if learnt else []
        super().__init__(**kwargs)
        self._schema, self.label_column, self.keep_label = learnt, label_column, keep_label
        self.categorical, self.ignore = (
            (n,) if isinstance(n, str) else tuple(n) for n in (categorical, ignore)
        )

    @property
    def schema(self) -> Schema:
        """What the columns hold."""
        if self._schema is None:
            raise InputError("This model has seen no table yet. Fit it to a DataFrame first.")
        return self._schema

    @property
    def categories(self) -> tuple[int, ...]:
        return self.schema.categories

    @property
    def classes(self) -> tuple[str, ...]:
        return self._schema.classes if self._schema else ()

    @property
    def label_element(self) -> int | None:
        names = [column.name for column in self._schema.features] if self._schema else []
        return names.index(self.label_column) if self.label_column in names else None

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.schema.features]

    @property
    def legend(self) -> Legend:
        """What a report calls the elements of an example and their values."""
        columns = self.schema.features
        return Legend(
            self.column_names, self.categories, lambda place, x: columns[place].text(np.array([x])).iloc[0]
        )

    @property
    def generator_metrics(self) -> dict[str, Metric]:  # type: ignore[override]
        return {"rows": Rows(self.legend)}

    def learnt_from(self, frame: pd.DataFrame) -> Table:
        """A Table like this one that knows the columns of `frame`. It logs what it took each for."""
        schema = Schema.infer(frame, self.label_column, self.categorical, self.ignore, self.keep_label)
        logger.info(f"The {len(frame):,} rows of {source_of(frame)} have these columns:\n{schema.account()}")
        return Table(schema.label_column, self.categorical, self.ignore, self.keep_label, schema.to_config())

    def sized_for(self, originals: Iterable[Decoded]) -> Table:
        """A table comes as one original, whose values are its DataFrame."""
        frame = next(iter(originals)).values
        if not isinstance(frame, pd.DataFrame):
            raise InputError("This preset takes a table: a CSV, TSV or Parquet file, or a DataFrame.")
        return self.learnt_from(frame)

    def array_reader(
        self, shape: tuple[int, ...], pieces: Iterable[np.ndarray], name: str
    ) -> Callable[[np.ndarray], np.ndarray]:
        raise InputError(f"{name} is an array, but this model takes a table: CSV, TSV or Parquet.")

    def examples(self, x: ArrayLike, name: str = "x") -> np.ndarray:
        """A DataFrame with the learnt columns is encoded. An array must hold examples already."""
        if isinstance(x, pd.DataFrame):
            return self.schema.encode(x)
        array = np.asarray(x)
        if array.dtype.kind != "f" or array.shape[1:] != (len(self.categories),):
            raise InputError(f"{name} must be a DataFrame with the columns {', '.join(self.legend.names)}.")
        return array.astype(np.float32)

    def labels(self, frame: pd.DataFrame) -> list[str | None]:
        """The class of each row of `frame` by name, or None where it has none."""
        if self.label_column is None:
            raise NoLabelsError(
                f"Name the column of {source_of(frame)} that holds the classes in `label_column`."
            )
        if self._schema:
            return self._schema.labels(frame)
        column = label_cells(frame, self.label_column).series.to_frame()
        column.attrs = frame.attrs
        return Schema.infer(column, self.label_column).labels(column)

    def labels_in(self, x: ArrayLike) -> list[str | None]:
        return self.labels(x) if isinstance(x, pd.DataFrame) else []

    def labelled_by(self, column: str) -> Table:
        return Table(column)

    def quantize(self, x: tf.Tensor) -> tf.Tensor:
        """Gives numbers their column's rounding and range, so that a report judges what a user gets."""
        parts = zip(self.schema.features, tf.unstack(x, self.example_shape[0], axis=1), strict=True)
        return tf.stack([c.rounded(part) if isinstance(c, Numbers) else part for c, part in parts], axis=1)

    def for_user(self, x: np.ndarray) -> pd.DataFrame:
        """The examples `x` as rows, with the input's columns, order, types, rounding and range."""
        return writing.to_frame(self.schema, np.asarray(x))

    def write(self, batches: Iterable[np.ndarray], path: Path, count: int) -> None:
        with atomic_write(path) as partial:
            writing.write(self.schema, batches, partial)

    def picture(
        self, x: np.ndarray, real: np.ndarray | None = None, columns: int | None = None
    ) -> np.ndarray:
        return pictures.render(side_by_side(real, x, self.legend))

    def comparison_picture(self, real: np.ndarray, *versions: np.ndarray) -> np.ndarray:
        return self.picture(versions[-1], real)

    def random_examples(self, keys: Keys) -> tf.Tensor:
        return tf.floor(keys.uniform(self.example_shape) * self.categories)

    def raw_signatures(self, keys: Keys) -> dict[str, Signature]:
        """An input for each column, named after it as far as a server allows."""
        columns, examples = self.schema.features, tf.unstack(self.random_examples(keys), axis=1)
        inputs: dict[str, tf.Tensor] = {}
        for column, x in zip(columns, examples, strict=True):
            name = re.sub(r"^(?![a-z])", "x", re.sub("[^a-z0-9]", "_", column.name.lower()))
            while name in inputs or keyword.iskeyword(name):
                name += "_"
            inputs[name] = column.request(x)

        def from_columns(*cells: tf.Tensor) -> tf.Tensor:
            return tf.stack(
                [column.received(own) for column, own in zip(columns, cells, strict=True)], axis=1
            )

        first, *others = inputs.items()
        return {"from_columns": Signature(from_columns, *first, more_inputs=dict(others))}

    def served_outputs(self, sample: tf.Tensor) -> dict[str, tf.Tensor]:
        return writing.served(self.schema, sample)

    def get_config(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("label_column", "keep_label")}
        names = {"categorical": list(self.categorical), "ignore": list(self.ignore)}
        return {
            **super().get_config(),
            **options,
            **names,
            "schema": self._schema and self._schema.to_config(),
        }
