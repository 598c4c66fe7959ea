"""Finds the recordings that the flags of `zoo evaluate` mean, and scores a spotter on them."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

import zoo
from trainers import provenance
from trainers.commands.outputs import output_file
from trainers.job import data_spec
from zoo.core import pictures
from zoo.core.errors import InputError
from zoo.data.listing import TEST
from zoo.data.recordings import Recording, clips_of, has_times, read_timed_manifest, sound_files
from zoo.data.spec import DataSpec
from zoo.kinds.audio.noise import Noise
from zoo.recognition import spotting_evaluation
from zoo.recognition.detector import can_spot, threshold_of

log = logging.getLogger(__name__)


def asked_for(values: flags.FlagValues) -> bool:
    """Whether the flags `values` ask about recordings, and not about single examples."""
    if values["snr"].present and not values.noise:
        raise InputError("--snr says how loud --noise is. Pass that too.")
    if values.negatives or values.noise or values.threshold is not None:
        return True
    # A table may have columns of these names too.
    return bool(values.data) and has_times(values.data) and can_spot(zoo.load(values.model, compile=False))


def background_files(values: flags.FlagValues, flag: str, model: Any) -> list[str]:
    """The files that `flag`, of the flags `values`, names as background for `model`."""
    run, paths = provenance.run_of(values.model), getattr(values, flag)
    used = run.read_config().get("flags", {}) if run else {}
    files = sound_files(flag, paths, model.preprocessor, model.classes if flag == "negatives" else ())
    if paths and not files:
        raise InputError(f"--{flag} holds only the model's own words. Name other words or talk.")
    for trained in (*used.get("negatives", ()), *used.get("noise", ())):
        if any(Path(file).resolve().is_relative_to(Path(trained).resolve()) for file in files):
            log.warning(
                f"{values.model} was trained with {trained}, so new sound will fare worse than --{flag}."
            )
    return files


class Listening:
    """The model and the recordings that the flags `values` name."""

    def __init__(self, values: flags.FlagValues) -> None:
        self.values, self.run = values, provenance.run_of(values.model)
        self.model: Any = zoo.load(values.model, compile=False)
        if not can_spot(self.model):
            raise InputError(
                f"--negatives, --noise and --threshold need a model of spoken words, not {values.model}."
            )
        self.picture = values.picture and output_file(values.picture, "picture", (".png",))

    def figures(self) -> dict[str, Any]:
        """What the command prints."""
        values, model = self.values, self.model
        threshold = threshold_of(model, values.threshold)
        negatives, noises = (background_files(values, flag, model) for flag in ("negatives", "noise"))
        noise = Noise(noises, values.snr, values.seed) if noises else None
        recordings, origin = self._with_words()
        everything = [*recordings, *map(Recording, negatives)]
        hearing = spotting_evaluation.listen(model, everything, noise, values.skip_bad_files)
        conditions = {"snr": values.snr} if noise else {}
        return hearing.figures(threshold) | conditions | origin | {"curve": hearing.curve()}

    def draw(self, figures: dict[str, Any]) -> Path | None:
        """Draws the curve in `figures`, if there is a place."""
        path = self.picture or (self.run.path / "misses.png" if self.run and not self.values.data else None)
        if path and figures["curve"]:
            pictures.save(spotting_evaluation.picture(figures["curve"], figures), path)
            return path
        if self.picture:
            log.warning("There is no curve to draw. It needs commands in --data, and --negatives.")
        return None

    def _with_words(self) -> tuple[list[Recording], dict[str, Any]]:
        values, model = self.values, self.model
        if values.data and has_times(values.data):
            return read_timed_manifest(values.data, model.classes), {}
        if not values.data and self.run is None:
            if not values.negatives:
                raise InputError("Pass --data: clips of the words, or a manifest of recordings.")
            return [], {}
        source = self.run.read_config()["source"] if self.run else {}
        spec = data_spec(values, labelled=True) if values.data else DataSpec(**source)
        spec = replace(spec, classes=model.classes)
        seen = provenance.seen_by(values.model, model.preprocessor)
        pool = spec.pool(model.preprocessor, only_test=True)
        chosen = np.ones(len(pool.rows), bool)
        if not values.data or values.held_out:
            spec = replace(spec, split_version=provenance.split_version(values.model))
            own = (
                provenance.own_dataset(self.run, model.preprocessor) if self.run and not values.data else None
            )
            record = (own or spec.load(model.preprocessor, earlier=seen)).record
            assert record is not None
            chosen = record.subset(record.parts == TEST).places_of(pool.record) >= 0
        old = chosen & (seen is not None and seen.holds_copy_of(pool.record))
        if not (chosen := chosen & ~old).any():
            raise InputError(
                f"{values.model} has seen every clip there in training. Pass new ones as --data."
            )
        speakers = seen.speakers_of(pool.record.subset(chosen)) if seen else "unknown"
        return clips_of(pool, chosen), {"speakers": speakers, "left_out_as_seen": seen and int(old.sum())}
