"""Images, as pixels from 0 to 255."""

from zoo.kinds.images.arrays import PixelArrays
from zoo.kinds.images.pixels import Pixels

__all__ = ["PixelArrays", "Pixels"]
