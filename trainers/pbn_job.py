"""The training job of a PBN, whose kind depends on the data."""

import logging
from dataclasses import replace
from typing import Any

from absl import flags

from trainers.recognizer_job import RecognizerTrainer
from trainers.run_folder import Config
from zoo.core.labels import NORMAL
from zoo.data.dataset import Dataset
from zoo.data.spec import DataSpec
from zoo.model import Model
from zoo.pbn import PBN, presets
from zoo.pbn.model import model_class
from zoo.recognition.presets import RecognizerPreset
from zoo.recognition.recognizer import Recognizer

log = logging.getLogger(__name__)


class PBNTrainer(RecognizerTrainer):
    """Trains by the flags `values`. Data without labels is one class."""

    def __init__(self, values: flags.FlagValues) -> None:
        super().__init__(values, PBN, presets.find)

    def source(self, settings: Config) -> DataSpec:
        spec, preset = super().source(settings), self.preset()
        unlabelled = self.values.data and not (
            preset.label_column or spec.classes_found(preset.preprocessor())
        )
        if not (unlabelled or self.values.one_class):
            return spec
        log.info("Taking all of %s as normal, to tell novelties from it.", spec.data)
        # A mixture calibrates itself by cross-validation, so less is held out for it.
        return replace(spec, only_class=NORMAL, labelled=preset.kind == "audio")

    def sized(self, preset: Any, dataset: Dataset) -> RecognizerPreset:
        sizes = len(dataset.classes), dataset.preprocessor.example_shape, len(dataset.train)
        preset = presets.suited(preset.preset, self.recipe, *sizes, **self.overrides)
        if self.values.init_from and preset.robust:
            deep = bool(getattr(dataset.preprocessor, "pause_frames", 0))
            tuned = presets.fine_tuning(preset, len(dataset.train) / len(dataset.classes), deep)
            return tuned.override(
                **{name: getattr(preset, name) for name in self.overrides if hasattr(preset, name)}
            )
        return preset

    def build(self, preset: RecognizerPreset, dataset: Dataset, start: Model | None) -> Recognizer:
        kind = preset.resized(dataset.preprocessor)
        return model_class(preset)(**preset.arguments(dataset.classes, kind, start))
