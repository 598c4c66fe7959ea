"""All that the training loop knows about a kind of model."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import keras
import numpy as np

from trainers.data_spec import DataSpec
from zoo.data.examples import Dataset, Examples
from zoo.model import Model


@dataclass(frozen=True)
class Job:
    kind: str
    preset: Any
    spec: DataSpec
    dataset: Dataset
    build: Callable[[], Model]
    finalize_on: Examples
    validate: Callable[[Model], dict[str, float]]
    """Figures for the log. The model with the highest "score" among them is kept."""
    picture: Callable[[Model], np.ndarray]

    def compiled_model(self, precision: str = "float32") -> Model:
        """An untrained model, with the same weights every time."""
        keras.utils.set_random_seed(self.preset.seed)
        usual = keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)
        try:
            model = self.build()
        finally:
            keras.config.set_dtype_policy(usual)
        model.compile()
        return model

    def evaluates_at(self, step: int) -> bool:
        """Pretraining is not evaluated, unless the run ends with it."""
        preset = self.preset
        if not preset.eval_every:
            return False
        in_main_phase = step > preset.total_steps - preset.steps
        return step == preset.total_steps or (in_main_phase and step % preset.eval_every == 0)

    def config(self) -> dict[str, Any]:
        dataset = self.dataset
        sizes = {f"{part}_examples": len(getattr(dataset, part)) for part in ("train", "validation", "test")}
        return {
            "model": self.kind,
            "settings": {**asdict(self.preset), "data": self.spec.data},
            "source": {**asdict(self.spec), "classes": dataset.classes},
            "examples": {**sizes, "skipped_files": dataset.skipped},
        }


def copy_state(source: Model, target: Model) -> None:
    """Weights and optimizers, between models on any devices and in any precision."""
    for variable, into in zip(source.training_state(), target.training_state(), strict=True):
        into.assign(variable.numpy())
