"""A table from a file or a DataFrame, and each of its columns as distinct values with their counts."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from zoo.core.delimited import MAX_COLUMNS, MAX_LINES, read_cells
from zoo.core.errors import InputError

# The type "str" of pandas 3, spelled so that pandas 2 has it too.
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
# Any column may spell a missing cell in these ways. The others could be the names of categories.
MISSING = ("", "na", "n/a", "nan", "nat", "null", "#n/a", "<na>", "\\n")
MISSING_NUMBER = (*MISSING, "none", "?", "-", "--", "–", "—", ".", "..", "n.a.")
# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe comes first.
_FORMULA_START = r"[=+\-@]"
NOT_ASCII = r"[^\x00-\x7f]"


def is_table_file(path: str | Path) -> bool:
    """Whether `path` is named like a CSV, TSV or Parquet file."""
    return Path(path).suffix.lower() in (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq")


def read_table(path: str | Path) -> pd.DataFrame:
    """Reads a Parquet file with its types, or a CSV or TSV file as text.

    Args:
        path: The file. Its name appears in later messages about its cells.
    """
    frame = _read_parquet(path) if Path(path).suffix.lower() in (".parquet", ".pq") else read_cells(path)
    frame.attrs["source"] = str(path)
    return frame


def _read_parquet(path: str | Path) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        with Path(path).open("rb") as opened, pyarrow.parquet.ParquetFile(opened) as file:
            _check_size(file.metadata.num_rows, file.metadata.num_columns, str(path))
            return file.read().to_pandas().reset_index(drop=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} can't be read as a Parquet file: {error}") from None


def _check_size(rows: int, columns: int, source: str) -> None:
    if not (0 < rows <= MAX_LINES and 0 < columns <= MAX_COLUMNS):
        raise InputError(
            f"{source} has {rows:,} rows and {columns:,} columns. The limits are "
            f"1 to {MAX_LINES:,} rows and 1 to {MAX_COLUMNS:,} columns."
        )


def source_of(frame: pd.DataFrame) -> str:
    """What messages call the table."""
    return frame.attrs.get("source", "the DataFrame")


def folded(text: str) -> str:
    """What is left of a name or a category without its case, its style of letters and a last period."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split()).rstrip(".")


def as_plain_text(text: pd.Series) -> pd.Series:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    runs = text.str.match(_FORMULA_START) & ~text.str.fullmatch(r"[-+]*|[-+]\d+\.?\d*")
    return text.mask(runs, "'" + text)


def columns_of(frame: pd.DataFrame) -> dict[str, Cells]:
    """The columns by name, once the table is found to be within the limits."""
    _check_size(len(frame), frame.shape[1], source_of(frame))
    names = _tidy(pd.Series(list(map(str, frame.columns)), dtype=TEXT))
    if names.duplicated().any():
        raise InputError(f"{source_of(frame)} has two columns named {names[names.duplicated()].iloc[0]!r}.")
    return {name: Cells(name, frame.iloc[:, place], frame) for place, name in enumerate(names)}


def _tidy(text: pd.Series) -> pd.Series:
    if text.str.contains(NOT_ASCII).any():
        text = text.str.normalize("NFC").str.replace("\xa0", " ")
    text = text.str.strip().str.rstrip("\0")
    return (
        text.mask(text.str.match(f"'{_FORMULA_START}"), text.str[1:])
        if text.str.startswith("'").any()
        else text
    )


@dataclass(frozen=True, eq=False)
class Cells:
    """One column. Parsing looks at each distinct value once, however many rows hold it.

    Args:
        name: The column's name.
        series: Its values.
        frame: The table that it is part of.
    """

    name: str
    series: pd.Series
    frame: pd.DataFrame

    @property
    def from_text_file(self) -> bool:
        """Whether the values are a CSV file's, and so came without a type."""
        return "separator" in self.frame.attrs and self.series.dtype == TEXT

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, pd.Series]:
        series = self.series
        if pd.api.types.is_numeric_dtype(series) and series.dtype.kind in "iuf":
            # Arrow writes the shortest text that reads back as the same number, in float32 too.
            codes, distinct = pd.factorize(series, use_na_sentinel=False)
            numbers = pa.array(
                distinct.astype("float32") if series.dtype == "float16" else distinct, from_pandas=True
            )
            return codes, numbers.cast(pa.large_string()).fill_null("").to_pandas().astype(TEXT)
        if isinstance(series.dtype, pd.DatetimeTZDtype):
            series = series.dt.tz_localize(None)
        elif series.dtype == "object":
            series = series.map(str, na_action="ignore")
        codes, distinct = pd.factorize(series.astype(TEXT).fillna(""))
        merged, distinct = pd.factorize(_tidy(pd.Series(distinct, dtype=TEXT)))
        return merged[codes], pd.Series(distinct, dtype=TEXT)

    @property
    def codes(self) -> np.ndarray:
        """For each row, the place of its value in `text`."""
        return self._factorized[0]

    @property
    def text(self) -> pd.Series:
        """The distinct values, in the order in which they first appear. An empty cell is ""."""
        return self._factorized[1]

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows hold each distinct value."""
        return np.bincount(self.codes, minlength=len(self.text))

    @cached_property
    def filled(self) -> np.ndarray:
        """Which distinct values are no way to write a missing number or date."""
        return ~self.text.str.lower().isin(MISSING_NUMBER).to_numpy()

    def commonest(self, among: np.ndarray) -> str:
        """The value that most rows hold, of those where `among` is true; "" if there are none."""
        return self.text.iloc[np.argmax(self.counts * among)] if among.any() else ""

    def error(self, among: np.ndarray, problem: str) -> InputError:
        """Names the column, the line and the value of the first cell among the given distinct values."""
        row = int(np.argmax(among[self.codes]))
        place = (
            f"on line {self.frame.index[row]}" if self.from_text_file else f"in row {self.frame.index[row]}"
        )
        others = int(self.counts[among].sum()) - 1
        return InputError(
            f"Column {self.name!r} of {source_of(self.frame)} has {self.text.iloc[self.codes[row]][:60]!r} "
            f"{place}{f' (and {others:,} more such)' if others else ''}, {problem}"
        )
