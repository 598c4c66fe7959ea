"""Scores a model, and prints one JSON object."""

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
    define.string(
        "picture", None, "Where to draw the confusion matrix or the samples. A run has it in its folder."
    )
    define.integer("count", None, "How many samples of a generator to score.", lower_bound=10)
    options.define_seed(define)
    define.boolean("raw", False, "Score a generator without resampling.")
    define.string("extractor", None, "The network behind FID, by name or as a path: see docs/d2gan.md.")
    define.string("judge", "classifier_mnist", "The classifier that reads generated digits.")


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    from trainers.commands.scoring import Scoring

    scoring = Scoring(values)
    figures = scoring.figures()
    finite = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in figures.items()}
    print(json.dumps(finite), flush=True)
    if path := scoring.draw(figures):
        log.info("Drew %s.", path)
