"""The PBN's presets, and which one suits the data."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from typing import Any

from zoo.core.errors import InputError
from zoo.core.settings import find_preset
from zoo.kinds import DataOptions
from zoo.pbn.settings import MixturePreset, PBNPreset
from zoo.recognition.presets import SPEECH_COMMANDS

log = logging.getLogger(__name__)

_FEW_CLIPS = 20

_SPEECH = PBNPreset(
    kind="audio",
    robust=True,
    data=SPEECH_COMMANDS,
    batch_size=128,
    standardize="natural",
    input_activation="knee",
    autoregressive_widths=(60, 60),
    reference_frames=3,
    default_widths=(24, 32, 48),
    convolutions=(((9,), (3,)), ((3,), (2,))),
    augment=True,
    one_against_all=True,
    dropout=(0.05, 0.05, 0.05),
    pretrain_steps=5000,
    steps=4000,
    learning_rate=3e-3,
    class_loss_per_c=5.0,
    # The last hidden values are far from Gaussian, and Gaussian draws of them give wild spectrograms.
    random_layers=(2, 3),
)
"""`zoo train pbn --preset=speech --data=clips` takes about seven minutes on one core. From 700 clips a
word, it tells "no" from "go" for about 95% of new speakers' clips."""
_SPOTTER = replace(
    _SPEECH,
    pause_seconds=0.4,
    usual_length=70,
    autoregressive_widths=(),
    reference_frames=0,
    default_widths=(36, 72, 128, 160, 128),
    convolutions=(((5,), (2,)), ((5,), (2,)), ((5,), (2,)), ((3,), (1,))),
    dropout=(),
    pretrain_steps=20_000,
    # In so deep a network, a likelihood with more weight costs a fifth of the recall.
    steps=100,
    learning_rate=1e-4,
    class_loss_per_c=100.0,
)
"""`zoo train pbn --preset=speech --data=clips --negatives=talk` hears the pauses around a word too."""
_PAPER_SPEECH = PBNPreset(
    clip_seconds=0.72,
    kind="audio",
    data=_SPEECH.data,
    batch_size=100,
    default_widths=(36, 100, 32, 16),
    convolutions=(((21, 16), (6, 4)),),
    activation="truncated_gaussian",
    linear_layers=1,
    standard_references=True,
    # The members of a bank must share one scale, or the quietest pair wins every clip.
    standardize="given",
    fixed_scale=(-8.75, 1.0),
    principal_start=True,
    random_layers=(),
    dropout=(0.2, 0.1, 0.1),
    l2=1e-3,
    c=2000.0,
    pretrain_rate=1e-3,
    # With more, the members of a bank gain likelihood by unequal amounts, and the way back is lost.
    steps=500,
    learning_rate=1e-6,
    eval_every=500,
)
"""With `--recipe=paper`, it tells "no" from "go" for about 89% of new speakers' clips."""
_FROM_A_DNN: dict[str, Any] = {
    "principal_start": False,
    "pretrain_steps": 2000,
    "steps": 10_000,
    "learning_rate": 2e-3,
    # From random weights, a unit prior would keep the least varying directions. This unit is the decibel.
    "fixed_scale": (-8.75, math.log(10) / 10),
}
"""The paper's own start, from random weights by way of a classifier, which `--pretrain_steps` asks for."""
_MNIST = PBNPreset(
    kind="images",
    standardize="natural",
    input_prior="uniform",
    data="tfds:mnist",
    default_classes=tuple("0123456789"),
    batch_size=64,
    default_widths=(64, 32),
    augment=True,
    one_against_all=True,
    pretrain_steps=9000,
    steps=3000,
    learning_rate=5e-3,
    class_loss_per_c=1.5,
    random_layers=(),
    slack=1.0,
    eval_every=3000,
    steps_per_call=25,
)
"""`zoo train pbn --preset=mnist` reads about 97% of MNIST's test digits."""
_VECTORS = PBNPreset(
    kind="vectors",
    standardize="columns",
    one_against_all=True,
    l2=1e-4,
    least_singular_value=0.3,
    pretrain_steps=1500,
    steps=1500,
    learning_rate=1e-2,
    c=10.0,
    class_loss_per_c=1.0,
    random_layers=(1, 2, 3),
    eval_every=500,
)
"""`zoo train pbn --preset=vectors --data=rows.npz` sizes two dense layers for the columns and classes."""
_TABLE = MixturePreset(kind="table", batch_size=256, steps=12_000, learning_rate=3e-3, l2=3e-4)
"""`zoo train pbn --preset=table --data=adult.csv --label_column=income` reaches an AUC of about 0.92."""
_ONE_SOUND = replace(
    _SPEECH, robust=False, autoregressive_widths=(), pretrain_steps=2500, steps=500, eval_every=500
)
"""`zoo train pbn --preset=speech --data=clips/bird` learns one class against impostors made from it."""
PRESETS: dict[str, dict[str, PBNPreset | MixturePreset]] = {
    "speech": {"tuned": _SPEECH, "spotter": _SPOTTER, "paper": _PAPER_SPEECH},
    "mnist": {"tuned": _MNIST},
    "vectors": {"tuned": _VECTORS},
    "table": {"tuned": _TABLE},
}


