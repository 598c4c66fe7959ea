"""Writes a copy of a model with new thresholds, from your own examples and background sound.

--keep sets the threshold of in_set, and for speech that of zoo spot too. --false_alarms_per_hour sets
the latter alone. Without either, it is 1.5 false alarms an hour if there are --negatives, or else 0.95.
"""

import json

from absl import flags

from trainers import options


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_model(define)
    options.define_data(define, "Examples of the model's classes, or a manifest of recordings with times.")
    options.define_speaker_pattern(define)
    define.list("negatives", [], "Folders or recordings without the words, such as running talk.")
    define.float("keep", None, "The share of examples like --data that is to be accepted, such as 0.95.")
    define.float("false_alarms_per_hour", None, "How often zoo spot may fire in sound like --negatives.")
    define.string("model_dir", None, "The run folder to write.", required=True)


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    from trainers.commands.calibrating import Calibrating

    print(json.dumps(Calibrating(values).write()))
