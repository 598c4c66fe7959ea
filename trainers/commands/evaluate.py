"""Scores a model, and prints one JSON object.

With --negatives, --noise or --threshold, or a manifest of file, label, start and end, a speech model is
scored as zoo spot runs it: by its misses, and its false alarms an hour.
"""

import json
import logging
import math

from absl import flags

from trainers import options

log = logging.getLogger(__name__)


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_model(define)
    options.define_data(define, "Its test split, or all of it. Without it, the run's own test split.")
    options.define_speaker_pattern(define)
    define.boolean("held_out", False, "Of --data, score only the part that training leaves for tests.")
    define.string("novelties", None, "A source of examples of no known class, for the AUROC of in_set_score.")
    define.string("normal", None, "For a one-class model, the class of --data that is normal.")
    define.string(
        "label_column", None, "For a one-class model, the column of a table that holds the classes."
    )
    define.string(
        "picture",
        None,
        "Where to draw the confusion matrix, the misses or the samples. A run has it in its folder.",
    )
    define.integer("count", None, "How many samples of a generator to score.", lower_bound=10)
    options.define_seed(define)
    define.boolean("raw", False, "Score a generator without resampling.")
    define.string("extractor", None, "The network behind FID, by name or as a path: see docs/d2gan.md.")
    define.string("judge", "classifier_mnist", "The classifier that reads generated digits.")
    define.list("negatives", [], "Folders or recordings without the words, to count false alarms in.")
    define.list("noise", [], "Folders or recordings of noise, to mix into all the sound.")
    define.float("snr", 10.0, "By how many decibels the sound is louder than --noise.")
    define.float("threshold", None, "The score that a word must reach. Without it, the model's own.")


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    from trainers.commands import listening
    from trainers.commands.scoring import Scoring

    scoring = listening.Listening(values) if listening.asked_for(values) else Scoring(values)
    figures = scoring.figures()
    finite = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in figures.items()}
    print(json.dumps(finite), flush=True)
    if path := scoring.draw(figures):
        log.info("Drew %s.", path)
