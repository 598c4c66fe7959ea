"""The ordinary classifiers' networks and settings."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import keras
from keras import layers

from zoo.pbn.presets import PAPER_SPEECH
from zoo.pbn.presets import PRESETS as PBN_PRESETS
from zoo.recognizer import RecognizerSettings
from zoo.settings import find_preset
from zoo.tasks import Task


@dataclass(frozen=True)
class ClassifierPreset(RecognizerSettings, Task):
    like_paper_pbn: bool = False
    """Use the layers of the paper's PBN, as its own comparison does."""

    def arguments(
        self, classes: Sequence[str] | None, example_shape: Sequence[int] | None = None
    ) -> dict[str, Any]:
        """What the classifier's constructor takes."""
        classes, shape = self.problem(classes, example_shape)
        if self.like_paper_pbn:
            body = self._paper_layers(len(classes), shape)
        else:
            body = self._convolutions(len(classes))
        return {
            "network": keras.Sequential([keras.Input(shape), *body]),
            "classes": classes,
            "preprocessor": self.preprocessor(),
            **RecognizerSettings.pick(asdict(self)),
        }

    def _paper_layers(self, classes: int, shape: Sequence[int]) -> list[keras.Layer]:
        preset = replace(PAPER_SPEECH, widths=self.widths, default_widths=self.default_widths)
        body = preset.projections(classes, shape)
        for depth, rate in reversed(list(enumerate(preset.dropout))):
            body.insert(depth + 1, layers.Dropout(rate))
        return body

    def _convolutions(self, classes: int) -> list[keras.Layer]:
        """Every second layer has stride 2. Speech is convolved along time, with bands as channels."""
        speech = self.kind == "audio"
        convolution = layers.Conv1D if speech else layers.Conv2D
        body: list[keras.Layer] = []
        for depth, width in enumerate(self.widths or self.default_widths):
            stride = 1 + depth % 2
            body += [
                convolution(width, 5 if speech else 2 + stride, stride, "same", use_bias=False),
                layers.BatchNormalization(momentum=0.9, synchronized=True),
                layers.ReLU(),
            ]
        pooled = layers.GlobalAveragePooling1D() if speech else layers.Flatten()
        return [*body, pooled, layers.Dropout(0.1), layers.Dense(classes)]


_MNIST = ClassifierPreset(
    kind="images",
    data="tfds:mnist",
    default_classes=tuple("0123456789"),
    default_widths=(16, 32, 48, 64, 64, 96),
    augment=True,
    l2=5e-5,
    batch_size=128,
    steps=10_000,
    learning_rate=3e-3,
    steps_per_call=20,
    gains_from_bfloat16=True,
)
_SPEECH = ClassifierPreset(
    kind="audio",
    data=PBN_PRESETS["speech"]["tuned"].data,
    default_widths=(48, 48, 64, 64, 96, 96),
    augment=True,
    one_against_all=True,
    l2=1e-5,
    batch_size=128,
    steps=8000,
    learning_rate=3e-3,
)
_PAPER_SPEECH = ClassifierPreset(
    kind="audio",
    data=_SPEECH.data,
    like_paper_pbn=True,
    default_widths=(48, 150, 48, 24),
    l2=PAPER_SPEECH.l2,
    batch_size=100,
    steps=6000,
)
PRESETS = {"mnist": {"tuned": _MNIST}, "speech": {"tuned": _SPEECH, "paper": _PAPER_SPEECH}}


def find(name: str, recipe: str = "tuned", **overrides: Any) -> ClassifierPreset:
    return find_preset(PRESETS, name, recipe).override(**overrides)
