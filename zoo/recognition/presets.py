"""What the presets of recognisers have in common."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from zoo.core.settings import RunDefaults
from zoo.kinds import DataOptions, Preprocessor
from zoo.model import Model
from zoo.recognition.recognizer import RecognizerSettings

SPEECH_COMMANDS = "tfds:speech_commands_all_words"


@dataclass(frozen=True)
class RecognizerPreset(RecognizerSettings, RunDefaults, DataOptions):
    """Settings, a budget and a kind of data, with a network that sizes itself for them."""

    settings_class: ClassVar[type[RecognizerSettings]] = RecognizerSettings
    """The part that the model saves."""
    keeps_label: ClassVar[bool] = False
    default_classes: Sequence[str] = ("0", "1")
    widths: Sequence[int] = ()
    """The kernels or units of each hidden layer. Without them, the network is sized from the data."""
    default_widths: Sequence[int] = ()

    def arguments(
        self, classes: Sequence[str] | None, preprocessor: Preprocessor, like: Model | None = None
    ) -> dict[str, Any]:
        """What the model's constructor takes, for these `classes` and the data of this `preprocessor`.

        Unless `widths` are given, the network has the hidden layers of the model that it is to be `like`.
        """
        classes = self.default_classes if classes is None else classes
        fits = like and not self.widths and like.preprocessor.example_shape == preprocessor.example_shape
        network = self.network_like(like, len(classes)) if like and fits else {}
        network = network or self.network(len(classes), preprocessor.example_shape)
        return {
            **self.settings_class.pick(asdict(self)),
            **network,
            "classes": classes,
            "preprocessor": preprocessor,
        }

    def network(self, classes: int, shape: Sequence[int]) -> dict[str, Any]:
        """The constructor's arguments that make a network from examples of `shape` to so many `classes`."""
        raise NotImplementedError

    def network_like(self, source: Model, classes: int) -> dict[str, Any]:
        """The same with the hidden layers of `source`, for so many `classes`, if they can serve."""
        return {}
