"""The settings of D2GAN and its baselines, for each data set of the paper and for a user's images."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from zoo.core.errors import InputError
from zoo.core.settings import RunDefaults, Settings, find_preset
from zoo.d2gan.networks import DCGAN, Architecture, FullyConnected, GatedConvNet
from zoo.d2gan.photo_networks import SkipConvNet
from zoo.kinds import DataOptions
from zoo.tabular.clusters import MOST_CLUSTERS

GENERATOR_LOSSES = ("paper", "normalized")
ROW_BATCH = 256
_SMALLEST_SIDE, _LARGEST_SIDE = 8, 256


@dataclass(frozen=True)
class GANSettings(Settings):
    """What the step and the sampling of a D2GAN or a baseline need."""

    alpha: float = 0.2
    beta: float = 0.1
    generator_loss: str = "normalized"
    learning_rate: float = 2e-4
    discriminator_rate: float = 2e-3
    beta_1: float = 0.5
    beta_2: float = 0.999
    adam_epsilon: float = 1e-7
    cosine_decay: bool = False
    averaging: float = 0.02
    """The share of the steps so far that the averaged generator reaches back over."""
    candidates: int = 1
    """Each sample is picked from this many."""
    refit_steps: int = 0
    """The steps in which `finalize` refits the discriminators for resampling."""
    most_epochs: int = 0
    """Unless 0, `steps` is cut to this many passes over the data. More would memorise a small table."""
    refit_epochs: int = 0
    """The same limit for `refit_steps`."""
    weight_decay: float = 0.0
    """The discriminators' decoupled weight decay."""
    row_width: int = 128
    """The units in each hidden layer of the networks for rows."""
    most_clusters: int = MOST_CLUSTERS
    """The limit on the clusters that rows are conditioned on."""
    fresh_noise: bool = True
    """Whether the generator's step draws a batch of its own, or saves that by reusing the discriminators'."""
    mirror: bool = False
    """Whether the mirror images of the data count as data too."""
    augment: bool = False
    tolerated_kl: float = 0.0
    """Unless 0, `augment` is only as strong as it takes to hold the sum of both KLs down to this."""
    instance_noise: float = 0.0
    """The deviation of noise on all that the discriminators see. It fades during `steps`."""
    lasting_noise: float = 0.0
    """The deviation that the instance noise fades to."""
    standardize: bool = False
    """Whether the networks see each column of the data with zero mean and unit deviation."""
    metric: str = ""
    """Which metric of its kind of data judges its samples. By default it is the first."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("alpha", 0 < self.alpha <= 1, "above 0 and at most 1")
        self.require("beta", 0 < self.beta <= 1, "above 0 and at most 1")
        self.require("generator_loss", self.generator_loss in GENERATOR_LOSSES, "paper or normalized")
        self.require("candidates", self.candidates >= 1, "1 or more")
        self.require("row_width", self.row_width >= 1, "1 or more")

    def for_examples(self, count: int, batch_size: int) -> Self:
        """These settings, with the `steps` that suit `count` examples in batches of `batch_size`."""
        return replace(self, steps=_at_most(self.steps, self.most_epochs * count / batch_size))

    def refit_steps_for(self, count: int, batch_size: int) -> int:
        """The steps of refitting that suit `count` examples in batches of `batch_size`."""
        return _at_most(self.refit_steps, self.refit_epochs * count / batch_size)


def _at_most(steps: int, limit: float) -> int:
    return min(steps, math.ceil(limit)) if limit else steps


@dataclass(frozen=True)
class GANPreset(GANSettings, RunDefaults, DataOptions):
    """A GAN's settings, its budget, its kind of data and its networks."""

    architecture: Architecture | None = field(default_factory=DCGAN)
    """None stands for the networks for rows, which are built from their data."""
    conditional: bool = True
    """Whether a run conditions on its source's labels, where every example has one."""
    columns: int = 2
    """The width of points, until their data is known."""
    stacked: bool = False
    """Whether each example is three of the source's images, as the channels of one."""


def _as_in_the_paper(preset: GANPreset, networks: Architecture, **changes: Any) -> GANPreset:
    """Equation 1 with Adam at 2e-4, weights of deviation 0.01, and no averaging or resampling."""
    return replace(
        preset,
        architecture=replace(networks, initial_deviation=0.01),
        generator_loss="paper",
        learning_rate=2e-4,
        discriminator_rate=2e-4,
        beta_1=0.5,
        beta_2=0.999,
        adam_epsilon=1e-8,
        cosine_decay=False,
        averaging=0.0,
        candidates=1,
        refit_steps=0,
        most_epochs=0,
        weight_decay=0.0,
        conditional=False,
        fresh_noise=True,
        mirror=False,
        augment=False,
        tolerated_kl=0.0,
        instance_noise=0.0,
        lasting_noise=0.0,
        standardize=False,
        **changes,
    )


