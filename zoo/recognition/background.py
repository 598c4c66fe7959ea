"""Gives a recogniser of speech the user's background sound, to train against and to set its threshold by."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo.core.errors import InputError
from zoo.data.recordings import sound_files
from zoo.recognition.detector import DEFAULT_THRESHOLD
from zoo.recognition.false_alarms import threshold_for

log = logging.getLogger(__name__)

# Other speakers and rooms than the held-out ones give more.
FALSE_ALARMS_PER_HOUR = 1.5


def attach(model: Any, negatives: Sequence[str], noise: Sequence[str], skip_bad_files: bool) -> None:
    """Does `Recognizer.train_against` for `model`."""

    def files(name: str, paths: Sequence[str], without: Sequence[str] = ()) -> Iterator[str]:
        if not (model.settings.augment and model.settings.one_against_all):
            raise InputError("`negatives` and `noise` are of no use to the paper's recipe.")
        paths = [paths] if isinstance(paths, str | Path) else paths
        yield from sound_files(name, paths, model.preprocessor, without)

    model.preprocessor.train_against(
        files("negatives", negatives, model.classes), files("noise", noise), skip_bad_files
    )


def calibrate(model: Any) -> None:
    """Sets the `spot_threshold` of `model` on the talk that its training held out, if there is any."""
    if held_out := model.preprocessor.augmenter.held_out:
        wanted = threshold_for(model, held_out, FALSE_ALARMS_PER_HOUR).threshold
        # Talk often holds the words themselves, and a threshold above those would miss most commands.
        if wanted > DEFAULT_THRESHOLD:
            log.warning(
                "The held-out talk gives over %g events an hour, which may be the words themselves. "
                "zoo calibrate sets a stricter threshold, and tells what that costs.",
                FALSE_ALARMS_PER_HOUR,
            )
        model.settings = model.settings.override(spot_threshold=min(wanted, DEFAULT_THRESHOLD))
