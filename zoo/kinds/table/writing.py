"""Examples as rows again: in a DataFrame, in a file, or as the named outputs of a graph."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.kinds.table.cells import TEXT, as_plain_text
from zoo.kinds.table.columns import Kept, Numbers
from zoo.kinds.table.dates import Dates
from zoo.kinds.table.schema import Schema

# A signature has outputs of its own by these names.
_RESERVED = ("sample", "converged", "label")
# Turning a column into text takes milliseconds however short it is, and a generator's batches are short.
_ROWS_AT_ONCE = 10_000


def to_frame(schema: Schema, x: np.ndarray) -> pd.DataFrame:
    """The examples `x` with the columns, order and types of the table that `schema` was learnt from."""
    frame = pd.DataFrame({column.name: column.series(x[:, place]) for column, place in _written(schema)})
    return frame.rename(columns=int) if schema.numbered else frame


def write(schema: Schema, batches: Iterable[np.ndarray], path: Path) -> None:
    """Writes `batches` of examples as CSV that is safe to open in a spreadsheet, or as `path` ends."""
    if path.suffix.lower() == ".parquet":
        to_frame(schema, np.concatenate(list(batches))).rename(columns=str).to_parquet(path, index=False)
        return
    columns = list(_written(schema))
    words = [word for column, _ in columns for word in (column.name, *getattr(column, "values", ()))]
    words += [column.prefix + column.suffix for column, _ in columns if isinstance(column, Numbers)]
    # Excel reads accents rightly only after a byte-order mark, which trips some other programs.
    encoding = "utf-8" if all(map(str.isascii, words)) else "utf-8-sig"
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    header = as_plain_text(pd.Series([column.name for column, _ in columns], dtype=TEXT)).tolist()
    with path.open("w", encoding=encoding, newline="") as file:
        for number, x in enumerate(_joined(batches)):
            text = pd.DataFrame({c.name: c.text(x[:, place]).fillna(c.missing) for c, place in columns})
            text.to_csv(
                file, sep=separator, header=number == 0 and header, index=False, lineterminator="\r\n"
            )


def _joined(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    waiting: list[np.ndarray] = []
    for batch in batches:
        if sum(map(len, waiting)) >= _ROWS_AT_ONCE:
            yield np.concatenate(waiting)
            waiting.clear()
        waiting.append(batch)
    yield np.concatenate(waiting)


def served(schema: Schema, x: tf.Tensor) -> dict[str, tf.Tensor]:
    """The columns of the examples `x` by name, in a graph.

    JSON has no NaN, so a missing cell is "", or 0 in a column of numbers, where `NAME_missing` marks it.
    """
    outputs, taken = {}, {*_RESERVED, *(column.name for column in schema.columns)}

    def unused(name: str) -> str:
        return unused(name + "_") if name in taken else name

    for column, place in _written(schema):
        outputs[unused(column.name) if column.name in _RESERVED else column.name] = column.served(x[:, place])
        if isinstance(column, Numbers) and column.gaps and not isinstance(column, Dates):
            outputs[unused(f"{column.name}_missing")] = tf.math.is_nan(x[:, place])
    return outputs


def _written(schema: Schema) -> Iterator[tuple[Kept, int]]:
    """The columns that are written, each with the place of its element."""
    places = {column.name: place for place, column in enumerate(schema.features)}
    for column in schema.columns:
        # An empty column has no element, and takes only the number of rows from the first one.
        if isinstance(column, Kept) and (column.name in places or type(column) is Kept):
            yield column, places.get(column.name, 0)