_ROWS = GANPreset(
    architecture=None,
    alpha=1.0,
    beta=1.0,
    batch_size=ROW_BATCH,
    steps=4000,
    most_epochs=40,
    learning_rate=1e-3,
    discriminator_rate=8e-3,
    weight_decay=0.3,
    beta_2=0.99,
    cosine_decay=True,
    candidates=64,
    refit_steps=1500,
    refit_epochs=30,
    xla=True,
    eval_every=4000,
    steps_per_call=200,
)
"""The one recipe for points, arrays and tables. `zoo train d2gan --preset=table --data=adult.csv` takes
about a minute of one core, and boosted trees can hardly tell its rows from real ones."""
_RING, _GRID = (replace(_ROWS, data=name, metric=name) for name in ("ring", "grid"))
# A table's labels are one of its columns, so its source is read without them.
_TABLE = replace(_ROWS, kind="table", conditional=False)
_PAPER_POINTS = FullyConnected(256, None, (128, 128), (128,))
_PAPER_BUDGET: dict[str, Any] = {
    "batch_size": 512,
    "steps": 25_000,
    "eval_every": 5000,
    "steps_per_call": 500,
}
# The first author trains this long on MNIST, in batches of 64.
_HUNDRED_EPOCHS = 94_000
_MNIST = GANPreset(
    data="tfds:mnist",
    architecture=GatedConvNet(noise_size=16),
    kind="images",
    metric="digits",
    alpha=1.0,
    beta=1.0,
    instance_noise=0.5,
    lasting_noise=0.1,
    steps=12_000,
    learning_rate=3e-3,
    discriminator_rate=8e-3,
    beta_2=0.99,
    eval_every=12_000,
    cosine_decay=True,
    steps_per_call=20,
)
"""`zoo train d2gan --preset=mnist` takes a quarter of an hour on one core, for a MODE score of about 9.8."""
_MNIST_1K = replace(
    _MNIST,
    architecture=GatedConvNet(noise_size=64, cells=0),
    channels=3,
    stacked=True,
    conditional=False,
    metric="stacked_digits",
    batch_size=32,
    steps=24_000,
    fresh_noise=False,
    lasting_noise=0.25,
    learning_rate=3e-3,
    discriminator_rate=1.5e-3,
    eval_every=6000,
)
"""`zoo train d2gan --preset=mnist1k` tests mode coverage, so its networks know nothing of digits. Twenty
minutes of one core reach all 1,000 modes, with a KL of about 0.14."""
_CIFAR_10 = GANPreset(
    data="tfds:cifar10",
    architecture=SkipConvNet(100, 0.02),
    kind="images",
    image_size=32,
    channels=3,
    batch_size=32,
    steps=200_000,
    fresh_noise=False,
    mirror=True,
    augment=True,
    tolerated_kl=2.5,
    averaging=0.04,
    alpha=1.0,
    beta=1.0,
    learning_rate=8e-4,
    discriminator_rate=2e-3,
    beta_2=0.99,
    cosine_decay=True,
    instance_noise=0.1,
    eval_every=20_000,
    steps_per_call=20,
    gains_from_bfloat16=True,
)
"""`zoo train d2gan --preset=cifar10` is sized for a GPU. On a CPU, give it `--max_minutes`."""
_PHOTOS = {
    "cifar10": _CIFAR_10,
    "stl10": replace(_CIFAR_10, data="tfds:stl10"),
    "imagenet32": replace(_CIFAR_10, data="tfds:imagenet_resized/32x32", steps=300_000),
    "images": replace(
        _CIFAR_10, data="", channels=None, mirror=False, steps=100_000, eval_every=10_000, cpu_minutes=55
    ),
}
"""`zoo train d2gan --preset=images --data=photos` trains that network on a folder."""


def _recipes(tuned: GANPreset, networks: Architecture, **changes: Any) -> dict[str, GANPreset]:
    return {"tuned": tuned, "paper": _as_in_the_paper(tuned, networks, **changes)}


PRESETS = {
    "ring": _recipes(_RING, _PAPER_POINTS, **_PAPER_BUDGET),
    "grid": _recipes(_GRID, _PAPER_POINTS, **_PAPER_BUDGET),
    "table": {"tuned": _TABLE},
    "mnist": _recipes(
        _MNIST,
        FullyConnected(100, None, (256, 256), (256, 256), "leaky_relu", normalized=True),
        steps=_HUNDRED_EPOCHS,
        xla=True,
        steps_per_call=200,
        eval_every=5000,
        alpha=0.2,
        beta=0.1,
    ),
    "mnist1k": _recipes(
        _MNIST_1K,
        DCGAN(width=16),
        alpha=0.2,
        beta=0.1,
        batch_size=64,
        steps=_HUNDRED_EPOCHS,
        eval_every=_HUNDRED_EPOCHS // 20,
        gains_from_bfloat16=True,
    ),
    **{
        name: _recipes(preset, DCGAN(width=128), alpha=0.2, beta=0.1, batch_size=64, steps_per_call=5)
        for name, preset in _PHOTOS.items()
    },
}


def find(name: str, recipe: str = "tuned", width: int | None = None, **overrides: Any) -> GANPreset:
    """The preset `name` in that `recipe`, with networks of that `width` and the fields in `overrides`."""
    preset = find_preset(PRESETS, name, recipe).override(**overrides)
    if "image_size" in overrides and name not in _PHOTOS:
        raise InputError(f"`image_size` is for the presets {', '.join(_PHOTOS)}.")
    if not all(_SMALLEST_SIDE <= side <= _LARGEST_SIDE for side in preset.image_sides):
        raise InputError(f"The sides of `image_size` must be from {_SMALLEST_SIDE} to {_LARGEST_SIDE}.")
    if overrides.get("conditional") and not PRESETS[name]["tuned"].conditional:
        raise InputError(
            f"`conditional` is not for the preset {name}. A table's classes are in its `label_column`."
        )
    if overrides.get("steps") is not None:
        preset = preset.override(most_epochs=0)
    if width is None:
        return preset
    if preset.architecture is None:
        return preset.override(row_width=width)
    if not isinstance(preset.architecture, DCGAN | GatedConvNet | SkipConvNet):
        raise InputError("`width` is not for the paper's fully connected networks.")
    return preset.override(architecture=replace(preset.architecture, width=width))
