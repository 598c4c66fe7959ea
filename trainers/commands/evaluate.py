"""Scores a model, and prints one JSON object."""

import json
import logging
import math
from typing import Any

from absl import flags

from trainers import options

log = logging.getLogger(__name__)


def define_flags(define: options.Definer) -> None:
    options.define_model(define)
    options.define_data(define, "Its test split, or all of it. Without it, the run's own test split.")
    define.boolean("held_out", False, "Of --data, score only the part that training leaves for tests.")
    define.string("picture", None, "Where to draw the confusion matrix. A run has it drawn in its folder.")
    define.integer("count", None, "How many samples of a generator to score.", lower_bound=10)
    options.define_seed(define)
    define.boolean("raw", False, "Score a generator without resampling.")
    define.string("extractor", None, "The network behind FID, by name or as a path: see docs/d2gan.md.")
    define.string("judge", "classifier_mnist", "The classifier that reads generated digits.")


def run(values: flags.FlagValues, _: list[str]) -> None:
    import zoo
    from trainers.commands.loading import run_config
    from zoo import evaluation
    from zoo.d2gan import Adversarial
    from zoo.d2gan import evaluation as generator_evaluation

    config, model = run_config(values.model), zoo.load(values.model, compile=False)
    if isinstance(model, Adversarial):
        chosen = options.given(values, "count", "seed", "raw", "extractor", "judge")
        figures = generator_evaluation.evaluate(model, lambda: _examples(values, model, config), **chosen)
    else:
        figures = evaluation.evaluate(model, _examples(values, model, config))
    finite = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in figures.items()}
    print(json.dumps(finite), flush=True)
    own_split = config is not None and not values.data
    picture = values.picture or (own_split and f"{values.model}/confusion_matrix.png")
    if picture and "confusion_matrix" in figures:
        _draw(figures, picture)


def _examples(values: flags.FlagValues, model: Any, config: dict[str, Any] | None) -> Any:
    from trainers.data_spec import DataSpec
    from zoo.d2gan import presets

    if config and not values.data:
        return DataSpec(**config["source"]).load(model.preprocessor).test
    classes = getattr(model, "classes", ())
    own_data = model.settings.preset and not classes and presets.find(model.settings.preset).data
    spec = DataSpec.from_flags(values, data=values.data or own_data, labelled=bool(classes), classes=classes)
    if values.held_out:
        return spec.load(model.preprocessor).test
    return spec.load_all(model.preprocessor, only_test=True)


def _draw(figures: dict[str, Any], name: str) -> None:
    from trainers import pictures
    from trainers.commands.loading import output_file

    path = output_file(name, "picture", (".png",))
    pictures.save(pictures.confusion(figures["confusion_matrix"], figures["classes"]), path)
    log.info("Drew the confusion matrix in %s.", path)
