"""Draws new examples from a generator or a PBN, into a table, an array or a picture."""

import json

from absl import flags

from trainers import options

_ROWS_AT_ONCE = 16_384


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_model(define)
    define.integer("count", None, "How many. Without it 100, or 5,000 rows.", lower_bound=1)
    options.define_seed(define)
    define.string(
        "output", None, "FILE.npy, FILE.png, or for a table FILE.csv, .tsv or .parquet.", required=True
    )
    define.string("label", None, "The class to draw from. Without it, any.")
    define.boolean("raw", False, "The generator alone, without resampling by the discriminators.")


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    import numpy as np

    from trainers.commands.loading import load_kind
    from trainers.commands.outputs import output_file, training_files
    from zoo.core import pictures
    from zoo.core.errors import InputError
    from zoo.d2gan import Adversarial
    from zoo.pbn.generative import GenerativeRecognizer

    model = load_kind(
        values.model, (Adversarial, GenerativeRecognizer), "zoo sample takes a generator or a PBN"
    )
    kind, efficiency = model.preprocessor, {}
    path = output_file(values.output, "output", (".png", *kind.output_endings), training_files(values.model))
    count = values.count or kind.usual_samples
    if isinstance(model, Adversarial):
        batches = model.sample_batches(count, values.seed, values.raw, label=values.label)
    elif values.raw:
        raise InputError(f"--raw is not for a {type(model).__name__}.")
    else:
        sizes = {start: min(_ROWS_AT_ONCE, count - start) for start in range(0, count, _ROWS_AT_ONCE)}
        batches = (model.sample(n, values.seed, values.label, start) for start, n in sizes.items())

    if path.suffix.lower() != ".png":
        kind.write(batches, path, count)
    elif count > kind.most_in_picture:
        raise InputError(f"A picture holds {kind.most_in_picture} samples. For more, write an .npy file.")
    else:
        pictures.save(kind.picture(np.concatenate(list(batches))), path)
    if isinstance(model, GenerativeRecognizer):
        efficiency["sampling_efficiency"] = model.sampling_efficiency()
    print(json.dumps({"output": str(path), "count": count, **efficiency}))
