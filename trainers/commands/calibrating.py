"""Finds the data that the flags of `zoo calibrate` mean, sets the thresholds by it, and writes the run."""

import logging
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from absl import flags

from trainers import provenance
from trainers.commands.listening import background_files
from trainers.commands.loading import load_kind
from trainers.job import data_spec
from trainers.run_folder import Config, RunFolder
from zoo import storage
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.labels import NO_LABEL
from zoo.data.dataset import Dataset
from zoo.data.listing import TEST, TRAIN, VALIDATION
from zoo.data.pool import Pool
from zoo.data.record import Record
from zoo.data.recordings import Recording, clips_of, has_times, read_timed_manifest
from zoo.data.spec import absolute
from zoo.pbn.generative import GenerativeRecognizer
from zoo.recognition.background import FALSE_ALARMS_PER_HOUR
from zoo.recognition.calibration import KEPT_SHARE
from zoo.recognition.detector import can_spot
from zoo.recognition.false_alarms import operating_point
from zoo.recognition.recalibration import keep_in_set, keeping
from zoo.recognition.recognizer import Recognizer
from zoo.recognition.spotting_evaluation import listen

log = logging.getLogger(__name__)

# Stands for the training data of a model without a record, whose speakers can't be told to be others.
_UNKNOWN = Record(np.zeros((1, 2), np.uint64), *map(np.array, ([NO_LABEL], [np.nan], [TRAIN], [False])))
_NOTHING = _UNKNOWN.subset(np.array([False]))


