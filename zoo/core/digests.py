"""64-bit hashes that stand for content, and are the same on every machine and in every release."""

import hashlib
from collections.abc import Iterable

import numpy as np


def digest(content: bytes | np.ndarray) -> int:
    """The first 8 bytes of the SHA-256 of `content`, as a big-endian number."""
    buffer = content if isinstance(content, bytes) else np.ascontiguousarray(content).view(np.uint8).data
    return int.from_bytes(hashlib.sha256(buffer).digest()[:8], "big")


def row_digests(rows: Iterable[np.ndarray]) -> np.ndarray:
    """The digest of each of `rows`."""
    return np.fromiter((digest(row.tobytes()) for row in rows), np.uint64)


def numbered(digests: np.ndarray) -> np.ndarray:
    """`digests`, made distinct. The first of several equal ones stays as it is."""
    order = np.argsort(digests, kind="stable")
    repeat = np.empty(len(digests), np.uint64)
    repeat[order] = np.arange(len(digests)) - np.searchsorted(digests[order], digests[order])
    # Steps of the golden ratio spread the repeats evenly over the whole range.
    return digests + repeat * np.uint64(0x9E3779B97F4A7C15)
