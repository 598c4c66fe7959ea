"""Trains a projected belief network: a classifier with a likelihood, or without labels a novelty detector."""

import sys

from absl import flags

from trainers import cli, options

PRESETS = ("speech", "mnist", "vectors", "table")


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_recognizer_training(define, PRESETS)
    define.integer("pretrain_steps", None, "Steps as an ordinary classifier.", lower_bound=0)
    define.float("c", None, "0 is purely generative, and more is more discriminative.", lower_bound=0)
    define.boolean(
        "one_class", False, "Take all of the data as normal, whatever labels or subfolders it has."
    )
    options.define_table(define, "A table's column of classes. Without it, all rows are normal.")


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    from trainers import loop
    from trainers.pbn_job import PBNTrainer

    loop.train(PBNTrainer(values))


if __name__ == "__main__":
    cli.main(["train", "pbn", *sys.argv[1:]])
