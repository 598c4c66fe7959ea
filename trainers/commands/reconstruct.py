"""Rebuilds inputs from a PBN's hidden values, and prints one JSON line for each.

A picture has the originals in its top row, and below them a row for each layer.
"""

import json
import sys

from absl import flags

from trainers import options

ARGUMENTS = "FILE_OR_FOLDER..."


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_model(define)
    define.string("output", None, "FILE.png, or FILE.npy, where a failed row is NaN.", required=True)
    define.integer("layer", None, "1 is the first. Without it, all in a picture and the last in an array.")
    define.integer("random_layers", 0, "Pass this many top layers at random, not by centroid.", lower_bound=0)
    options.define_seed(define)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    """Runs the command on `paths`, with the flags `values`."""
    import numpy as np

    from trainers.commands.loading import load_kind, usable_inputs
    from trainers.commands.outputs import output_file, training_files
    from zoo.core import pictures
    from zoo.core.arrays import write_npy
    from zoo.pbn.generative import GenerativeRecognizer

    path = output_file(values.output, inputs=[*paths, *training_files(values.model)])
    model = load_kind(values.model, GenerativeRecognizer, "zoo reconstruct takes a PBN")
    failures: list[str] = []
    batches = list(usable_inputs(paths, model, failures))
    if not batches:
        sys.exit(1)
    names = [name for names, _ in batches for name in names]
    x = np.concatenate([x for _, x in batches])

    is_picture = path.suffix.lower() == ".png"
    layers = range(1, model.depth + 1) if is_picture else [model.depth]
    layers = layers if values.layer is None else [values.layer]
    rebuilt = [model.reconstruct(x, layer, values.random_layers, values.seed) for layer in layers]
    if is_picture:
        pictures.save(model.preprocessor.comparison_picture(x, *rebuilt), path)
    else:
        write_npy(path, len(x), rebuilt)

    for layer, rows in zip(layers, rebuilt, strict=True):
        errors = np.square(rows - x).reshape(len(x), -1).mean(axis=1).tolist()
        for name, error in zip(names, errors, strict=True):
            found = not np.isnan(error)
            line = {"file": name, "layer": layer, "converged": found}
            print(json.dumps(line | {"mean_squared_error": error if found else None}))
    if failures:
        sys.exit(1)
