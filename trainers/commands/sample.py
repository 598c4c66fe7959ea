"""Draws new examples from a generator or a PBN, into an array or a picture."""

import json

from absl import flags

from trainers import options

_ROWS_AT_ONCE = 16_384


def define_flags(define: options.Definer) -> None:
    options.define_model(define)
    define.integer("count", None, "How many. Without it 100, or 5,000 points.", lower_bound=1)
    options.define_seed(define)
    define.string("output", None, "FILE.npy in the data's units, or FILE.png.", required=True)
    define.string("label", None, "The class that a PBN draws from. Without it, any.")
    define.boolean("raw", False, "The generator alone, without resampling by the discriminators.")


def run(values: flags.FlagValues, _: list[str]) -> None:
    from trainers.commands.loading import load_kind, output_file
    from zoo.core import pictures
    from zoo.core.arrays import write_npy
    from zoo.core.errors import InputError
    from zoo.d2gan import Adversarial
    from zoo.pbn.generative import GenerativeRecognizer

    path = output_file(values.output)
    model = load_kind(
        values.model, (Adversarial, GenerativeRecognizer), "zoo sample takes a generator or a PBN"
    )
    kind, is_pbn = model.preprocessor, isinstance(model, GenerativeRecognizer)
    if values.raw if is_pbn else values.label:
        raise InputError(f"--{'raw' if is_pbn else 'label'} is not for a {type(model).__name__}.")
    how = {"label": values.label} if is_pbn else {"raw": values.raw}
    count = values.count or kind.usual_samples

    if path.suffix.lower() == ".png":
        if count > kind.most_in_picture:
            raise InputError(f"A picture holds {kind.most_in_picture} samples. For more, write an .npy file.")
        pictures.save(kind.picture(model.sample(count, values.seed, **how)), path)
    else:
        sizes = {start: min(_ROWS_AT_ONCE, count - start) for start in range(0, count, _ROWS_AT_ONCE)}
        write_npy(
            path, count, (model.sample(n, values.seed, start=start, **how) for start, n in sizes.items())
        )
    efficiency = {"sampling_efficiency": model.sampling_efficiency()} if is_pbn else {}
    print(json.dumps({"output": str(path), "count": count, **efficiency}))
