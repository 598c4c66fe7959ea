"""The ordinary classifiers' networks and settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
from keras import layers

from zoo.core.batch_norm import BatchNormalization
from zoo.core.settings import find_preset
from zoo.pbn import layers as pbn_layers
from zoo.recognition.presets import SPEECH_COMMANDS, RecognizerPreset


@dataclass(frozen=True)
class ClassifierPreset(RecognizerPreset):
    """Convolutions over all axes but the last, so a spectrogram has its bands as channels."""

    kernel_sizes: tuple[int, int] = (3, 4)
    """For the layers of stride 1, and for every second one, which has stride 2."""
    global_pooling: bool = False

    def network(self, classes: int, shape: Sequence[int]) -> dict[str, Any]:
        body = self.hidden_layers(self.widths or self.default_widths, len(shape) - 1)
        return {"network": keras.Sequential([keras.Input(shape), *body, self.top(classes)])}

    def hidden_layers(self, widths: Sequence[int], axes: int) -> list[keras.Layer]:
        """Layers of these `widths`, which convolve over so many `axes`."""
        convolution, body = getattr(layers, f"Conv{axes}D"), []
        for depth, width in enumerate(widths):
            body += [
                convolution(width, self.kernel_sizes[depth % 2], 1 + depth % 2, "same", use_bias=False),
                BatchNormalization(momentum=0.9, synchronized=True),
                layers.ReLU(),
            ]
        pooled = getattr(layers, f"GlobalAveragePooling{axes}D") if self.global_pooling else layers.Flatten
        return [*body, pooled(), layers.Dropout(0.1)]

    def top(self, classes: int) -> keras.Layer:
        """The layer that gives a logit for each of the `classes`."""
        return layers.Dense(classes)


@dataclass(frozen=True)
class PaperDNNPreset(ClassifierPreset):
    """The network that the PBN's paper compares its bank with. It has the layers of a PBN."""

    def hidden_layers(self, widths: Sequence[int], axes: int) -> list[keras.Layer]:
        body = [pbn_layers.Conv(widths[0], (21, 16), (6, 4)), layers.Dropout(0.2)]
        for depth, width in enumerate(widths[1:]):
            body.append(pbn_layers.Dense(width, "truncated_gaussian"))
            if depth < 2:
                body.append(layers.Dropout(0.1))
        return body

    def top(self, classes: int) -> keras.Layer:
        return pbn_layers.Dense(classes)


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
"""`zoo train classifier --preset=mnist` misreads about 0.3% of MNIST's test digits."""
_SPEECH = ClassifierPreset(
    kind="audio",
    robust=True,
    data=SPEECH_COMMANDS,
    kernel_sizes=(5, 5),
    global_pooling=True,
    default_widths=(48, 48, 64, 64, 96, 96),
    augment=True,
    one_against_all=True,
    l2=1e-5,
    batch_size=128,
    steps=8000,
    learning_rate=3e-3,
)
"""`zoo train classifier --preset=speech --data=clips` has about 4.5% error on six words by new speakers."""
_SPOTTER = replace(_SPEECH, pause_seconds=0.4, global_pooling=False, steps=12_000)
"""With `--negatives`, it hears the pauses around a word, and where in its window the word lies."""
_PAPER_SPEECH = PaperDNNPreset(
    kind="audio",
    data=_SPEECH.data,
    clip_seconds=0.72,
    default_widths=(48, 150, 48, 24),
    l2=1e-3,
    batch_size=100,
    steps=6000,
)
"""With `--recipe=paper`, expect about 8%."""
PRESETS = {
    "mnist": {"tuned": _MNIST},
    "speech": {"tuned": _SPEECH, "spotter": _SPOTTER, "paper": _PAPER_SPEECH},
}


def find(name: str, recipe: str = "tuned", **overrides: Any) -> ClassifierPreset:
    """The preset `name` in that `recipe`, with `overrides` for its fields."""
    return find_preset(PRESETS, name, recipe).override(**overrides)
