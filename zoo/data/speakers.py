"""Who spoke each clip, as far as its name tells."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from zoo.core.digests import digest
from zoo.core.errors import InputError

log = logging.getLogger(__name__)

# Each takes a part of a path that may name a speaker: a word of the file's name, or its folder.
_GUESSES = (
    r"^([^\W\d_]+)\d",
    *(rf"^(?:[^_\-. ]*[_\-. ]+){{{place}}}([^_\-. ]+)[_\-. ]" for place in range(4)),
    r"/([^/]+)/[^/]+$",
)
_NAMES_TO_GUESS_BY = 2000


def speaker_position(speaker: str | None) -> float:
    """A number in [0, 1) that stands for `speaker`, or NaN if there is none."""
    return np.nan if speaker is None else digest(os.fsencode(speaker)) / 2**64


def nohash_speaker(path: str) -> str | None:
    """The speaker in a `path` that is named as in Speech Commands."""
    speaker, found, _ = path.rpartition("/")[2].partition("_nohash_")
    return speaker if found else None


def speakers_by_pattern(paths: Sequence[str], pattern: str) -> list[str | None]:
    """What `pattern`, or its group, matches in the file name of each of `paths`, or else in the path."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"`speaker_pattern` is not a regular expression: {error}.") from error
    group = "speaker" if "speaker" in compiled.groupindex else min(compiled.groups, 1)
    matches = (compiled.search(path.rpartition("/")[2]) or compiled.search(path) for path in paths)
    return [match and match[group] for match in matches]


def suggest_pattern(paths: Sequence[str], labels: np.ndarray, source: str) -> None:
    """Says so if the `paths` below `source` hold a name that recurs across their `labels`."""
    chosen = np.random.RandomState(0).permutation(len(paths))[:_NAMES_TO_GUESS_BY]
    paths, labels = [paths[index] for index in chosen], labels[chosen]
    for pattern in _GUESSES:
        found = speakers_by_pattern(paths, pattern)
        names = sorted({name for name in found if name and not name.isdecimal()})
        in_classes = len(set(zip(found, labels.tolist(), strict=True)))
        if set(found) == set(names) and len(names) >= 3 and in_classes >= 1.5 * len(names):
            log.warning(
                f"The names in {PurePath(source)} seem to hold speakers, such as {', '.join(names[:3])}. "
                "A score is too good if the same ones train and test. To keep them apart, pass "
                f"`speaker_pattern`='{pattern}'."
            )
            return
