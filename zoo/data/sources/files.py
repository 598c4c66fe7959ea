"""What folders and manifests share: a list of files, each decoded once into the cache."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.core.digests import digest
from zoo.data.cache import cached, file_stamp
from zoo.data.listing import Listing
from zoo.data.speakers import speaker_position
from zoo.kinds.base import Decoded, Preprocessor
from zoo.kinds.files import FilePreprocessor, Prepared, chunks


def list_files(
    source: str,
    folder: str,
    paths: Sequence[str],
    kind: FilePreprocessor,
    classes: tuple[str, ...],
    labels: np.ndarray,
    parts: np.ndarray,
    speakers: Sequence[str | None],
) -> Listing:
    """The listing of `source`, whose files of that `kind` lie at `paths` below `folder`.

    `classes`, `labels` and `parts` are those of a `Listing`, and `speakers` are names.
    """
    files = [str(Path(folder, path)) for path in paths]

    def originals() -> Iterator[Decoded]:
        shuffled = (files[index] for index in np.random.RandomState(0).permutation(len(files)))
        return (item for item in map(kind.attempt, shuffled) if isinstance(item, Decoded))

    def prepare(indices: np.ndarray, preprocessor: Preprocessor) -> Prepared:
        wanted = [files[index] for index in indices]
        pieces = map(
            _with_stored_digests, chunks(wanted), preprocessor.prepare_files(chunks(wanted)), strict=True
        )

        def mended(row: int) -> bool:
            return isinstance(kind.attempt(wanted[row]), Decoded)

        use = f"{Path(source).absolute()} {listing.purpose(indices)}"
        return cached(use, preprocessor, map(file_stamp, wanted), len(wanted), pieces, mended)

    positions = np.array([speaker_position(speaker) for speaker in speakers])
    listing = Listing(classes, labels, parts, originals, prepare, positions, paths)
    return listing


def _with_stored_digests(files: list[str], piece: Prepared) -> Prepared:
    stored = [0 if row in piece.errors else digest(Path(file).read_bytes()) for row, file in enumerate(files)]
    return replace(piece, digests=np.stack([piece.digest_pairs()[:, 0], np.array(stored, np.uint64)], axis=1))
