"""Rows of numbers, taken as they are."""

from zoo.kinds.vectors.vectors import Vectors

__all__ = ["Vectors"]
