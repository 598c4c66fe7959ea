"""Trains a D2GAN, or one of its baselines."""

import sys
from typing import TYPE_CHECKING

from absl import flags

from trainers import cli, options

if TYPE_CHECKING:
    from trainers.loop import Job

PRESETS = ("ring", "grid", "mnist", "mnist1k", "cifar10", "stl10", "imagenet32", "images")


def define_flags(define: options.Definer) -> None:
    options.define_training(define, PRESETS)
    define.float("alpha", None, "In (0, 1]. The weight of KL(data‖G), which covers every mode.")
    define.float("beta", None, "In (0, 1]. The weight of KL(G‖data), which stays on the data.")
    define.enum("objective", "d2gan", ["d2gan", "gan", "unrolled"], "D2GAN, or a baseline.")
    define.enum("generator_loss", None, ["paper", "normalized"], "Which loss D2GAN's generator has.")
    define.enum("image_size", None, ["32", "64", "128"], "The side that photos are cropped to.")
    define.integer("width", None, "A convolutional network's channels next to the image.", lower_bound=1)
    define.boolean("augment", None, "Augment all that the discriminators see, for small data sets.")
    define.string("extractor", None, "The network behind FID, by name or as a path: see docs/d2gan.md.")


def run(values: flags.FlagValues, _: list[str]) -> None:
    from trainers import loop

    loop.train(values, lambda: make_job(values))


def make_job(values: flags.FlagValues) -> "Job":
    from trainers import pictures
    from trainers.data_spec import DataSpec
    from trainers.loop import Job
    from zoo.d2gan import OBJECTIVES, evaluation, presets
    from zoo.data.sources import image_channels
    from zoo.errors import InputError

    overrides = options.preset_overrides(values, "alpha", "beta", "generator_loss", "augment", "width")
    if values.image_size:
        overrides["image_size"] = int(values.image_size)
    preset = presets.find(values.preset, values.recipe, **overrides)
    spec = DataSpec.from_flags(values, data=preset.data, stacked=preset.preset == "mnist1k")
    if preset.preset == "images":
        preset = preset.override(channels=image_channels(spec.data))
    if not preset.steps:
        raise InputError("--steps must be at least 1.")
    dataset = spec.load(preset.preprocessor())
    if not preset.pixels:
        preset = preset.override(columns=dataset.train.shape[0])
    real = dataset.validation.take(range(min(len(dataset.validation), 4000)))
    return Job(
        kind=values.objective,
        preset=preset,
        spec=spec,
        dataset=dataset,
        build=lambda: OBJECTIVES[values.objective].from_settings(preset),
        # Refitting the discriminators is training, so it leaves the validation data alone.
        finalize_on=dataset.train,
        validate=evaluation.Validator(dataset.validation, values.extractor),
        picture=lambda model: pictures.of_examples(model.sample(100 if preset.pixels else 4000), real),
    )


if __name__ == "__main__":
    cli.main(["train", "d2gan", *sys.argv[1:]])
