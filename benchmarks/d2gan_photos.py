"""D2GAN on photos: the paper's Table 2 and Figures 4 and 5, and what short runs reach.

python -m benchmarks.d2gan_photos [--cifar10=SOURCE ...] [--count=N] [table2 figures4_5 quick few transfer]
"""

from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure

import zoo
from benchmarks import harness
from zoo.core import pictures
from zoo.data.spec import DataSpec
from zoo.kinds import Pixels

SOURCES = {
    preset: flags.DEFINE_string(preset, None, "Its data. Without it, it is downloaded.")
    for preset in ("cifar10", "stl10", "imagenet32")
}
PRESETS = flags.DEFINE_list("presets", list(SOURCES), "The data sets of Figures 4 and 5.")
COUNT = flags.DEFINE_integer("count", 50_000, "How many samples to score.")
EXTRACTOR = flags.DEFINE_string("extractor", "inception_2015", "The published scores use inception_2015.")
MINUTES = flags.DEFINE_float("minutes", 14.5, "The time of the parts quick and few.")
PHOTOS = flags.DEFINE_string(
    "photos", None, "For transfer, a folder of at least 125 photos of another source."
)
START = flags.DEFINE_string("start", "d2gan_cifar10", "The model that transfer starts from.")

_TABLE_2 = {
    "Real data": 11.24,
    "WGAN": 3.82,
    "MIX+WGAN": 4.04,
    "Improved-GAN": 4.36,
    "ALI": 5.34,
    "BEGAN": 5.62,
    "MAGAN": 5.67,
    "DCGAN": 6.40,
    "DFM": 7.72,
}
_PUBLISHED_D2GAN = 7.15
_RUNS = {"DCGAN": ("gan", "paper"), "DCGAN, tuned": ("gan", "tuned"), "D2GAN, tuned": ("d2gan", "tuned")}
_KEYS = ("inception_score", "fid", "precision", "recall")
_FEW_IMAGES, _TRANSFER_IMAGES, _TRANSFER_SIDE = 2000, 500, 48


def trained(preset: str, name: str) -> str:
    objective, recipe = _RUNS[name]
    options = {"preset": preset, "data": SOURCES[preset].value, "objective": objective, "recipe": recipe}
    # The published figures are of models that see no labels.
    return harness.train("d2gan", f"photos/{preset}_{objective}_{recipe}", conditional=False, **options)


def scores(run: str, count: int | None = None, **options: Any) -> dict[str, float]:
    """With the sample count and the extractor taken off their names."""
    count = min(count or COUNT.value, COUNT.value)
    figures = harness.evaluate(run, count=count, extractor=EXTRACTOR.value, **options)
    return {name.split(f"_{count}_")[0]: value for name, value in figures.items()}


def real_score(figures: dict[str, float]) -> float:
    return next(value for name, value in figures.items() if name.startswith("real_inception_score"))


def table2() -> None:
    published = [[f"{name}, quoted by the paper", score] for name, score in _TABLE_2.items()]
    harness.table(
        "Table 2 as published, by inception_2015 on 50,000 samples",
        ["", "inception_score"],
        [*published, ["D2GAN, published", _PUBLISHED_D2GAN]],
    )
    ours = {name: scores(trained("cifar10", name)) for name in _RUNS}
    rows = [[name, *map(figures.get, _KEYS)] for name, figures in ours.items()]
    rows.append(["Real data", real_score(ours["DCGAN"]), None, None, None])
    harness.table(f"Ours, by {EXTRACTOR.value} on {COUNT.value} samples", ["", *_KEYS], rows)


def figures4_5() -> None:
    figure = Figure((4 * len(PRESETS.value), 3.5), layout="tight")
    for preset, (axes,) in zip(
        PRESETS.value, figure.subplots(1, len(PRESETS.value), squeeze=False).T, strict=True
    ):
        ours = {name: scores(trained(preset, name)) for name in _RUNS}
        heights = [real_score(ours["DCGAN"]), *(figures["inception_score"] for figures in ours.values())]
        axes.bar_label(axes.bar(["Real", *ours], heights), fmt="%.2f")
        axes.set(title=preset, ylabel=f"Inception score, {EXTRACTOR.value}")
        samples = zoo.load(trained(preset, "D2GAN, tuned")).sample(100)
        harness.save(pictures.grid(samples), f"d2gan_figure5_{preset}.png")
    harness.save(figure, "d2gan_figure4.png")


def timed(name: str, minutes: float, **options: Any) -> str:
    return harness.train("d2gan", f"photos/{name}", max_minutes=minutes, eval_every=0, **options)


def quick() -> None:
    run = timed("quick", MINUTES.value, preset="cifar10", data=SOURCES["cifar10"].value, width=32)
    harness.table(f"CIFAR-10 in {MINUTES.value} minutes", _KEYS, [map(scores(run).get, _KEYS)])


def few() -> None:
    """Without their classes, and scored against CIFAR-10's test images."""
    source = SOURCES["cifar10"].value or "tfds:cifar10"
    train = DataSpec(source).load(Pixels(32, 32, 3)).train
    rows = np.random.default_rng(0).choice(len(train), min(_FEW_IMAGES, len(train)), replace=False)
    run = timed("few", MINUTES.value, preset="images", data=_saved("few_images", train.take(rows)), width=32)
    figures, keys = scores(run, _FEW_IMAGES, data=source), (*_KEYS, "copied")
    harness.table(f"{len(rows)} CIFAR-10 images in {MINUTES.value} minutes", keys, [map(figures.get, keys)])


def transfer() -> None:
    """The quarters of each photo are four images. So few can only be scored against themselves."""
    side = _TRANSFER_SIDE
    photos = DataSpec(PHOTOS.value).load_all(Pixels(2 * side, 2 * side, 3), only_test=False).array()
    quarters = photos.reshape(-1, 2, side, 2, side, 3).swapaxes(2, 3).reshape(-1, side, side, 3)
    data, rows, keys = _saved("other_images", quarters[:_TRANSFER_IMAGES]), [], (*_KEYS, "copied")
    for name, minutes, start in (("nothing", 20, None), ("pretrained", 5, START.value)):
        run = timed(f"from_{name}", minutes, preset="images", data=data, init_from=start)
        rows.append([start or name, minutes, *map(scores(run, _TRANSFER_IMAGES, data=data).get, keys)])
        harness.save(pictures.grid(zoo.load(run).sample(64)), f"d2gan_from_{name}.png")
    harness.table(f"{_TRANSFER_IMAGES} images of another source", ["From", "Minutes", *keys], rows)


def _saved(name: str, images: np.ndarray) -> Path:
    path = harness.path(f"photos/{name}.npy")
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, images)
    return path


if __name__ == "__main__":
    harness.run({part.__name__: part for part in (table2, figures4_5, quick, few, transfer)})
