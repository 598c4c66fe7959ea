"""Judges a table, an array or a set of images against a real one, and prints one JSON object."""

import json
import logging
from collections.abc import Iterator
from functools import partial

from absl import flags

from trainers import options

log = logging.getLogger(__name__)

ARGUMENTS = "REAL OTHER"
_BATCH = 50


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    define.string(
        "held_out", None, "Real rows that the maker of OTHER never saw, if REAL is what it learnt from."
    )
    define.list("categorical", [], "Columns of a table that hold categories, whatever they look like.")
    define.list("ignore", [], "Columns of a table to leave out.")
    define.integer(
        "count", None, "How many of OTHER to judge. Without it all rows, or 5,000 images.", lower_bound=10
    )
    define.string("picture", None, "Where to draw the two side by side, as FILE.png.")
    define.string("extractor", None, "The network behind FID, by name or as a path: see docs/d2gan.md.")


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    """Compares the two sources in `arguments`, as the flags' `values` say."""
    from trainers.commands.outputs import output_file
    from zoo.core import pictures
    from zoo.core.errors import InputError
    from zoo.d2gan.evaluation import reference
    from zoo.data.comparison import preprocessor_for, whole

    if len(arguments) != 2:
        raise InputError(f"zoo compare takes two sources, {ARGUMENTS}, and not {len(arguments)}.")
    path = values.picture and output_file(values.picture, "picture", (".png",), arguments)
    kind = preprocessor_for(arguments, values.categorical, values.ignore)
    real, other = (whole(source, kind) for source in arguments)
    if values.held_out:
        against = reference(partial(whole, values.held_out, kind), values.extractor, load_train=lambda: real)
    else:
        against = reference(lambda: real, values.extractor)
    metric = next(iter(kind.generator_metrics.values()))

    def draw(count: int) -> Iterator:
        return other.spread(count).batches(_BATCH)

    figures = metric.report(draw, against, int(min(len(other), values.count or metric.most_compared)))
    print(json.dumps(figures), flush=True)
    if path:
        pictures.save(kind.judged_picture(draw, real), path)
        log.info("Drew %s.", path)
