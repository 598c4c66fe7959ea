"""The training job of a PBN or a classifier."""

from collections.abc import Callable
from typing import Any

import numpy as np
from absl import flags

from trainers import loop, options, pictures
from trainers.data_spec import DataSpec
from zoo import evaluation
from zoo.data.examples import Examples
from zoo.errors import InputError
from zoo.pbn.generative import GenerativeRecognizer
from zoo.recognizer import Recognizer


def train_recognizer(
    values: flags.FlagValues, model_class: type[Recognizer], find_preset: Callable, *own_flags: str
) -> None:
    def make_job() -> loop.Job:
        overrides = options.preset_overrides(values, "clip_seconds", *own_flags)
        preset = find_preset(values.preset, values.recipe, widths=_widths(values), **overrides)
        if not preset.total_steps:
            raise InputError("--steps must be at least 1.")
        spec = DataSpec.from_flags(values, data=preset.data, labelled=True)
        dataset = spec.load(preset.preprocessor())
        return loop.Job(
            kind=model_class.__name__.lower(),
            preset=preset,
            spec=spec,
            dataset=dataset,
            build=lambda: model_class(**preset.arguments(dataset.classes, dataset.train.shape)),
            finalize_on=dataset.validation,
            validate=lambda model: evaluation.validate(model, dataset.validation),
            picture=lambda model: _picture(model, dataset.validation),
        )

    loop.train(values, make_job)


def _widths(values: flags.FlagValues) -> tuple[int, ...] | None:
    if values.widths is None:
        return None
    if not all(width.isdecimal() and int(width) for width in values.widths):
        raise InputError(f"--widths takes whole numbers above 0, not {','.join(values.widths)}.")
    return tuple(map(int, values.widths))


def _picture(model: Any, validation: Examples) -> np.ndarray:
    if isinstance(model, GenerativeRecognizer):
        count = 40 if len(model.example_shape) > 1 else 500
        real = validation.take(range(min(len(validation), 2000)))
        return pictures.of_examples(model.sample(count), real)
    return pictures.confusion(evaluation.evaluate(model, validation)["confusion_matrix"], model.classes)
