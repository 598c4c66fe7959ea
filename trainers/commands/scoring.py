"""Finds the data that the flags of `zoo evaluate` mean, and scores the model on it."""

from pathlib import Path
from typing import Any

from absl import flags

import zoo
from trainers.commands.loading import output_file
from trainers.job import data_spec
from trainers.run_folder import RunFolder
from zoo.core import pictures
from zoo.core.examples import Examples
from zoo.d2gan import Adversarial, presets
from zoo.d2gan import evaluation as generator_evaluation
from zoo.data.spec import DataSpec
from zoo.recognition import evaluation
from zoo.recognition.recognizer import Recognizer


class Scoring:
    """The model and the data that the flags `values` name."""

    def __init__(self, values: flags.FlagValues) -> None:
        self.values, self.folder = values, RunFolder(values.model)
        self.model = zoo.load(values.model, compile=False)
        self.own_split = self.folder.config_file.is_file() and not values.data

    def figures(self) -> dict[str, Any]:
        """What the command prints."""
        model, values = self.model, self.values
        if isinstance(model, Recognizer):
            return evaluation.evaluate(model, self._examples(labelled=True, classes=model.classes))
        assert isinstance(model, Adversarial)
        preset = presets.find(model.settings.preset) if model.settings.preset else presets.GANPreset()
        source = {"data": values.data or preset.data, "stacked": preset.stacked}
        real = generator_evaluation.reference(
            lambda: self._examples(**source), values.extractor, values.judge
        )
        if values.data or self.own_split:
            metric = generator_evaluation.suited_metric(model.settings.metric, model.preprocessor, real)
            model.settings = model.settings.override(metric=metric)
        return generator_evaluation.evaluate(model, real, values.count, values.seed, values.raw)

    def draw(self, figures: dict[str, Any]) -> Path | None:
        """Draws the confusion matrix in `figures`, if there is one and a place for it."""
        name = self.values.picture or (self.own_split and self.folder.path / "confusion_matrix.png")
        if not name or "confusion_matrix" not in figures:
            return None
        path = output_file(str(name), "picture", (".png",))
        pictures.save(pictures.confusion(figures["confusion_matrix"], figures["classes"]), path)
        return path

    def _examples(self, **known: Any) -> Examples:
        preprocessor = self.model.preprocessor
        if self.own_split:
            return DataSpec(**self.folder.read_config()["source"]).load(preprocessor).test
        spec = data_spec(self.values, **known)
        return (
            spec.load(preprocessor).test
            if self.values.held_out
            else spec.load_all(preprocessor, only_test=True)
        )
