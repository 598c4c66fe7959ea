"""Draws new examples from a generator or a PBN, into a table, an array, a folder or a picture."""

import json
from collections.abc import Iterator

from absl import flags

from trainers import options

_ROWS_AT_ONCE = 16_384
_ANIMATED, _MOST_ANIMATED = 16, 100


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_model(define)
    define.integer("count", None, "How many. Without it 100, 5,000 rows, or 16 in a GIF.", lower_bound=1)
    options.define_seed(define)
    define.string(
        "output",
        None,
        "FILE.npy or FILE.png. For a table also FILE.csv, .tsv or .parquet. For images also FOLDER/, which "
        "gets a PNG file of each, or FILE.gif, in which they change into one another.",
        required=True,
    )
    define.string("label", None, "The class to draw from. Without it, any.")
    define.boolean("raw", False, "The generator alone, without resampling by the discriminators.")
    define.float("truncation", 1.0, "From 0 to 1. Below 1, images are more typical and less varied.")
    define.integer(
        "frames", 120, "The length of a GIF, at 20 frames a second.", lower_bound=2, upper_bound=1200
    )


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    import numpy as np

    from trainers.commands.loading import load_kind
    from trainers.commands.outputs import ending, output_file, training_files
    from zoo.core import pictures
    from zoo.core.errors import InputError
    from zoo.d2gan import Adversarial
    from zoo.pbn.generative import GenerativeRecognizer

    model = load_kind(
        values.model, (Adversarial, GenerativeRecognizer), "zoo sample takes a generator or a PBN"
    )
    kind, form = model.preprocessor, ending(values.output)
    is_gan = isinstance(model, Adversarial)
    endings = (".png", *kind.output_endings, *[".gif"] * (is_gan and "/" in kind.output_endings))
    path = output_file(values.output, "output", endings, training_files(values.model))
    count = values.count or (_ANIMATED if form == ".gif" else kind.usual_samples)
    if count > (most := {".png": kind.most_in_picture, ".gif": _MOST_ANIMATED}.get(form, count)):
        raise InputError(f"A picture holds {most} samples. For more, write another kind of file.")
    if not is_gan and (values.raw or values.truncation != 1):
        raise InputError(f"--raw and --truncation are not for a {type(model).__name__}.")

    def batches() -> Iterator[np.ndarray]:
        if is_gan:
            return model.sample_batches(count, values.seed, values.raw, 0, values.label, values.truncation)
        sizes = {start: min(_ROWS_AT_ONCE, count - start) for start in range(0, count, _ROWS_AT_ONCE)}
        return (model.sample(n, values.seed, values.label, start) for start, n in sizes.items())

    if form == ".gif":
        frames = model.interpolate(count, values.frames, values.seed, values.label, values.truncation)
        pictures.save_animation(map(kind.picture, frames), path)
    elif form == ".png":
        pictures.save(kind.picture(np.concatenate(list(batches()))), path)
    else:
        (kind.write_folder if form == "/" else kind.write)(batches(), path, count)
    efficiency = {} if is_gan else {"sampling_efficiency": model.sampling_efficiency()}
    print(json.dumps({"output": str(path), "count": count, **efficiency}))
