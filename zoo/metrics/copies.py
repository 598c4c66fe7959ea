"""Whether images are copies of the ones that a generator was trained on."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# A copy is this much nearer to one image than to its tenth nearest. A blurred or plain image is near to
# many, so distance alone would take it for a copy.
_NEIGHBOURS, _COPY_RATIO = 10, 0.5
_LONGEST_SIDE = 32


class Neighbours(NamedTuple):
    """For each image, the nearest of a collection, nearest first."""

    indices: np.ndarray
    distances: np.ndarray

    @property
    def ratio(self) -> np.ndarray:
        """The nearest distance over the furthest. It is 0 for an exact copy, and near 1 for a new image."""
        return self.distances[:, 0] / np.maximum(self.distances[:, -1], 1e-9)

    @property
    def copied(self) -> float:
        """The share of the images that are copies."""
        return float(np.mean(self.ratio < _COPY_RATIO))


def nearest_images(images: np.ndarray, collection: Iterable[np.ndarray]) -> Neighbours:
    """The neighbours of `images` [N, H, W, C] in the batches `collection`, which count mirrored too.

    Distances are between pixels, at about 32 × 32, so a copy that is shifted or recoloured is not found.
    """
    views = np.stack([_thumbnails(images), _thumbnails(images[:, :, ::-1])])
    norms = np.sum(views**2, axis=2, keepdims=True)
    indices, squares, seen = np.zeros((len(images), 0), int), np.zeros((len(images), 0), np.float32), 0
    for batch in map(_thumbnails, collection):
        new = np.min(norms - 2 * views @ batch.T, axis=0) + np.sum(batch**2, axis=1)
        squares = np.hstack([squares, new])
        indices = np.hstack([indices, np.broadcast_to(seen + np.arange(len(batch)), new.shape)])
        kept = np.argsort(squares, axis=1)[:, :_NEIGHBOURS]
        indices, squares = (np.take_along_axis(each, kept, axis=1) for each in (indices, squares))
        seen += len(batch)
    return Neighbours(indices, np.sqrt(squares.clip(min=0)))


def _thumbnails(images: np.ndarray) -> np.ndarray:
    """Means over blocks of pixels, as rows. They are centred, since distances come from dot products."""
    block = math.ceil(max(images.shape[1:3]) / _LONGEST_SIDE)
    sums = images.astype(np.float32) - 128
    for axis in (1, 2) if block > 1 else ():
        sums = np.add.reduceat(sums, np.arange(0, images.shape[axis], block), axis)
    return sums.reshape(len(images), -1) / block**2
