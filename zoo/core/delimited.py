"""A CSV or TSV file, as people and spreadsheets save it, read into cells of text."""

import contextlib
import csv
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from zoo.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

MAX_LINES, MAX_COLUMNS, MAX_BYTES = 2_000_000, 1_000, 4 * 2**30
# A tie goes to the earlier one, since commas are the likeliest to be part of a cell.
_SEPARATORS = "\t;,|"
_HEAD_ROWS, _ROWS_AT_ONCE = 100, 2_000
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)

_Row = tuple[int, list[str]]


def read_cells(path: str | Path) -> pd.DataFrame:
    """Reads a UTF-8 file whose cells are separated by commas, semicolons, tabs or bars.

    Titles above the header, empty rows, repeats of the header and a last row of totals are passed over.

    Args:
        path: The file.

    Returns:
        The cells as strings without spaces around them, under the header's names. An empty cell is "".
        The index, named "line", holds each row's line in the file. `attrs["separator"]` is the separator.

    Raises:
        InputError: If the file is no table, is past a limit, or has a row of another width than its header.
    """
    try:
        separator = _separator(_first_lines(path))
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            rows = _rows(file, separator, path)
            head = list(itertools.islice(rows, _HEAD_ROWS))
            start = _header_position(head, path)
            names = _names(head[start], path)
            # A row of dashes below the header is a rule, or says that the columns have no units.
            ruled = names[1:] and head[start + 1 :] and not "".join(head[start + 1][1]).strip("-= ")
            cells = _frame(itertools.chain(head[start + 1 + bool(ruled) :], rows), names, path)
    except UnicodeDecodeError:
        raise InputError(f'{path} is not text in the UTF-8 encoding. Save it as "CSV UTF-8".') from None
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
    cells = _without_totals(cells[(cells != list(cells)).any(axis=1)], path)
    if cells.empty:
        raise InputError(f"{path} has a header and no rows.")
    if _header_is_data(cells.head(10 * _HEAD_ROWS)):
        raise InputError(f"{path} has no header: line {head[start][0]} holds data. Add the columns' names.")
    cells.attrs["separator"] = separator
    return cells


def _first_lines(path: str | Path) -> list[str]:
    """Also counts the other lines, which refuses a long file before any of it is parsed."""
    if Path(path).stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**30} GB. Use a sample of its rows.")
    with Path(path).open(encoding="utf-8-sig") as file:
        lines = list(itertools.islice(file, _HEAD_ROWS))
        if next(itertools.islice(file, MAX_LINES + 1 - _HEAD_ROWS, None), None):
            raise InputError(f"{path} is over the limit of {MAX_LINES:,} rows. Use a sample of them.")
    return lines


def _separator(lines: list[str]) -> str:
    """The one that gives the most rows the same number of cells."""

    def agreement(separator: str) -> int:
        widths: Counter[int] = Counter()
        # Rows count up to the first one whose quotes make no sense with this separator.
        with contextlib.suppress(InputError):
            widths.update(len(cells) for _, cells in _rows(lines, separator, ""))
        count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
        return count if width > 1 else 0

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else ","


def _rows(lines: Iterable[str], separator: str, path: str | Path) -> Iterator[_Row]:
    """Each row that holds anything, with the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Line {line} of {path} has a stray or unclosed quotation mark ({error}).") from None


def _header_position(head: list[_Row], path: str | Path) -> int:
    """Titles and notes fill fewer cells than a header does."""
    if not head:
        raise InputError(f"{path} is empty.")
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    usual = sorted(filled)[len(filled) // 2]
    start = next(
        row
        for row, (count, (_, cells)) in enumerate(zip(filled, head, strict=True))
        # pandas and R leave the first column, their index, without a name.
        if count + (not cells[0]) >= usual or count > max(2, usual / 2)
    )
    if start:
        logger.info(f"Took line {head[start][0]} of {path} for the header, and passed over what is above it.")
    return start


def _names(header: _Row, path: str | Path) -> list[str]:
    line, names = header[0], [cell.strip() for cell in header[1]]
    while not names[-1]:
        names.pop()
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(names):,} columns, over the limit of {MAX_COLUMNS:,}.")
    names = [name or f"Unnamed: {place}" for place, name in enumerate(names)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"The header on line {line} of {path} has {count} columns named {name!r}. "
            "Start the file with one line that gives each column a name of its own."
        )
    return names


def _frame(rows: Iterator[_Row], names: list[str], path: str | Path) -> pd.DataFrame:
    """Moves the cells into Arrow piece by piece, since Python's strings take five times the memory."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    width, lines, pieces = len(names), [], []
    while piece := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        flat: list[str] = []
        for line, cells in piece:
            if len(cells) != width and (len(cells) < width or any(map(str.strip, cells[width:]))):
                raise InputError(
                    f"Line {line} of {path} has {len(cells)} cell(s), but the header names {width} "
                    "column(s). Mend or delete that line, and put quotes around cells that hold a separator."
                )
            lines.append(line)
            flat += cells[:width]
        text = pc.utf8_trim_whitespace(pa.array(flat, pa.large_string()))
        pieces.append([text.take(np.arange(place, len(text), width)) for place in range(width)])
    columns = [pa.chunked_array([p[place] for p in pieces], pa.large_string()) for place in range(width)]
    frame = pa.table(columns, names).to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow", np.nan))
    frame.index = pd.Index(np.array(lines, int), name="line")
    spacers = [name for name in names if name.startswith("Unnamed: ") and (frame[name] == "").all()]
    return frame.drop(columns=spacers)


def _without_totals(cells: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    if len(cells) > 1:
        name, first = next((name, cell) for name, cell in cells.iloc[-1].items() if cell)
        if _TOTAL.fullmatch(first) and (cells[name] == first).sum() == 1:
            logger.info(f"Passed over the totals on line {cells.index[-1]} of {path}.")
            return cells.iloc[:-1]
    return cells


def _header_is_data(cells: pd.DataFrame) -> bool:
    """Whether most names recur in their columns, or are numbers in their columns' range."""
    import pandas as pd

    if list(cells) == [str(place) for place in range(cells.shape[1])]:
        return False
    alike = 0
    for name, column in cells.items():
        number = pd.to_numeric(name, errors="coerce")
        if np.isnan(number):
            alike += (column == name).any()
        else:
            numbers = pd.to_numeric(column, errors="coerce")
            alike += abs(number - numbers.median()) <= numbers.max() - numbers.min()
    return alike >= cells.shape[1] / 2
