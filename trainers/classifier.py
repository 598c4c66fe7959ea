"""Trains an ordinary classifier, to judge generated digits or to mix with PBNs."""

import sys

from absl import flags

from trainers import cli, options

PRESETS = ("mnist", "speech")


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_recognizer_training(define, PRESETS)


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    from trainers import loop
    from trainers.recognizer_job import RecognizerTrainer
    from zoo.classifier import Classifier, presets

    loop.train(RecognizerTrainer(values, Classifier, presets.find))


if __name__ == "__main__":
    cli.main(["train", "classifier", *sys.argv[1:]])
