"""Decides what each column of a table holds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from zoo.core.errors import InputError
from zoo.kinds.table import dates, identifiers, numerals
from zoo.kinds.table.cells import MISSING, Cells, folded, source_of
from zoo.kinds.table.columns import MEND, Categories, Column, Kept, Numbers
from zoo.kinds.table.dates import Dates
from zoo.kinds.table.identifiers import FEW, IDENTIFIER, MAX_CATEGORIES

_SAMPLE, _MOST_LEVELS = 2_000, 4_000


def infer_column(cells: Cells, mark: str | None, categorical: bool) -> Column:
    """What a column holds.

    Args:
        cells: The column.
        mark: The table's decimal mark, if it is known.
        categorical: Whether the user said that it holds categories.

    Raises:
        InputError: If it holds numbers or dates and a stray word, or can be read in two ways.
    """
    if categorical:
        return _categories(cells, mark, forced=True)
    if cells.series.dtype.kind in "mc":
        raise InputError(
            f"Column {cells.name!r} of {source_of(cells.frame)} has the type {cells.series.dtype}. "
            "Convert it to real numbers, or name it in `ignore`."
        )
    if not cells.filled.any() and len(cells.text) == 1:
        return Kept(name=cells.name, dtype=_dtype(cells, "float64"), missing=cells.text.iloc[0])
    named = identifiers.named_as_identifier(cells.name)
    if named and (cells.filled.sum() > FEW or cells.counts[cells.filled].max(initial=0) == 1):
        return Column(name=cells.name, note=IDENTIFIER)
    codes = identifiers.holds_codes(cells)
    if named or codes or not cells.filled.any() or isinstance(cells.series.dtype, pd.CategoricalDtype):
        return _categories(cells, mark)

    found = numerals.read_numbers(cells, mark)
    numeric = np.isfinite(found.values)
    if numeric.sum() <= cells.filled.sum() / 2 and (format := dates.find_format(cells)):
        return _dates(cells, format)
    words = cells.filled & ~numeric
    if not words.any():
        return _numbers(cells, found)
    if _are_strays(cells, words, numeric):
        raise cells.error(words, f"among numbers. {MEND}")
    column = _categories(cells, mark)
    mixed = numeric.any() and isinstance(column, Categories)
    return replace(column, note="numbers mixed with words") if mixed else column


def _are_strays(cells: Cells, words: np.ndarray, numeric: np.ndarray) -> bool:
    """Whether a column is one of numbers that some words spoil, and not a scale such as 1, 2, 3, "more"."""
    in_words, in_numbers = cells.counts[words].sum(), cells.counts[numeric].sum()
    if numeric.sum() > FEW:
        return bool(in_words < in_numbers / 4 or words.sum() <= 5)
    return bool(in_words < in_numbers and cells.counts[words].max() < max(5, in_numbers / 50))


def _dtype(cells: Cells, of_text: str) -> str:
    """The column's own type, or `of_text` where it came from a CSV file."""
    dtype = cells.series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return str(dtype.categories.dtype) if dtype.categories.dtype.kind in "biuf" else "str"
    if dtype == "object":
        held = pd.api.types.infer_dtype(cells.series)
        return {"string": "str", "boolean": "boolean", "date": "date", "time": "time"}.get(held, of_text)
    if cells.from_text_file or isinstance(dtype, pd.ArrowDtype):
        return "boolean" if dtype.kind == "b" else of_text
    return "str" if pd.api.types.is_string_dtype(dtype) else str(dtype)


def _measured(cells: Cells, values: np.ndarray) -> dict[str, Any]:
    """What numbers and dates have in common: their range and rounding."""
    distinct, decimals = values[cells.filled], numerals.decimals_of(values[cells.filled])
    return {
        "name": cells.name,
        "missing": cells.commonest(~cells.filled),
        "gaps": not cells.filled.all(),
        "low": float(distinct.min()),
        "high": float(distinct.max()),
        "offset": _offset(values[cells.codes], distinct),
        "decimals": decimals,
        "step": 0 if decimals is None else numerals.step_of(distinct, decimals),
    }


def _offset(values: np.ndarray, distinct: np.ndarray) -> float:
    """The part of the bulk that is nearest to zero, so that small values beside large ones stay exact.

    Where zeros stand among values far from it, float32 would merge those, and their median is taken.
    """
    near = np.clip(0, *np.nanquantile(values, [0.05, 0.95], method="nearest"))
    median = np.quantile(distinct, 0.5, method="nearest")
    with np.errstate(over="ignore"):
        apart = [len(np.unique(np.float32(distinct[:_SAMPLE] - offset))) for offset in (near, median)]
    return float(median if apart[1] > 1.1 * apart[0] else near)


