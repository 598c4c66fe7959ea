"""Trains a projected belief network: first as a classifier, then on its likelihood."""

import sys

from absl import flags

from trainers import cli, options

PRESETS = ("speech", "mnist", "vectors")


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_recognizer_training(define, PRESETS)
    define.integer("pretrain_steps", None, "Steps as an ordinary classifier.", lower_bound=0)
    define.float("c", None, "0 is purely generative, and more is more discriminative.", lower_bound=0)


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    from trainers import loop
    from trainers.recognizer_job import RecognizerTrainer
    from zoo.pbn import PBN, presets

    loop.train(RecognizerTrainer(values, PBN, presets.find))


if __name__ == "__main__":
    cli.main(["train", "pbn", *sys.argv[1:]])
