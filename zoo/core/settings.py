"""Plain data that describes a model and its training."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from zoo.core.errors import InputError

RECIPES = ("tuned", "paper")


@dataclass(frozen=True)
class Settings:
    """What `train_step` needs. Each model adds its own, and saves them in its config."""

    preset: str = ""
    """The name of the preset that the model came from."""
    seed: int = 0
    steps: int = 10_000
    """The length of the learning-rate schedule. Training may go on past it, at the last rate."""
    learning_rate: float = 1e-3
    cosine_decay: bool = True
    xla: bool = False
    """Whether to compile the step on one device. Small dense networks gain; convolutions lose."""

    def __post_init__(self) -> None:
        self.require("seed", 0 <= self.seed < 2**31, "between 0 and 2^31 - 1")
        self.require("steps", self.steps >= 0, "0 or more")
        self.require("learning_rate", self.learning_rate > 0, "above 0")

    def require(self, name: str, holds: bool, expected: str) -> None:
        """Unless the condition `holds`, says that the setting `name` must be as `expected`."""
        if not holds:
            raise InputError(f"`{name}` must be {expected}, not {getattr(self, name)!r}.")

    @property
    def phases(self) -> dict[str, int]:
        """The steps of each phase of training, in order and by the name of its setting."""
        return {"steps": self.steps}

    @property
    def total_steps(self) -> int:
        """The steps of all phases together."""
        return sum(self.phases.values())

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `values` that are fields of this class."""
        return {field.name: values[field.name] for field in fields(cls) if field.name in values}

    def override(self, **changes: Any) -> Self:
        """A copy with those of `changes` that are not None."""
        return replace(self, **{key: value for key, value in changes.items() if value is not None})


@dataclass(frozen=True)
class RunDefaults:
    """The part of a preset that the training loop reads."""

    data: str = ""
    batch_size: int = 64
    eval_every: int = 1000
    steps_per_call: int = 50
    """Steps in one graph call: about a second's worth on a CPU."""
    gains_from_bfloat16: bool = False
    cpu_minutes: float = 0.0
    """Unless 0, the time that the schedule is shortened to where there is no GPU."""


def find_preset[Preset: Settings](
    presets: Mapping[str, Mapping[str, Preset]], name: str, recipe: str
) -> Preset:
    """The one of `presets` that has this `name` and `recipe`."""
    recipes = presets[choice("preset", name, presets)]
    return recipes[choice("recipe", recipe, recipes)].override(preset=name)


def choice(what: str, name: str, known: Iterable[str]) -> str:
    """`name`, if it is among the known."""
    known = list(known)
    if name in known:
        return name
    hint = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, known, 1))
    raise InputError(f"There is no {what} {name!r}.{hint} Choose from: {', '.join(known)}.")
