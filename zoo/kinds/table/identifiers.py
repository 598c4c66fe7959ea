"""Tells identifiers and free text, which a model must not store, from categories and measurements."""

import re

import numpy as np
import pandas as pd

from zoo.kinds.table.cells import Cells

MAX_CATEGORIES = 1_000
LEADING_ZERO = r"0\d+"
IDENTIFIER, FREE_TEXT = "an identifier", "free text"
# Up to this many values, even a column named like an identifier is one of categories, such as store_id.
FEW = 20
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid|ssn|iban|passport|e ?mail|tel|(tele)?phone|fax|ip|ip address"
    r"|(account|card|phone|mobile) (no|number))"
    r"|id .*|((first|last|full|given|family|sur|user|customer|patient|employee) ?)?name"
    r"|(user|customer|patient|client|member|order|person|employee)id"
)
_SERIAL_NAME = re.compile(r"(.* )?(no|nr|num|number|key|index|idx|row|serial|account|mrn)|unnamed.*|")
_MEASURE_NAME = re.compile(
    r".*(year|time|date|epoch|amount|price|cost|revenue|sales|income|salary|population).*"
    r"|(.* )?(ts|at|yr|age|day|week|month|count|total|size|value|bytes)"
)
_CODE_NAME = re.compile(r"(.* )?(zip|zip ?code|post(al)? ?code|code)")
_TEXT_NAME = re.compile(r"(.* )?(comment|note|remark|description|feedback|message|review|text|address)s?")
_PERSONAL = r"[^@ ]+@[^@ ]+\.\w+|[0-9a-fA-F]{8}-[0-9a-fA-F-]{27}|\d{3}-\d\d-\d{4}"
_SENTENCE_WORDS, _SERIAL_DIGITS = 5, 9


def _words(name: str) -> str:
    """customerID and Customer_Id both become "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def named_as_identifier(name: str) -> bool:
    """Whether a column's name says that its values stand for people or things, and measure nothing."""
    return bool(_ID_NAME.fullmatch(_words(name)))


def holds_codes(cells: Cells) -> bool:
    """Whether a column's digits are names and not amounts, as postal codes and 007 are."""
    return bool(_CODE_NAME.fullmatch(_words(cells.name)) or cells.text.str.fullmatch(LEADING_ZERO).any())


def are_serial_numbers(cells: Cells, values: np.ndarray) -> bool:
    """Whether whole numbers count the rows, or are codes such as account numbers.

    Args:
        cells: The column.
        values: Its distinct numbers, in the order in which they first appear.
    """
    name, rows = _words(cells.name), cells.counts[cells.filled].sum()
    if len(values) <= FEW or (values % 1).any() or values.min() < 0 or _MEASURE_NAME.fullmatch(name):
        return False
    if len(values) < 0.98 * rows:
        return False
    span = np.ptp(values)
    same_length = len(f"{values.min():.0f}") == len(f"{values.max():.0f}") >= _SERIAL_DIGITS
    # Measurements in so small a range would repeat by chance, ten times or more.
    dense = span < 1.5 * rows or (len(values) == rows and span < rows**2 / 20)
    return bool(dense or (same_length and span > values.min() / 10) or _SERIAL_NAME.fullmatch(name))


def why_not_categories(name: str, text: pd.Series, counts: np.ndarray) -> str:
    """Why a column of words is left out, or "" if it holds categories.

    Args:
        name: The column's name.
        text: Its distinct values, without the missing ones.
        counts: How many rows hold each.
    """
    distinct, rows, once = len(text), counts.sum(), np.sum(counts == 1)
    sample = text.head(MAX_CATEGORIES)
    wordy = sample.str.count(r"\s+").mean() + 1 >= _SENTENCE_WORDS or _TEXT_NAME.fullmatch(_words(name))
    if sample.str.fullmatch(_PERSONAL).mean() > 0.5:
        return IDENTIFIER
    if wordy and once >= distinct / 4:
        return FREE_TEXT
    if once > rows / 2 or once > max(FEW, distinct / 2) or distinct > max(3 * FEW, rows / 4):
        return (
            FREE_TEXT if wordy else f"{IDENTIFIER} or free text, with {distinct:,} values in {rows:,} cells"
        )
    if distinct > MAX_CATEGORIES:
        return f"{distinct:,} values, over the limit of {MAX_CATEGORIES:,} categories"
    return ""
