"""Tables of numbers, dates and categories, with missing cells."""

from zoo.kinds.table.cells import is_table_file, read_table
from zoo.kinds.table.table import Table

__all__ = ["Table", "is_table_file", "read_table"]
