"""The training job of a D2GAN or a baseline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from trainers import options
from trainers.job import Trainer, Validate, data_spec
from trainers.run_folder import Config
from zoo.core.errors import InputError
from zoo.d2gan import OBJECTIVES, Adversarial, evaluation, presets
from zoo.d2gan.photo_networks import SkipConvNet
from zoo.data.dataset import Dataset
from zoo.data.spec import DataSpec
from zoo.kinds import Preprocessor
from zoo.kinds.metric import Reference
from zoo.model import Model

_PRESET_FLAGS = (
    *("alpha", "beta", "generator_loss", "conditional"),
    *("augment", "mirror", "width", "image_size"),
    *options.TABLE_FLAGS,
)


class GANTrainer(Trainer[presets.GANPreset]):
    """Trains the objective that it is named after."""

    def preset(self) -> presets.GANPreset:
        return presets.find(
            self.values.preset, self.values.recipe, **options.preset_overrides(self.values, *_PRESET_FLAGS)
        )

    def source(self, settings: Config) -> DataSpec:
        return data_spec(
            self.values,
            data=self.values.data or settings["data"],
            stacked=settings["stacked"],
            any_labels=settings.get("conditional", False),
        )

    def preprocessor(self, preset: Any, start: Model | None) -> tuple[Preprocessor, bool]:
        """Images have the size of those of `start`, unless a flag or the preset's own data set gives one."""
        if not (isinstance(start, Adversarial) and len(start.example_shape) == 3 and preset.sized_by_data):
            return super().preprocessor(preset, start)
        height, width, channels = start.example_shape
        preset = preset.override(
            image_size=self.values.image_size or f"{width}x{height}",
            channels=None if isinstance(start.architecture, SkipConvNet) else channels,
        )
        return super().preprocessor(preset, None)

    def sized(self, preset: presets.GANPreset, dataset: Dataset) -> presets.GANPreset:
        return preset.for_examples(len(dataset.train), preset.batch_size)

    def build(self, preset: presets.GANPreset, dataset: Dataset, start: Model | None) -> Adversarial:
        metric = evaluation.suited_metric(preset.metric, dataset.preprocessor, self._reference(dataset))
        width = getattr(getattr(start, "architecture", None), "width", None)
        if width and self.values.width not in (None, width):
            raise InputError(f"The model of `init_from` has a `width` of {width}. Leave that flag out.")
        return OBJECTIVES[self.name].from_settings(
            preset.override(metric=metric), dataset.preprocessor, dataset.classes, start
        )

    def monitors(self, dataset: Dataset) -> tuple[Validate, Callable[[Any], np.ndarray]]:
        real = self._reference(dataset)
        return partial(evaluation.validate, real=real), partial(evaluation.picture, real=real)

    def _reference(self, dataset: Dataset) -> Reference:
        return evaluation.reference(
            lambda: dataset.validation, self.values.extractor, load_train=lambda: dataset.train
        )
