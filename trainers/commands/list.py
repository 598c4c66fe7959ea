"""Lists the pretrained models and the presets."""

import importlib

from absl import flags

from trainers import cli, options


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    define.string("card", None, "Print this pretrained model's card: data, command, scores, limits.")


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    from zoo import storage
    from zoo.core.settings import choice

    if values.card:
        print(storage.card(choice("pretrained model", values.card, storage.pretrained_names())))
        return
    print("Pretrained models (--model=NAME; zoo list --card=NAME tells more)")
    for name in storage.pretrained_names():
        print(f"  {name:<18}{storage.card(name).splitlines()[2]}")
    print("\nPresets (zoo train KIND --preset=NAME)")
    for kind, module in cli.TRAINERS.items():
        print(f"  {kind:<18}{', '.join(importlib.import_module(module).PRESETS)}")
