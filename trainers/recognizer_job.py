"""The training job of a PBN or a classifier."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from absl import flags

from trainers import options
from trainers.job import Trainer, Validate, data_spec
from trainers.run_folder import Config
from zoo.data.dataset import Dataset
from zoo.data.spec import DataSpec
from zoo.model import Model
from zoo.recognition import evaluation
from zoo.recognition.presets import RecognizerPreset
from zoo.recognition.recognizer import Recognizer


class RecognizerTrainer(Trainer[RecognizerPreset]):
    """Trains a `model_class` by the flags `values`, from a preset that `find` gives."""

    def __init__(
        self, values: flags.FlagValues, model_class: type[Recognizer], find: Callable[..., RecognizerPreset]
    ) -> None:
        super().__init__(model_class.__name__.lower(), values)
        self.model_class, self.find = model_class, find
        own = ("balance", "widths", "clip_seconds", "pretrain_steps", "c", *options.TABLE_FLAGS)
        self.overrides = options.preset_overrides(values, *own)
        spots = values.negatives and (values.preset, values.recipe) == ("speech", "tuned")
        self.recipe = "spotter" if spots else values.recipe

    def preset(self) -> RecognizerPreset:
        return self.find(self.values.preset, self.recipe, **self.overrides)

    def source(self, settings: Config) -> DataSpec:
        return data_spec(self.values, data=self.values.data or settings["data"], labelled=True)

    def build(self, preset: RecognizerPreset, dataset: Dataset, start: Model | None) -> Recognizer:
        return self.model_class(**preset.arguments(dataset.classes, dataset.preprocessor, start))

    def equip(self, model: Recognizer) -> None:
        if self.values.negatives or self.values.noise:
            model.train_against(self.values.negatives, self.values.noise, self.values.skip_bad_files)

    def monitors(self, dataset: Dataset) -> tuple[Validate, Callable[[Any], np.ndarray]]:
        held_out = dataset.validation
        return partial(evaluation.validate, validation=held_out), partial(
            evaluation.picture, validation=held_out
        )
