"""Finds the data that the flags of `zoo evaluate` mean, and scores the model on it."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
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
from zoo.core.examples import Examples
from zoo.core.labels import NO_LABEL
from zoo.d2gan import Adversarial, presets
from zoo.d2gan import evaluation as generator_evaluation
from zoo.data.dataset import Dataset
from zoo.data.record import Record
from zoo.data.spec import DataSpec
from zoo.kinds.metric import Reference
from zoo.recognition import evaluation
from zoo.recognition.recognizer import Recognizer

log = logging.getLogger(__name__)


class Scoring:
    """The model and the data that the flags `values` name."""

    def __init__(self, values: flags.FlagValues) -> None:
        self.values, self.run = values, provenance.run_of(values.model)
        self.model = zoo.load(values.model, compile=False)
        self.source = self.run.read_config()["source"] if self.run else {}
        self.own_split = self.run is not None and not values.data
        self.picture = values.picture and output_file(values.picture, "picture", (".png",))

    def figures(self) -> dict[str, Any]:
        """What the command prints."""
        model, values = self.model, self.values
        if isinstance(model, Recognizer):
            return self._of_recognizer(model)
        assert isinstance(model, Adversarial)
        if values.data or self.own_split:
            metric = generator_evaluation.suited_metric(model.settings.metric, model.preprocessor, self._real)
            model.settings = model.settings.override(metric=metric)
        return generator_evaluation.evaluate(model, self._real, values.count, values.seed, values.raw)

    def draw(self, figures: dict[str, Any]) -> Path | None:
        """Draws the confusion matrix in `figures`, or real and generated examples, if there is a place."""
        name = "comparison.png" if isinstance(self.model, Adversarial) else "confusion_matrix.png"
        path = self.picture or (self.run.path / name if self.run and self.own_split else None)
        if path and isinstance(self.model, Adversarial):
            known = self._real.train or self._real.real
            pictures.save(self.model.preprocessor.judged_picture(self.model.sample_batches, known), path)
        elif path and "confusion_matrix" in figures:
            pictures.save(pictures.confusion(figures["confusion_matrix"], figures["classes"]), path)
        else:
            return None
        return path

    def _of_recognizer(self, model: Recognizer) -> dict[str, Any]:
        examples, speakers, left_out = self._unseen(model)
        if not len(examples):
            raise InputError(
                f"{self.values.model} has seen every example there in training. Pass new ones as --data."
            )
        origin = {"speakers": speakers, "left_out_as_seen": self._seen and left_out}
        if self.values.novelties:
            novel = self._spec(data=self.values.novelties).load_all(model.reader, only_test=False).array()
            labels = np.r_[examples.labels, np.full(len(novel), NO_LABEL)]
            examples = Examples.of(np.concatenate([examples.array(), novel]), labels)
        return evaluation.evaluate(model, examples) | origin

    def _unseen(self, model: Recognizer) -> tuple[Examples, str, int]:
        if self.own_split:
            return self._own.test, self._own.speakers(), self._own.copies
        spec = self._spec(labelled=True, classes=model.classes)
        if len(model.classes) == 1:
            spec = self._of_one_class(spec, model)

        def by(spec: DataSpec) -> tuple[Examples, str, int]:
            if not self.values.held_out:
                return spec.unseen(model.reader, self._seen, spec.data == self.source.get("data"))
            dataset = spec.load(model.reader, earlier=self._seen)
            return dataset.test, dataset.speakers(), dataset.copies

        if not spec.speaker_pattern and (pattern := self.source.get("speaker_pattern")):
            with suppress(InputError):  # Other data may be named in another way.
                return by(replace(spec, speaker_pattern=pattern))
        return by(spec)

    def _of_one_class(self, spec: DataSpec, model: Recognizer) -> DataSpec:
        """Data without labels is all normal. Of labelled data, all classes but one are novelties."""
        spec = replace(spec, classes=(), classes_in=self.values.label_column)
        found = spec.classes_found(model.preprocessor)
        if not self.values.normal and (
            not found or (self.source.get("data") == spec.data and self.source.get("only_class"))
        ):
            return replace(spec, only_class=model.classes[0], labelled=self.source.get("labelled", True))
        # A flag such as is_novel is 0 or false for the normal examples.
        flagged = [name for name in found if len(found) == 2 and name.lower() in ("0", "false")]
        guesses = [*model.classes, Path(self.source.get("data", "")).stem, *flagged]
        normal = self.values.normal or next((name for name in guesses if name in found), None)
        if normal not in found:
            raise InputError(
                f"Say in `normal` which class of {spec.data} is normal: {', '.join(found) or 'it has none'}."
            )
        log.info("Taking the class %r as normal, and any others as novelties.", normal)
        return replace(spec, classes=(normal,))

    def _spec(self, **known: Any) -> DataSpec:
        """--data. With --held_out, it is split by the rule of the model's own release."""
        if self.values.held_out:
            known["split_version"] = provenance.split_version(self.values.model)
        return data_spec(self.values, **known)

    @cached_property
    def _seen(self) -> Record | None:
        return provenance.seen_by(self.values.model, self.model.preprocessor)

    @cached_property
    def _own(self) -> Dataset:
        assert self.run is not None
        dataset = provenance.own_dataset(self.run, self.model.preprocessor)
        if dataset.changes:
            log.warning(
                f"The data has changed: {'; '.join(dataset.changes)}. Only the run's own tests count."
            )
        return dataset

    @cached_property
    def _real(self) -> Reference:
        values, kind, name = self.values, self.model.preprocessor, self.model.settings.preset
        preset = presets.find(name) if name else presets.GANPreset()

        def load() -> Examples:
            if self.own_split:
                return self._own.test
            spec = self._spec(data=values.data or preset.data, stacked=preset.stacked)
            return spec.load(kind).test if values.held_out else spec.load_all(kind, only_test=True)

        has_data = self.run and (self.own_split or Path(self.source["data"]).exists())
        real = generator_evaluation.reference(
            load, values.extractor, values.judge, (lambda: self._own.train) if has_data else None
        )
        if values.data:
            _ = real.real  # Data that is named must exist, whether or not the metric reads it.
        return real
