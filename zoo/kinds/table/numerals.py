"""Reads numbers as people write them, and finds how they were rounded."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from zoo.kinds.table.cells import NOT_ASCII, Cells

_SAMPLE = 1_000
_CURRENCY = "[$€£¥₹₩₽]"
_AFFIXES = re.compile(
    rf"[-+(]?((?:[A-Z]{{1,2}})?{_CURRENCY} ?)?[-+]?[0-9.,' ]*[0-9]"
    rf"( ?(?:{_CURRENCY}|%|°[CF]?|[kcm]?[gml]|lbs?|m?s|[kKMG]B)| [^\W\d][\w/]{{0,3}})?\)?"
)
_PLAIN = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# For each decimal mark: a number, and the marks that may group its thousands.
_STYLES = {
    ".": (
        rf"{_PLAIN}|[-+]?[1-9][0-9]{{0,2}}(?:(?:,[0-9][0-9])*,[0-9]{{3}}|[ '’][0-9]{{3}})+(?:\.[0-9]+)?",
        "[, '’]",
    ),
    ",": (r"[-+]?(?:[0-9]+|[1-9][0-9]{0,2}(?:[. '’][0-9]{3})+)(?:,[0-9]+)?(?:[eE][-+]?[0-9]+)?", "[. '’]"),
}
# Doubles hold 15 digits, so what lies beyond them is the noise of arithmetic, as in 0.1 + 0.2.
_DIGITS, _NOISE = 15, 1e-15


class Numerals(NamedTuple):
    """A column's distinct values as numbers, NaN where they are none, and the signs around them."""

    values: np.ndarray
    prefix: str = ""
    suffix: str = ""


def decimal_mark(columns: Iterable[Cells], known: str | None = None) -> str | None:
    """The table's decimal mark, which decides a column such as 1,234. None if nothing tells it.

    Args:
        columns: The table's columns.
        known: The mark of an earlier table like it, for one with semicolons between its cells.
    """
    marks, separator = set(), None
    for cells in columns:
        if cells.from_text_file:
            separator = cells.frame.attrs["separator"]
            marks.add(_own_mark(_bare(cells.series.head(_SAMPLE).fillna(""))[0]))
    marks.discard(None)
    if len(marks) == 1:
        return marks.pop()
    return known if separator == ";" else "."


def read_numbers(cells: Cells, mark: str | None) -> Numerals:
    """Reads a column with its own decimal mark, or with `mark` where both would fit.

    Raises:
        InputError: If both fit, they give different numbers, and `mark` is None.
    """
    text = cells.text.where(cells.filled, "")
    plain = (text.str.fullmatch(_PLAIN) | ~cells.filled).to_numpy()
    if plain.all() and mark == ".":
        return Numerals(_floats(text.where(cells.filled)))
    text, prefix, suffix = _bare(text)
    mark = _own_mark(text) or mark
    if mark is None:
        unclear = (_fits(text, ".") & text.str.contains("[.,]")).to_numpy()
        if unclear.any():
            raise cells.error(
                unclear,
                "where the mark could be a decimal mark or group thousands. Save the table with commas "
                "between cells, decimal points, and no grouping.",
            )
    mark = mark or "."
    digits = text.str.replace(_STYLES[mark][1], "", regex=True).str.replace(",", ".")
    return Numerals(_floats(digits.where(_fits(text, mark))), prefix, suffix)


def _floats(text: pd.Series) -> np.ndarray:
    values = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def _fits(text: pd.Series, mark: str) -> pd.Series:
    return text.str.fullmatch(f"(?:{_STYLES[mark][0]})")


def _own_mark(text: pd.Series) -> str | None:
    """The mark that reads more of the values, if it reads most of them."""
    point, comma = (int(_fits(text, mark).sum()) for mark in ".,")
    return None if point == comma or max(point, comma) < (text != "").sum() / 2 else ".,"[comma > point]


def _bare(text: pd.Series) -> tuple[pd.Series, str, str]:
    """The values without the currency, percent sign or unit that most of them have, and those signs."""
    if text.str.contains(NOT_ASCII).any():
        text = text.str.normalize("NFKC").str.replace("−", "-")
    sample = text[text != ""].head(_SAMPLE)
    found = [match.groups("") for match in map(_AFFIXES.fullmatch, sample) if match]
    prefix, suffix = max(sorted(set(found)), key=found.count, default=("", ""))
    if (prefix or suffix) and found.count((prefix, suffix)) > len(sample) / 2:
        # A bare 0.5 among percentages could mean either, so it is left unreadable.
        text = text.where(text.str.contains("%") | text.isin(["", "0"]) | ("%" not in suffix), "?")
        text = (
            text.str.replace((prefix or suffix).strip(), "")
            .str.replace(suffix.strip() or "\0", "")
            .str.strip()
        )
    else:
        prefix = suffix = ""
    # Accountants write a negative number as (12) or 12-.
    negative = text.str.fullmatch(r"\([0-9.,]+\)|[0-9.,]+-")
    return text.mask(negative, "-" + text.str.strip("()-")), prefix, suffix


def decimals_of(values: np.ndarray) -> int | None:
    """The fewest decimal places that hold every value, or None if they were not rounded."""
    largest = np.abs(values).max()
    for decimals in range(_DIGITS + 1):
        if largest * 10.0**decimals >= 2**53:
            break
        if _is_whole(values * 10.0**decimals):
            return decimals
    return None


def digits_of(values: np.ndarray) -> int:
    """The fewest significant digits that hold every value."""
    values = values[np.abs(values) > np.finfo(np.float32).tiny]
    leading = values / 10.0 ** np.floor(np.log10(np.abs(values)))
    return next(
        (digits for digits in range(1, _DIGITS) if _is_whole(leading * 10.0 ** (digits - 1))), _DIGITS
    )


def step_of(values: np.ndarray, decimals: int) -> float:
    """The largest step that leads from the lowest value to all the others, such as 25 for some weights."""
    units = np.rint(values * 10.0**decimals).astype(np.int64)
    return max(int(np.gcd.reduce(units - units.min())), 1) / 10**decimals


def _is_whole(values: np.ndarray) -> bool:
    # Most columns fail on their first values, which spares a pass over the rest.
    return all(
        (np.abs(part - np.rint(part)) <= np.minimum(_NOISE * np.abs(part), 0.01)).all()
        for part in (values[:_SAMPLE], values)
    )
