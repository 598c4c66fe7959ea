"""Draws new examples from a generator or a PBN, into an array or a picture."""

import json

from absl import flags

from trainers import options

_ROWS_AT_ONCE = 16_384
_LARGEST_GRID = 4096


def define_flags(define: options.Definer) -> None:
    options.define_model(define)
    define.integer("count", None, "How many. Without it 100, or 5,000 points.", lower_bound=1)
    options.define_seed(define)
    define.string("output", None, "FILE.npy in the data's units, or FILE.png.", required=True)
    define.string("label", None, "The class that a PBN draws from. Without it, any.")
    define.boolean("raw", False, "The generator alone, without resampling by the discriminators.")


def run(values: flags.FlagValues, _: list[str]) -> None:
    import numpy as np

    from trainers import pictures
    from trainers.commands.loading import load_kind, output_file
    from zoo.d2gan import Adversarial
    from zoo.errors import InputError
    from zoo.files import atomic_write
    from zoo.pbn.generative import GenerativeRecognizer

    path = output_file(values.output)
    model = load_kind(
        values.model, (Adversarial, GenerativeRecognizer), "zoo sample takes a generator or a PBN"
    )
    are_points, is_pbn = len(model.example_shape) == 1, isinstance(model, GenerativeRecognizer)
    if values.raw if is_pbn else values.label:
        raise InputError(f"--{'raw' if is_pbn else 'label'} is not for a {type(model).__name__}.")
    how = {"label": values.label} if is_pbn else {"raw": values.raw}
    count = values.count or (5000 if are_points else 100)

    if path.suffix.lower() == ".png":
        if count > _LARGEST_GRID and not are_points:
            raise InputError(f"A picture holds {_LARGEST_GRID} samples. For more, write an .npy file.")
        pictures.save(pictures.of_examples(model.sample(count, values.seed, **how)), path)
    else:
        with atomic_write(path) as partial, partial.open("wb") as file:
            for start in range(0, count, _ROWS_AT_ONCE):
                rows = model.sample(min(_ROWS_AT_ONCE, count - start), values.seed, start=start, **how)
                if start == 0:
                    header = np.lib.format.header_data_from_array_1_0(rows)
                    np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *rows.shape[1:])})
                rows.tofile(file)
    efficiency = {"sampling_efficiency": model.sampling_efficiency()} if is_pbn else {}
    print(json.dumps({"output": str(path), "count": count, **efficiency}))
