"""The kinds of data. Each folder holds a preprocessor, and all else that depends on its kind."""

from zoo.kinds.audio import LogMel
from zoo.kinds.base import Preprocessor
from zoo.kinds.images import PixelArrays, Pixels
from zoo.kinds.options import DataOptions, for_generator
from zoo.kinds.table import Table
from zoo.kinds.vectors import Vectors

__all__ = [
    "DataOptions",
    "LogMel",
    "PixelArrays",
    "Pixels",
    "Preprocessor",
    "Table",
    "Vectors",
    "for_generator",
]
