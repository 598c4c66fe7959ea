"""The sorts of column. Each turns its cells into one element of an example, and such elements back."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.kinds.table.cells import TEXT, Cells, as_plain_text, folded
from zoo.kinds.table.numerals import read_numbers

MEND = "Mend or empty such cells, or name the column in `categorical` or `ignore`."
_SHOWN_CATEGORIES = 4


@dataclass(frozen=True, kw_only=True)
class Column:
    """A column of which only the name is kept.

    Args:
        name: Its name in the table.
        note: What else the account says about it, such as why it is left out.
    """

    name: str
    note: str = ""

    def describe(self) -> str:
        """What the column was taken for."""
        return "left out"


@dataclass(frozen=True, kw_only=True)
class Kept(Column):
    """A column that is written back. By itself it has no values, and so no element in an example.

    Args:
        dtype: Its pandas type.
        missing: How a CSV file spells a missing cell.
    """

    dtype: str = "float64"
    missing: str = ""

    def describe(self) -> str:
        return "empty"

    def encode(self, cells: Cells, mark: str | None) -> np.ndarray:
        """A float for each row, NaN where it is missing. `mark` is the table's decimal mark."""
        return np.full(len(cells.codes), np.nan)

    def served(self, x: tf.Tensor) -> tf.Tensor:
        """The values that the elements `x` stand for, in a graph. A missing one is "" or 0."""
        return tf.fill(tf.shape(x), "")

    def series(self, x: np.ndarray) -> pd.Series:
        """Those values with the input's type."""
        return self._typed(pd.Series(np.nan, range(len(x))))

    def text(self, x: np.ndarray) -> pd.Series:
        """Those values as a CSV file has them, with NaN for a missing one."""
        return pd.Series(np.nan, range(len(x)), dtype=TEXT)

    def _typed(self, values: pd.Series) -> pd.Series:
        if self.dtype == "str":
            return values.astype(TEXT)
        plain = self.dtype.startswith(("int", "uint")) or self.dtype == "bool"
        # NumPy's whole numbers and truth values can't be missing, but pandas' own can.
        return values.convert_dtypes() if plain and values.isna().any() else values.astype(self.dtype)


@dataclass(frozen=True, kw_only=True)
class Categories(Kept):
    """A column of repeated values, whose element is the place of a value in `values`.

    Args:
        values: The categories, as text.
        numeric: Whether they are numbers, so that 1.0 is the category 1.
        ordered: For a pandas Categorical, whether it is ordered. None for any other type.
    """

    values: tuple[str, ...]
    numeric: bool = False
    ordered: bool | None = None

    def describe(self) -> str:
        shown = ", ".join(repr(value[:24]) for value in self.values[:_SHOWN_CATEGORIES])
        more = ", ..." if len(self.values) > _SHOWN_CATEGORIES else ""
        return f"{len(self.values):,} {'categories' if self.values[1:] else 'category'}: {shown}{more}"

    def encode(self, cells: Cells, mark: str | None) -> np.ndarray:
        """A category that was never seen counts as missing."""
        if self.numeric:
            codes = pd.Index(list(map(float, self.values))).get_indexer(read_numbers(cells, mark).values)
        else:
            codes = pd.Index(self.values).get_indexer(cells.text)
            loosely = {folded(value): code for code, value in enumerate(self.values)}
            unknown = (codes < 0) & (cells.text != self.missing).to_numpy() & (cells.text != "").to_numpy()
            codes[unknown] = [loosely.get(folded(value), -1) for value in cells.text[unknown]]
        return np.where(codes < 0, np.nan, codes)[cells.codes]

    def served(self, x: tf.Tensor) -> tf.Tensor:
        return tf.gather([*self.values, ""], self._codes(x))

    def request(self, x: tf.Tensor) -> tf.Tensor:
        """The elements `x` as a request to a server holds them: as text."""
        return self.served(x)

    def received(self, cells: tf.Tensor) -> tf.Tensor:
        """The elements for the `cells` of such a request. Any unknown text counts as missing."""
        matches = cells[:, None] == tf.constant(self.values)
        codes = tf.cast(tf.argmax(tf.cast(matches, tf.float32), axis=1), tf.float32)
        return tf.where(tf.reduce_any(matches, axis=1), codes, np.nan)

    def series(self, x: np.ndarray) -> pd.Series:
        values = pd.Series(self.values, dtype=TEXT)
        if self.dtype.startswith("bool"):
            values = values.str.lower() == "true"
        elif self.numeric and self.dtype != "str":
            values = pd.to_numeric(values)
        drawn = values.astype(object).reindex(self._codes(x).numpy()).reset_index(drop=True)
        if self.ordered is None:
            return self._typed(drawn)
        return drawn.astype(pd.CategoricalDtype(self._typed(values), self.ordered))

    def text(self, x: np.ndarray) -> pd.Series:
        values = as_plain_text(pd.Series(self.values, dtype=TEXT))
        return values.reindex(self._codes(x).numpy()).reset_index(drop=True)

    def _codes(self, x: tf.Tensor | np.ndarray) -> tf.Tensor:
        """A missing cell gets the code after the last category's."""
        count, x = len(self.values), tf.cast(x, tf.float32)
        return tf.cast(
            tf.where(tf.math.is_nan(x), float(count), tf.clip_by_value(tf.round(x), 0, count - 1)), tf.int32
        )