class Calibrating:
    """The model, the data and the aim that the flags `values` name."""

    def __init__(self, values: flags.FlagValues) -> None:
        self.values, self.run = values, provenance.run_of(values.model)
        self.model = model = load_kind(values.model, Recognizer, "zoo calibrate takes a classifier or a PBN")
        self.keep, self.per_hour = self._aim()
        self.spec = data_spec(values, labelled=len(model.classes) > 1, classes=model.classes)
        self.timed = can_spot(model) and has_times(self.spec.data)
        if self.per_hour and not (values.negatives or self.timed):
            raise InputError("--false_alarms_per_hour needs --negatives: sound without the model's words.")
        self.seen = provenance.seen_by(values.model, model.preprocessor)
        self.earlier_config = self.run.read_config() if self.run else {}

    def write(self) -> dict[str, Any]:
        """Writes the new run folder, and returns what the command prints."""
        folder, config = RunFolder(self.values.model_dir), self._config()
        source = self.run.path if self.run else storage.locate(self.values.model)
        if source.resolve() in (folder.path.resolve(), folder.model_file.resolve()):
            raise InputError(f"--model_dir holds {self.values.model} itself. Choose a new folder.")
        with folder.claimed():
            folder.require_same_run(config)
            figures, used = self._calibrate()
            folder.write_config(config, self._records(used))
            storage.save(self.model, folder.model_file)
        return {"model": str(folder.model_file), **figures}

    def _aim(self) -> tuple[float | None, float | None]:
        values, keep, per_hour = self.values, self.values.keep, self.values.false_alarms_per_hour
        if keep is not None and per_hour is not None:
            raise InputError("Pass --keep or --false_alarms_per_hour. One threshold can't meet both.")
        if not can_spot(self.model):
            if values.negatives or per_hour is not None:
                raise InputError(
                    f"--negatives and --false_alarms_per_hour need a speech model, not {values.model}."
                )
            if not isinstance(self.model, GenerativeRecognizer):
                raise InputError(
                    f"{values.model} has no threshold to set: only a PBN tells what is in its set."
                )
        if keep is None and per_hour is None:
            return (None, FALSE_ALARMS_PER_HOUR) if values.negatives else (KEPT_SHARE, None)
        if not (0 < keep < 1 if per_hour is None else 0 < per_hour < np.inf):
            raise InputError("--keep must lie between 0 and 1, and --false_alarms_per_hour above 0.")
        return keep, per_hour

    def _config(self) -> Config:
        values = self.values
        own = replace(self.spec, classes=(), split_version=provenance.split_version(values.model))
        return {
            "model": "calibrated",
            "calibrated_from": str(storage.locate(values.model).resolve()),
            "calibrated_on": [self.spec.data, *map(absolute, values.negatives)],
            "keep": self.keep,
            "false_alarms_per_hour": self.per_hour,
            "source": asdict(own),
            **{key: self.earlier_config[key] for key in ("source", "flags") if key in self.earlier_config},
        }

    def _records(self, used: Record) -> Dataset:
        """A run keeps its own splits, so that it can still be tested. What was `used` counts as seen."""
        record = self.run.read_record() if self.run else used
        earlier = provenance.joined([self.run.read_inherited(), used]) if self.run else self.seen or _UNKNOWN
        none = Examples.of(np.zeros(0))
        return Dataset(none, none, none, (), self.model.preprocessor, record, earlier)

    def _calibrate(self) -> tuple[dict[str, Any], Record]:
        """The figures at the new thresholds, and the record of the examples that set them."""
        model, figures = self.model, dict[str, Any]()
        if self.timed:
            return self._set_spotting(read_timed_manifest(self.spec.data, model.classes)), _NOTHING
        pool = self.spec.pool(model.reader, only_test=False)
        own = pool.record.labels != NO_LABEL
        if not own.any() and len(model.classes) == 1:
            own = ~own
        if not own.any():
            raise InputError(f"--data has none of the model's classes: {', '.join(model.classes)}.")
        chosen = self._may_use(pool)
        figures |= {"examples": int(np.sum(own & chosen)), "left_out": int(np.sum(own & ~chosen))}
        if self.keep and not figures["examples"]:
            raise InputError(
                f"{self.values.model} was trained or tested on all of --data. Pass new examples."
            )
        if self.keep and (figures["examples"] + 1) * (1 - self.keep) < 0.999:
            log.warning(
                f"{figures['examples']} examples are too few to count a share of {self.keep:g} by, so the "
                "threshold is set cautiously low. More examples would let less else in."
            )
        if self.keep and isinstance(model, GenerativeRecognizer):
            figures |= keep_in_set(model, pool.examples(own & chosen, False), self.keep)
        # Arrays hold no sound to spot in, but they can still set a PBN's `in_set`.
        if can_spot(model) and (pool.listing.paths or "in_set" not in figures):
            figures |= self._set_spotting(clips_of(pool, chosen))
        used = pool.record.subset(own & chosen)
        return figures, replace(used, parts=np.full_like(used.parts, VALIDATION)) if self.keep else _NOTHING

    def _may_use(self, pool: Pool) -> np.ndarray:
        """A model is too sure of what it was trained on, and test examples must stay unused."""
        usable = (pool.record.parts != TEST) | (pool.record.parts == TEST).all()
        record = provenance.joined([self.run.read_record() if self.run else None, self.seen])
        if record is None:
            return usable
        reserved = record.subset(np.isin(record.parts, (TRAIN, TEST)))
        same_source = self.spec.data == self.earlier_config.get("source", {}).get("data")
        taken = reserved.holds_copy_of(pool.record) | (same_source & (reserved.places_of(pool.record) >= 0))
        return usable & ~taken

    def _set_spotting(self, recordings: list[Recording]) -> dict[str, Any]:
        model, values = self.model, self.values
        negatives = map(Recording, background_files(values, "negatives", model))
        hearing = listen(model, [*recordings, *negatives], skip_bad_files=values.skip_bad_files)
        if self.per_hour:
            point = operating_point(hearing.background, hearing.hours, self.per_hour)
            threshold, basis = point.threshold, {"extrapolated": point.extrapolated}
            if point.extrapolated:
                log.warning(
                    f"The background lasts {60 * point.hours:.1f} minutes, too short to count so few false "
                    "alarms. The threshold is a rough estimate. Add talk by more speakers."
                )
        else:
            assert self.keep is not None
            threshold, basis = keeping(hearing.best_scores(), self.keep), {}
        model.settings = model.settings.override(spot_threshold=threshold)
        figures = hearing.figures()
        if figures.get("recall", 1) < 0.5:
            log.warning("At this threshold, most commands are missed. Training with --negatives helps.")
        return figures | basis
