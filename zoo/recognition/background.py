"""Gives a recogniser of speech the user's background sound, to train against and to set its threshold by."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo.core.errors import InputError
from zoo.data.recordings import sound_files
from zoo.recognition.false_alarms import threshold_for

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
        point = threshold_for(model, held_out, FALSE_ALARMS_PER_HOUR)
        model.settings = model.settings.override(spot_threshold=point.threshold)
