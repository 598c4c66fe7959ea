"""Publishes a model for TF Serving or a small device, as DIR/<next version>/."""

import json
from pathlib import Path

from absl import flags

from trainers import options


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_model(define)
    define.string(
        "export_dir",
        None,
        "The folder that holds the versions: the model's base path in a server.",
        required=True,
    )
    define.enum(
        "format",
        "saved_model",
        ["saved_model", "litert", "keras"],
        "litert writes one file for a phone or a small board. "
        "keras writes a generator or an image classifier that loads without this package.",
    )


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    import export
    import zoo

    write = getattr(export, f"export_{values.format}")
    path = write(zoo.load(values.model, compile=False), Path(values.export_dir).expanduser())
    print(json.dumps({"path": str(path)}))
