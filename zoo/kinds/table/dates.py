"""Columns of dates: their format, and the way to seconds since 1970 and back."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.kinds.table.cells import TEXT, Cells
from zoo.kinds.table.columns import Numbers

DAY = 86_400
_SAMPLE = 200
_LOOKS_LIKE_ONE = r"(?:[A-Za-z]{3,9}[ -])?\d{1,4}(?:[-/., ]+\w.*|:\d\d.*)?"
_PADDING = re.compile(r"(?<![\d:.])0(?=\d[-/., ])|(?<=\.)0(?=\d\.)")
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
    *("%Y-%m", "%m/%Y", "%b %Y", "%B %Y"),
)
_TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_FORMATS = (
    *_DAYS,
    *_TIMES,
    *(f"{day} {time}" for day in _DAYS[:-4] for time in _TIMES),
    *(f"%Y-%m-%dT{time}" for time in _TIMES[:3]),
    *(f"%Y-%m-%d{gap}{time}%z" for gap in " T" for time in _TIMES[:3]),
)


def find_format(cells: Cells) -> str | None:
    """The `strftime` format that reads most of a column, or None if it holds no dates.

    Raises:
        InputError: If day and month could be either way round.
    """
    text = cells.text[cells.filled]
    sample = text.iloc[:: max(len(text) // _SAMPLE, 1)]
    if not sample.str.fullmatch(_LOOKS_LIKE_ONE).mean() >= 0.5:
        return None
    read = {format: _parse(sample, format).notna().mean() for format in _FORMATS}
    best = max(read, key=read.__getitem__)
    if best.startswith("%Y-%m-%d"):
        # ISO dates may leave out a time or a fraction that is zero, so the fullest form writes them all.
        best = max((f for f in read if f.startswith("%Y-%m-%d") and read[f]), key=len, default=best)
    if not np.isfinite(read_dates(sample, best)).mean() >= 0.5:
        return None
    swapped = best.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m")
    if swapped == best or swapped not in read:
        return best
    ours, theirs = read_dates(cells.text, best), read_dates(cells.text, swapped)
    if np.isnan(ours).sum() == np.isnan(theirs).sum():
        raise cells.error(
            np.isfinite(ours),
            "and its dates don't tell whether the day or the month comes first. Write them as 2024-01-31.",
        )
    return best if np.isnan(ours).sum() < np.isnan(theirs).sum() else swapped


def read_dates(text: pd.Series, format: str) -> np.ndarray:
    """Seconds since 1970, or NaN. A date in ISO 8601 is read whatever the format, and a zone as UTC."""
    dates = _parse(text, format)
    iso = dates.isna() & text.str.match(r"\d{4}-\d\d-\d\d")
    dates = dates.fillna(_parse(text[iso], "ISO8601"))
    return (dates.to_numpy() - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _parse(text: pd.Series, format: str) -> pd.Series:
    # pandas would read the words "now" and "today" as dates.
    dates = pd.to_datetime(text.where(text.str.contains(r"\d")), format=format, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).dt.as_unit("us")


def is_padded(text: pd.Series) -> bool:
    """Whether days and months below 10 are written with a zero, as in 01/02/2024."""
    return not text.str.contains(r"(?:^|[-/. ])\d[-/., ]").any()


def as_dates(seconds: np.ndarray) -> pd.Series:
    """Naive datetimes, with NaT for NaN."""
    return pd.Series(np.rint(seconds * 1e6).astype("datetime64[us]"))


def write_dates(seconds: np.ndarray, format: str, padded: bool) -> pd.Series:
    """The dates as text, with NaN for a missing one."""
    text = as_dates(seconds).dt.strftime(format.replace("%z", "Z")).astype(TEXT)
    return text if padded else text.str.replace(_PADDING, "", regex=True)


def iso_8601(seconds: tf.Tensor, with_time: bool) -> tf.Tensor:
    """Text such as 2024-01-31 or 2024-01-31T12:00:00, in a graph. This is Hinnant's `civil_from_days`."""
    whole = tf.cast(tf.floor(seconds), tf.int64)
    # Years are counted from 1 March, so that a leap day comes last. 400 years make an era.
    days, time = whole // DAY + 719_468, whole % DAY
    era, in_era = days // 146_097, days % 146_097
    year = (in_era - in_era // 1_460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (365 * year + year // 4 - year // 100)
    month = (5 * in_year + 2) // 153
    date = [400 * era + year + (month + 2) // 12, (month + 2) % 12 + 1, in_year - (153 * month + 2) // 5 + 1]

    def joined(parts: list[tf.Tensor], separator: str) -> tf.Tensor:
        return tf.strings.join([tf.as_string(part, width=2, fill="0") for part in parts], separator)

    text = joined(date, "-")
    return text + "T" + joined([time // 3600, time // 60 % 60, time % 60], ":") if with_time else text


@dataclass(frozen=True, kw_only=True)
class Dates(Numbers):
    """A column of dates or times, as seconds since 1970.

    Args:
        format: How they are written, as `strftime` takes it.
        padded: Whether days and months below 10 have a leading zero.
        levels: The only dates that occur, where those are few: the first of each month, or working days.
    """

    format: str
    padded: bool = True
    levels: tuple[float, ...] = ()

    def describe(self) -> str:
        low, high = self._written(np.array([self.low, self.high]))
        return f"dates from {low} to {high}"

    def served(self, x: tf.Tensor) -> tf.Tensor:
        text = iso_8601(self._restored(x), with_time="%M" in self.format)
        if "%y" not in self.format.lower():
            text = tf.strings.substr(text, len("1900-01-01T"), len("12:00:00"))
        return tf.where(tf.math.is_nan(x), "", text)

    def series(self, x: np.ndarray) -> pd.Series:
        if self.dtype == "str":
            return self.text(x)
        values = as_dates(self._values(x))
        if self.dtype in ("date", "time"):
            return getattr(values.dt, self.dtype)
        if zone := getattr(pd.api.types.pandas_dtype(self.dtype), "tz", None):
            values = values.dt.tz_localize(zone, ambiguous=False, nonexistent="shift_forward")
        return values.astype(self.dtype)

    def _read(self, cells: Cells, mark: str | None) -> np.ndarray:
        return read_dates(cells.text, self.format)

    def _restored(self, x: tf.Tensor | np.ndarray) -> tf.Tensor:
        seconds = super()._restored(x)
        if not self.levels:
            return seconds
        levels = np.array(self.levels, np.float64)
        return tf.gather(levels, tf.searchsorted((levels[1:] + levels[:-1]) / 2, seconds))

    def _written(self, values: np.ndarray) -> pd.Series:
        return write_dates(values, self.format, self.padded)
