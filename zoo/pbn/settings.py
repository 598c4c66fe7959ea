"""What a PBN can be set to, and how a preset sizes its network for the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from zoo.model import Model
from zoo.pbn import activations
from zoo.pbn.layers import Conv, Dense, Projection
from zoo.pbn.references import REFERENCES_FOR
from zoo.recognition.presets import RecognizerPreset
from zoo.recognition.recognizer import RecognizerSettings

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
