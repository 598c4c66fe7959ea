"""Trains a D2GAN, or one of its baselines."""

import sys

from absl import flags

from trainers import cli, options

PRESETS = ("ring", "grid", "table", "mnist", "mnist1k", "cifar10", "stl10", "imagenet32", "images")


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_training(define, PRESETS)
    define.float("alpha", None, "In (0, 1]. The weight of KL(data‖G), which covers every mode.")
    define.float("beta", None, "In (0, 1]. The weight of KL(G‖data), which stays on the data.")
    define.enum("objective", "d2gan", ["d2gan", "gan", "unrolled"], "D2GAN, or a baseline.")
    define.enum("generator_loss", None, ["paper", "normalized"], "Which loss D2GAN's generator has.")
    define.parsed(
        options.ImageSize(), "image_size", "What photos are cropped to: a side up to 256, or WIDTHxHEIGHT."
    )
    define.boolean(
        "mirror", None, "Learn from mirror images too. Not for text, or where left and right matter."
    )
    define.integer(
        "width", None, "The channels next to the image, or for rows a layer's units.", lower_bound=1
    )
    define.boolean("augment", None, "Augment all that the discriminators see, for small data sets.")
    define.boolean(
        "conditional", None, "Learn the source's classes too, if it has any, for `zoo sample --label`."
    )
    options.define_table(define, "A table's column of classes, which `zoo sample --label` can ask for.")
    define.string("extractor", None, "The network behind FID, by name or as a path: see docs/d2gan.md.")


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    from trainers import loop
    from trainers.d2gan_job import GANTrainer

    loop.train(GANTrainer(values.objective, values))


if __name__ == "__main__":
    cli.main(["train", "d2gan", *sys.argv[1:]])
