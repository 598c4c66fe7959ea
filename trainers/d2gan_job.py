"""The training job of a D2GAN or a baseline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from trainers import options
from trainers.job import Trainer, Validate, data_spec
from trainers.run_folder import Config
from zoo.d2gan import OBJECTIVES, Adversarial, evaluation, presets
from zoo.data.dataset import Dataset
from zoo.data.spec import DataSpec
from zoo.kinds.metric import Reference
from zoo.model import Model


class GANTrainer(Trainer[presets.GANPreset]):
    """Trains the objective that it is named after."""

    def preset(self) -> presets.GANPreset:
        own: tuple[str, ...] = (
            "alpha",
            "beta",
            "generator_loss",
            "augment",
            "width",
            "image_size",
            "conditional",
        )
        own += options.TABLE_FLAGS
        return presets.find(
            self.values.preset, self.values.recipe, **options.preset_overrides(self.values, *own)
        )

    def source(self, settings: Config) -> DataSpec:
        return data_spec(
            self.values,
            data=self.values.data or settings["data"],
            stacked=settings["stacked"],
            any_labels=settings.get("conditional", False),
        )

    def sized(self, preset: presets.GANPreset, dataset: Dataset) -> presets.GANPreset:
        return preset.for_examples(len(dataset.train), preset.batch_size)

    def build(self, preset: presets.GANPreset, dataset: Dataset, start: Model | None) -> Adversarial:
        metric = evaluation.suited_metric(preset.metric, dataset.preprocessor, self._reference(dataset))
        return OBJECTIVES[self.name].from_settings(
            preset.override(metric=metric), dataset.preprocessor, dataset.classes
        )

    def monitors(self, dataset: Dataset) -> tuple[Validate, Callable[[Any], np.ndarray]]:
        real = self._reference(dataset)
        return partial(evaluation.validate, real=real), partial(evaluation.picture, real=real)

    def _reference(self, dataset: Dataset) -> Reference:
        return evaluation.reference(
            lambda: dataset.validation, self.values.extractor, load_train=lambda: dataset.train
        )