@dataclass(frozen=True, kw_only=True)
class Numbers(Kept):
    """A column of numbers, whose element is the number less `offset`.

    Args:
        low: The lowest value.
        high: The highest value.
        offset: A value near the others, so that float32 keeps their differences.
        decimals: How many decimal places they have, or None if they were not rounded.
        step: They differ by multiples of this, unless it is 0.
        digits: How many significant digits they have at most.
        gaps: Whether any are missing.
        prefix: A sign before each, such as $.
        suffix: A sign after each, such as %.
    """

    low: float
    high: float
    offset: float
    decimals: int | None = None
    step: float = 0
    digits: int = 15
    gaps: bool = False
    prefix: str = ""
    suffix: str = ""

    def describe(self) -> str:
        low, high = self._written(np.array([self.low, self.high]))
        return f"{'whole numbers' if self.decimals == 0 else 'numbers'} from {low} to {high}"

    def encode(self, cells: Cells, mark: str | None) -> np.ndarray:
        values = self._read(cells, mark) - self.offset
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            raise cells.error(huge, "which is over the limit of 3e38. Scale the column down.")
        if (stray := cells.filled & np.isnan(values)).any():
            raise cells.error(stray, f"among {self.describe()}. {MEND}")
        return values[cells.codes]

    def rounded(self, x: tf.Tensor) -> tf.Tensor:
        """The elements `x` as they would be after being written and read again."""
        return tf.where(tf.math.is_nan(x), x, tf.cast(self._restored(x) - self.offset, tf.float32))

    def served(self, x: tf.Tensor) -> tf.Tensor:
        values = self._restored(x)
        return tf.cast(values, tf.int64) if self.decimals == 0 else values

    def request(self, x: tf.Tensor) -> tf.Tensor:
        """The elements `x` as a request to a server holds them: in float64, dates as Unix seconds."""
        return self._restored(x)

    def received(self, cells: tf.Tensor) -> tf.Tensor:
        """The elements for the `cells` of such a request. NaN is a missing one."""
        return tf.cast(cells - self.offset, tf.float32)

    def series(self, x: np.ndarray) -> pd.Series:
        return self.text(x) if self.dtype == "str" else self._typed(pd.Series(self._values(x)))

    def text(self, x: np.ndarray) -> pd.Series:
        return self._written(self._values(x))

    def _read(self, cells: Cells, mark: str | None) -> np.ndarray:
        return read_numbers(cells, mark).values

    def _restored(self, x: tf.Tensor | np.ndarray) -> tf.Tensor:
        """The numbers in float64, with the input's rounding and range, and 0 for a missing one."""
        x = tf.cast(tf.convert_to_tensor(x), tf.float64)
        low, high, ten = (tf.constant(value, tf.float64) for value in (self.low, self.high, 10))
        values = tf.clip_by_value(x + self.offset, low, high)
        # These often stand for "unknown" or "none", and may lie too far from the offset for float32.
        for exact in (self.low, self.high, min(max(0.0, self.low), self.high)):
            values = tf.where(x == float(np.float32(exact - self.offset)), np.float64(exact), values)
        # The floor on the exponent keeps the unit of a zero above zero.
        unit = ten ** tf.maximum(tf.floor(tf.math.log(tf.abs(values)) / np.log(10)) + 1 - self.digits, -300)
        values = tf.round(values / unit) * unit
        if self.decimals is not None:
            values = low + tf.round((values - low) / self.step) * self.step
            # A graph would turn a plain division into a product, which is off in the last digit.
            values = tf.math.divide_no_nan(tf.round(values * ten**self.decimals), ten**self.decimals)
        is_zero = tf.math.is_nan(x) | (values == 0)
        return tf.where(is_zero, tf.zeros_like(x), tf.clip_by_value(values, low, high))

    def _values(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(x), np.nan, self._restored(x).numpy())

    def _written(self, values: np.ndarray) -> pd.Series:
        # Money has two decimal places, even where the last is always zero.
        places = 2 if self.prefix and self.decimals == 1 else self.decimals
        style = f".{self.digits}g" if places is None else f".{places}f"
        text = [
            f"{'-' * (value < 0)}{self.prefix}{abs(value):{style}}{self.suffix}" for value in values.tolist()
        ]
        return pd.Series(text, dtype=TEXT).mask(np.isnan(values))
