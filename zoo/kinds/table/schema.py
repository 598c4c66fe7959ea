"""What a table's columns hold: enough to turn rows into examples, and examples into rows."""

import difflib
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from zoo.core.errors import InputError
from zoo.kinds.table.cells import Cells, columns_of, folded, source_of
from zoo.kinds.table.columns import Categories, Column, Kept, Numbers
from zoo.kinds.table.dates import Dates
from zoo.kinds.table.inference import infer_column
from zoo.kinds.table.numerals import decimal_mark

logger = logging.getLogger(__name__)

_SORTS: dict[str, Callable[..., Column]] = {
    sort.__name__: sort for sort in (Column, Kept, Categories, Numbers, Dates)
}


@dataclass(frozen=True)
class Schema:
    """A table's columns. An example has an element for each one of numbers, dates or categories.

    Args:
        columns: All of the table's columns, in order.
        label_column: The name of the column that holds each row's class, if one does.
        keep_label: Whether that column is an element of an example too, as a generator needs.
        mark: The decimal mark of the table that was learnt from.
        numbered: Whether the columns had numbers for names, as those of `DataFrame(array)` have.
    """

    columns: tuple[Column, ...]
    label_column: str | None = None
    keep_label: bool = True
    mark: str | None = "."
    numbered: bool = False

    @classmethod
    def infer(
        cls,
        frame: pd.DataFrame,
        label_column: str | None = None,
        categorical: Sequence[str] = (),
        ignore: Sequence[str] = (),
        keep_label: bool = True,
    ) -> Self:
        """Learns the columns of a table.

        Args:
            frame: The table.
            label_column: The column that holds each row's class.
            categorical: Columns that hold categories, whatever they look like.
            ignore: Columns to leave out.
            keep_label: Whether the label is an element of an example too.
        """
        table, source = columns_of(frame), source_of(frame)
        label = None if label_column is None else _find(label_column, table, "`label_column` names", source)
        forced = {
            label,
            *(_find(name, table, "`categorical` names", source) for name in _listed(categorical)),
        }
        ignored = {_find(name, table, "`ignore` names", source) for name in _listed(ignore)}
        if both := forced & ignored:
            raise InputError(
                f"`ignore` names {both.pop()!r}, which `label_column` or `categorical` names too."
            )
        mark = decimal_mark(table.values())
        # Each column is dropped once it is read, so that only one is held as distinct values.
        columns = tuple(
            Column(name=name, note="as asked")
            if name in ignored
            else infer_column(table.pop(name), mark, name in forced)
            for name in list(table)
        )
        schema = cls(columns, label, keep_label, mark, pd.api.types.is_integer_dtype(frame.columns))
        if label is not None and not schema.classes:
            raise InputError(f"`label_column` names {label!r}, which is empty in {source}.")
        if not schema.features:
            raise InputError(f"{source} has no column to learn from.\n{schema.account()}")
        return schema

    @property
    def features(self) -> tuple[Categories | Numbers, ...]:
        """The columns that have an element in an example, in its order."""
        hidden = None if self.keep_label else self.label_column
        return tuple(c for c in self.columns if isinstance(c, Categories | Numbers) and c.name != hidden)

    @property
    def label(self) -> Categories | None:
        """The column of classes."""
        return next(
            (c for c in self.columns if isinstance(c, Categories) and c.name == self.label_column), None
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """The label column's categories."""
        return self.label.values if self.label else ()

    @property
    def categories(self) -> tuple[int, ...]:
        """For each element of an example, the number of its categories, or 0 for a number."""
        return tuple(len(c.values) if isinstance(c, Categories) else 0 for c in self.features)

    def account(self) -> str:
        """A line for each column that says what it was taken for."""
        width = max(len(column.name) for column in self.columns)
        lines = []
        for column in self.columns:
            role = "the label, " if column is self.label else ""
            note = f" ({column.note})" if column.note else ""
            lines.append(f"  {column.name:<{width}}  {role}{column.describe()}{note}")
        return "\n".join(lines)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """float32 [rows, features] of any table with these columns, in any order and beside any others.

        A missing cell is NaN, and so is a category that the schema has never seen, which is logged.
        """
        table = columns_of(frame)
        mark = decimal_mark(table.values(), self.mark)
        names = [
            _find(column.name, table, "The model needs the column", source_of(frame))
            for column in self.features
        ]
        x = np.empty((len(frame), len(names)), np.float32)
        for place, (column, name) in enumerate(zip(self.features, names, strict=True)):
            cells = table.pop(name)
            x[:, place] = column.encode(cells, mark)
            unseen = np.isnan(x[:, place]) & cells.filled[cells.codes]
            if unseen.any():
                among = np.bincount(cells.codes[unseen], minlength=len(cells.text)) > 0
                logger.warning(
                    cells.error(among, "which is none of the known categories, and counts as missing.")
                )
        return x

    def labels(self, frame: pd.DataFrame) -> list[str | None]:
        """Each row's class by name, or None where it has none. A class need not be one of `classes`."""
        assert self.label is not None
        cells = label_cells(frame, self.label.name)
        codes = self.label.encode(cells, self.mark)
        known = np.array(self.classes, object)[np.nan_to_num(codes).astype(int)]
        others = np.where(cells.filled, cells.text.to_numpy(object), np.array(None))[cells.codes]
        return np.where(np.isnan(codes), others, known).tolist()

    def to_config(self) -> dict[str, Any]:
        """The schema as plain JSON values."""
        return asdict(self) | {"columns": [{"sort": type(c).__name__, **asdict(c)} for c in self.columns]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """The schema that `to_config` described."""

        def column(sort: str, **fields: Any) -> Column:
            return _SORTS[sort](
                **{k: tuple(v) if isinstance(v, list | tuple) else v for k, v in fields.items()}
            )

        return cls(**{**config, "columns": tuple(column(**fields) for fields in config["columns"])})


def label_cells(frame: pd.DataFrame, name: str) -> Cells:
    """The column of `frame` that `label_column` calls `name`."""
    table = columns_of(frame)
    return table[_find(name, table, "`label_column` names", source_of(frame))]


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _find(name: str, table: dict[str, Cells], who: str, source: str) -> str:
    """The table's spelling of a column's name, which may differ in case and spacing."""
    name = str(name)
    alike = [name] if name in table else [own for own in table if folded(own) == folded(name)]
    if len(alike) != 1:
        nearest = ", ".join(map(repr, difflib.get_close_matches(name, table, n=5, cutoff=0)))
        raise InputError(f"{who} {name!r}, which {source} lacks. Its nearest columns are {nearest}.")
    return alike[0]
