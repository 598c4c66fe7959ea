"""The PBN's settings, and networks that size themselves for the data."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, ClassVar

from zoo.core.errors import InputError
from zoo.core.settings import find_preset
from zoo.kinds import DataOptions
from zoo.model import Model
from zoo.pbn import activations
from zoo.pbn.layers import Conv, Dense, Projection
from zoo.pbn.references import REFERENCES_FOR
from zoo.recognition.presets import SPEECH_COMMANDS, RecognizerPreset
from zoo.recognition.recognizer import RecognizerSettings

log = logging.getLogger(__name__)

_FEW_CLIPS = 20
_ROW_EPOCHS, _FEWEST_ROW_STEPS = 20, 300


@dataclass(frozen=True)
class PBNSettings(RecognizerSettings):
    """What a PBN's step and its synthesis need."""

    input_activation: str = "linear"
    """A bijection between the standardised input and the first layer."""
    autoregressive_widths: Sequence[int] = ()
    """For sequences, the hidden units of each invertible layer that follows it."""
    reference_frames: int = 0
    """For sequences, how far back the first layer's reference starts out looking. With 0 it starts white."""
    c: float = 50.0
    """The output prior's C: 0 is purely generative, and more is more discriminative."""
    pretrain_steps: int = 0
    pretrain_rate: float = 3e-3
    dropout: Sequence[float] = ()
    """For the class loss, on the outputs of the first layers."""
    principal_start: bool = False
    """Whether `adapt` has yet to set the layers from the data's principal components."""
    fixed_scale: Sequence[float] = ()
    """An offset and a unit for the input, in place of those of `standardize`."""
    class_loss_per_c: float = 0.0
    """Times C, the weight that the class loss keeps beside the likelihood."""
    random_layers: Sequence[int] = (1, 2)
    """Those that synthesis passes at random, counted from the top. The others take centroids."""
    slack: float = 0.0
    """How far synthesis may miss the first layer's values. Images lie so near the faces of the cube
    that most values near theirs belong to no image at all."""
    least_singular_value: float = 0.0
    """How far the L2 penalty may shrink the first layer's weights in any direction."""
    most_class_covariances: int = 64
    """With more classes than this, synthesis draws the outputs independently, which saves memory."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("c", 0 <= self.c < math.inf, "0 or more")
        self.require("pretrain_steps", self.pretrain_steps >= 0, "0 or more")

    @property
    def class_loss_weight(self) -> float:
        """The weight that the class loss has beside the likelihood."""
        return self.class_loss_per_c * self.c

    @property
    def phases(self) -> dict[str, int]:
        return {"pretrain_steps": self.pretrain_steps, "steps": self.steps}


@dataclass(frozen=True)
class PBNPreset(PBNSettings, RecognizerPreset):
    """A PBN's settings, and the shape of its network."""

    settings_class: ClassVar = PBNSettings
    input_prior: str = "gaussian"
    convolutions: Sequence[tuple[tuple[int, ...], tuple[int, ...]]] = ()
    """The kernel size and strides of the first layers. Dense layers follow."""
    usual_length: int = 45
    """The input length that the first convolution is given for. It is stretched to suit any other."""
    standardize: str = "whole"
    activation: str = "hyperbola"
    linear_layers: int = 0
    standard_references: bool = False
    """Keep every prior as it is, as the paper does, where it could be fitted or scaled."""

    def network(self, classes: int, shape: Sequence[int]) -> dict[str, Any]:
        layers = self._projections(classes, shape)
        return {"projections": layers, "example_shape": shape, "standardize": self.standardize}

    def network_like(self, source: Model, classes: int) -> dict[str, Any]:
        source = getattr(source, "members", [source])[0]
        if not isinstance(source.settings, PBNSettings):
            return {}
        *hidden, top = (layer.get_config() for layer in source.projections)
        configs = zip(source.projections, [*hidden, top | {"units": classes}], strict=True)
        return {
            "projections": [layer.from_config(config) for layer, config in configs],
            "example_shape": source.example_shape,
            "standardize": source.standardize.mode,
            "input_activation": source.settings.input_activation,
            "autoregressive_widths": source.settings.autoregressive_widths,
        }

    def _projections(self, classes: int, example_shape: Sequence[int]) -> list[Projection]:
        widths = self.widths or self._sized_widths(classes, math.prod(example_shape))
        prior = self.input_prior
        layers: list[Projection] = []
        for depth, width in enumerate([*widths, classes]):
            hidden = self.linear_layers <= depth < len(widths)
            activation = self.activation if hidden else "linear"
            reference = "standard" if self.standard_references else REFERENCES_FOR[prior][-1]
            options = {"prior": prior, "reference": reference, "name": f"layer_{depth + 1}"}
            if depth < min(len(self.convolutions), len(widths)):
                kernel_size, strides = self.convolutions[depth]
                if depth == 0:
                    kernel_size, strides = _for_length(
                        kernel_size, strides, example_shape[0], self.usual_length
                    )
                layers.append(Conv(width, kernel_size, strides, activation, **options))
            else:
                layers.append(Dense(width, activation, **options))
            prior = activations.get(activation).prior.name
        return layers

    def _sized_widths(self, classes: int, size: int) -> list[int]:
        if self.default_widths:
            # The last hidden layer needs room for more values than there are classes.
            *lower, last = self.default_widths
            return [*lower, max(last, classes + classes // 2)]
        first = min(size - 1, max(128, 2 * classes))
        return [width for width in (first, min(first - 1, max(32, first // 2))) if width > classes]


@dataclass(frozen=True)
class MixtureSettings(RecognizerSettings):
    """The sizes of a `MixturePBN`."""

    components: int = 256
    """The most that its mixture may have, of all classes together."""
    hidden_widths: Sequence[int] = (128, 64)
    """Those of the network that helps to choose between classes."""
    hidden_dropout: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("components", self.components >= 1, "1 or more")


@dataclass(frozen=True)
class MixturePreset(MixtureSettings, RecognizerPreset):
    """A `MixturePBN`'s settings."""

    settings_class: ClassVar = MixtureSettings

    def network(self, classes: int, shape: Sequence[int]) -> dict[str, Any]:
        return {"example_shape": shape, "hidden_widths": self.widths or self.hidden_widths}

    def for_examples(self, count: int, classes: int) -> MixturePreset:
        """With the budget for `count` examples in so many `classes`. One class needs no steps."""
        if classes == 1:
            return replace(self, steps=1, steps_per_call=1, batch_size=1024)
        steps = min(max(_ROW_EPOCHS * count // self.batch_size, _FEWEST_ROW_STEPS), self.steps)
        batch_size = min(self.batch_size, max(16, 2 ** round(math.log2(count / 8))))
        return replace(self, steps=steps, batch_size=batch_size, eval_every=math.ceil(steps / 3))


def _for_length(
    kernel_size: Sequence[int], strides: Sequence[int], frames: int, usual: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Stretches a convolution along time, to have as many positions as on the `usual` length."""
    positions = (usual - kernel_size[0]) // strides[0] + 1
    stride = max(1, math.floor(strides[0] * frames / usual))
    return (max(frames - (positions - 1) * stride, 1), *kernel_size[1:]), (stride, *strides[1:])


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