def find(name: str, recipe: str = "tuned", **overrides: Any) -> PBNPreset | MixturePreset:
    """The preset `name` in that `recipe`, with `overrides` for its fields."""
    return _overridden(find_preset(PRESETS, name, recipe), overrides)


def suited(
    name: str, recipe: str, classes: int, shape: Sequence[int], examples: int = 0, **overrides: Any
) -> PBNPreset | MixturePreset:
    """What stands for a preset, once the data is known.

    Shrinking layers learn from telling classes apart, and need more columns than classes. Sound of one class
    is told from impostors. For all other data that they can't take, there is the mixture.

    Args:
        name: The preset.
        recipe: Its recipe.
        classes: How many the data has.
        shape: The shape of an example, which is empty if that is not known yet.
        examples: How many there are, if that is known.
        **overrides: Fields of the preset.
    """
    preset = find_preset(PRESETS, name, recipe)
    if preset.kind == "audio" and classes == 1 and recipe == "paper":
        raise InputError("The paper's `recipe` needs two classes or more.")
    if preset.kind == "audio":
        preset = replace(_ONE_SOUND, preset=name) if classes == 1 and recipe == "tuned" else preset
    elif classes == 1 or math.prod(shape) <= classes:
        data = {field.name: getattr(preset, field.name) for field in fields(DataOptions)}
        preset = replace(_TABLE, preset=name, data=preset.data, **data)
    if isinstance(preset, MixturePreset) and examples:
        preset = preset.for_examples(examples, classes)
    if examples and (idle := sorted(overrides.keys() & _idle(preset))):
        log.warning("The model for this data has no use for %s.", " or ".join(idle))
    return _overridden(preset, overrides)


def fine_tuning(preset: PBNPreset, clips_a_word: float, deep: bool) -> PBNPreset:
    """The speech `preset` for a network that is trained already, and `deep` if that was as a spotter."""
    gentle = {name: getattr(_SPOTTER, name) for name in ("steps", "learning_rate", "class_loss_per_c")}
    if clips_a_word > _FEW_CLIPS:
        return replace(preset, **gentle) if deep else preset
    # One validation clip a word can't place a threshold. These two were chosen on spoken digits: a network
    # that was trained against real words gives all that it has not met lower odds.
    threshold = -1.5 if deep else 1.0
    few: dict[str, Any] = {
        "pretrain_steps": 2000,
        "pretrain_rate": 2e-3,
        "batch_size": 64,
        "dropout": (),
        "eval_every": 0,
    }
    return replace(preset, **gentle, **few, in_set_threshold=threshold, spot_threshold=threshold)


def _idle(preset: PBNPreset | MixturePreset) -> set[str]:
    """The fields that only the other sort of preset has."""
    return (asdict(_VECTORS) | asdict(_TABLE)).keys() - asdict(preset).keys()


def _overridden(preset: PBNPreset | MixturePreset, overrides: dict[str, Any]) -> PBNPreset | MixturePreset:
    asks_for_dnn = overrides.get("pretrain_steps") or overrides.get("steps") == 0
    if isinstance(preset, PBNPreset) and preset.principal_start and asks_for_dnn:
        preset = replace(preset, **_FROM_A_DNN)
    return preset.override(**{name: overrides[name] for name in overrides.keys() - _idle(preset)})