def _numbers(cells: Cells, found: numerals.Numerals) -> Column:
    distinct = found.values[cells.filled]
    if not (found.prefix or found.suffix) and identifiers.are_serial_numbers(cells, distinct):
        return Column(name=cells.name, note=IDENTIFIER)
    measured = _measured(cells, found.values)
    whole = "int64" if cells.filled.all() else "Int64"
    dtype = _dtype(cells, whole if measured["decimals"] == 0 else "float64")
    return Numbers(
        **measured, dtype=dtype, digits=numerals.digits_of(distinct), prefix=found.prefix, suffix=found.suffix
    )


def _dates(cells: Cells, format: str) -> Column:
    seconds = dates.read_dates(cells.text, format)
    stray = cells.filled & np.isnan(seconds)
    if stray.any():
        raise cells.error(stray, f"among dates such as {cells.commonest(np.isfinite(seconds))!r}. {MEND}")
    levels = np.unique(seconds[cells.filled])
    days = dates.as_dates(levels).dt
    monthly = not (levels % dates.DAY).any() and (days.day.nunique() == 1 or days.is_month_end.all())
    few = len(levels) <= _MOST_LEVELS and (monthly or len(levels) <= cells.counts[cells.filled].sum() / 2)
    return Dates(
        **_measured(cells, seconds),
        dtype=_dtype(cells, "datetime64[us]" if "%y" in format.lower() else "str"),
        format=format,
        padded=dates.is_padded(cells.text.head(_SAMPLE)),
        levels=tuple(levels.tolist()) if few else (),
    )


def _categories(cells: Cells, mark: str | None, forced: bool = False) -> Column:
    # Beside empty cells, or in a table that has its own missing values, "NA" may well be Namibia.
    spelled = cells.from_text_file and not (cells.text == "").any()
    missing = cells.commonest(cells.text.str.lower().isin(MISSING if spelled else [""]).to_numpy())
    present = (cells.text != missing).to_numpy()
    text, counts = cells.text[present], cells.counts[present]
    if text.empty:
        return Kept(name=cells.name, missing=missing)
    if not forced and (reason := identifiers.why_not_categories(cells.name, text, counts)):
        return Column(name=cells.name, note=reason)
    if len(text) > MAX_CATEGORIES:
        raise InputError(
            f"Column {cells.name!r} of {source_of(cells.frame)} has {len(text):,} different values, over "
            f"the limit of {MAX_CATEGORIES:,} categories. Merge the rare ones, or name it in `ignore`."
        )
    found = numerals.read_numbers(cells, mark or ".")
    numbers = np.unique(found.values[cells.filled])
    codes = text.str.fullmatch(rf"{identifiers.LEADING_ZERO}|\d{{16,}}").any() or found.prefix or found.suffix
    if len(numbers) and np.isfinite(numbers).all() and not codes:
        values = tuple(np.format_float_positional(number, trim="-") for number in numbers)
        dtype = _dtype(cells, "float64" if (numbers % 1).any() else "int64")
        missing = cells.commonest(~cells.filled)
        column = Categories(name=cells.name, values=values, numeric=True, dtype=dtype, missing=missing)
    else:
        values, note = _spellings(text, counts)
        truths = cells.from_text_file and {value.lower() for value in values} <= {"true", "false"}
        dtype = _dtype(cells, "bool" if truths else "str")
        dtype = dtype if dtype.startswith("bool") else "str"
        column = Categories(name=cells.name, values=values, dtype=dtype, missing=missing, note=note)
    if not isinstance(cells.series.dtype, pd.CategoricalDtype):
        return column
    order = {str(value).strip(): place for place, value in enumerate(cells.series.cat.categories)}
    in_order = tuple(sorted(column.values, key=lambda value: order.get(value, len(order))))
    return replace(column, values=in_order, ordered=bool(cells.series.cat.ordered))


def _spellings(text: pd.Series, counts: np.ndarray) -> tuple[tuple[str, ...], str]:
    """The categories, and a note of the rare spellings that join a common one, as "male." joins "Male"."""
    usual: dict[str, tuple[str, int]] = {}
    values, notes = [], []
    for count, value in sorted(zip(counts.tolist(), text, strict=True), reverse=True):
        common, most = usual.setdefault(folded(value), (value, count))
        # In short codes the case may be the meaning, as in the genotypes Aa and aa.
        if len(value) > 2 and count < most / 5:
            notes.append(f"{value!r} read as {common!r}")
        else:
            values.append(value)
    return tuple(sorted(values)), ", ".join(notes[:3])
