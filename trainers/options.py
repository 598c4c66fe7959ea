"""Flags that several commands share. A training flag that is left out takes its preset's value."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from absl import flags

TABLE_FLAGS = ("label_column", "categorical", "ignore")


class Definer:
    """`define.integer(...)` is absl's `DEFINE_integer`, on one command's own flags."""

    def __init__(self, values: flags.FlagValues) -> None:
        self._values = values

    def parsed(self, parser: flags.ArgumentParser, name: str, meaning: str) -> None:
        """Defines a flag that `parser` reads, with that `name` and `meaning`."""
        flags.DEFINE(parser, name, None, meaning, flag_values=self._values)

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        return partial(getattr(flags, f"DEFINE_{kind}"), flag_values=self._values)


class _Widths(flags.ListParser):
    def parse(self, argument: Any) -> Any:
        if not all(width.isdecimal() and int(width) for width in super().parse(argument)):
            raise ValueError("it takes whole numbers above 0.")
        return [int(width) for width in super().parse(argument)]


class ImageSize(flags.ArgumentParser):
    """A side, or text such as 96x64, which the preset reads."""

    def parse(self, argument: str) -> Any:
        return int(argument) if argument.isdecimal() else argument


def define_model(define: Definer) -> None:
    """Adds --model through `define`."""
    define.string("model", None, "A run folder, a .keras file or a pretrained name.", required=True)


def define_seed(define: Definer) -> None:
    """Adds --seed through `define`."""
    define.integer("seed", 0, "Decides all that is random.", lower_bound=0, upper_bound=2**31 - 1)


def define_data(define: Definer, meaning: str) -> None:
    """Adds --data, which has this `meaning`, and --skip_bad_files through `define`."""
    define.string(
        "data", None, f"A folder, a manifest, a table, an .npz or .npy file, or tfds:NAME. {meaning}"
    )
    define.boolean("skip_bad_files", False, "Leave out files that can't be read, and count them.")


def define_training(define: Definer, presets: Sequence[str]) -> None:
    """Adds, through `define`, the flags of every trainer, for one that has these `presets`."""
    define.string("preset", None, f"One of: {', '.join(presets)}.", required=True)
    define.string("model_dir", None, "The run folder. Running again resumes it.", required=True)
    define_data(define, "Without it, the preset's own data set is downloaded.")
    define_speaker_pattern(define)
    define.enum("recipe", "tuned", ["tuned", "paper"], "The best that we know, or the paper's.")
    define.integer("steps", None, "Steps of the main phase. Raise it to extend a run.", lower_bound=0)
    define.float(
        "max_minutes", None, "Shortens the schedule to end within this time. 0 is no limit.", lower_bound=0
    )
    define.integer("batch_size", None, "Examples in a step, over all devices.", lower_bound=1)
    define.float("learning_rate", None, "The peak rate of the main phase, or of the generator.")
    define_seed(define)
    define.integer("checkpoint_every", None, "Steps between checkpoints.", lower_bound=1)
    define.integer(
        "eval_every",
        None,
        "Steps between evaluations on validation data. 0 keeps the last model instead of the best.",
        lower_bound=0,
    )
    define.enum(
        "strategy",
        "auto",
        ["auto", "mirrored", "multi_worker"],
        "auto uses every local GPU, or the CPU. multi_worker reads TF_CONFIG.",
    )
    define.enum(
        "precision",
        "auto",
        ["auto", "float32", "mixed_bfloat16"],
        "auto is mixed for convolutional networks on hardware with bfloat16. Saved models are float32.",
    )
    define.string("init_from", None, "A model whose weights to start from.")


def define_table(define: Definer, label_meaning: str) -> None:
    """Adds `TABLE_FLAGS` through `define`. `label_meaning` is that of --label_column."""
    define.string("label_column", None, label_meaning)
    define.list("categorical", [], "A table's columns that hold categories, whatever they look like.")
    define.list("ignore", [], "A table's columns to leave out.")


def define_speaker_pattern(define: Definer) -> None:
    """Adds --speaker_pattern through `define`."""
    define.string(
        "speaker_pattern", None, "A regular expression whose group is the speaker in a file's name."
    )


def define_split(define: Definer) -> None:
    """Adds the flags that split labelled data through `define`."""
    define.enum("split", "speaker", ["speaker", "random"], "speaker keeps each speaker on one side.")
    define.integer("train_per_class", None, "At most this many training examples.", lower_bound=1)
    define.integer("validation_per_class", None, "The same for validation.", lower_bound=1)
    define.string("validation_data", None, "A source to validate on, in place of a part of --data.")


def define_recognizer_training(define: Definer, presets: Sequence[str]) -> None:
    """Adds, through `define`, the flags of a trainer of recognisers that has these `presets`."""
    define_training(define, presets)
    define_split(define)
    define.boolean(
        "balance", None, "Every class counts alike, however few its examples. --nobalance turns it off."
    )
    define.list("negatives", [], "Folders of other words and running talk, which the model learns to ignore.")
    define.list("noise", [], "Folders of noise, which is mixed into the training clips.")
    define.list("classes", [], "The classes to learn, such as no,go. Without it, all.")
    define.parsed(_Widths(), "widths", "The kernels or units of each hidden layer, such as 24,32,64.")
    define.float(
        "clip_seconds", None, "How much sound the model hears, around the word. By default as the clips need."
    )


def present(values: flags.FlagValues) -> dict[str, Any]:
    """Those of the flags `values` that stood on the command line, but for the run folder's name."""
    return {name: values[name].value for name in values if values[name].present and name != "model_dir"}


def preset_overrides(values: flags.FlagValues, *own: str) -> dict[str, Any]:
    """Those of the flags `values` that change a preset: the ones of every trainer, and its `own`."""
    names = ("data", "steps", "batch_size", "learning_rate", "seed", "eval_every", *own)
    return {name: value for name, value in present(values).items() if name in names}
