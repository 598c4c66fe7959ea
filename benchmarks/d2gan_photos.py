"""D2GAN on photos: the paper's Table 2 and Figures 4 and 5, and what augmentation does for small data.

python -m benchmarks.d2gan_photos [--cifar10=SOURCE ...] [--count=N] [table2 figures4_5 augmentation]
"""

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
_FEW_IMAGES = 2000


def trained(preset: str, name: str) -> str:
    objective, recipe = _RUNS[name]
    options = {"preset": preset, "data": SOURCES[preset].value, "objective": objective, "recipe": recipe}
    # The published figures are of models that see no labels.
    return harness.train("d2gan", f"photos/{preset}_{objective}_{recipe}", conditional=False, **options)


def scores(run: str, **options: Any) -> dict[str, float]:
    """With the sample count and the extractor taken off their names."""
    figures = harness.evaluate(run, count=COUNT.value, extractor=EXTRACTOR.value, **options)
    return {name.split(f"_{COUNT.value}_")[0]: value for name, value in figures.items()}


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


def augmentation() -> None:
    """Both runs are scored against CIFAR-10's test images."""
    source, few = SOURCES["cifar10"].value or "tfds:cifar10", harness.path("photos/few_images.npy")
    if not few.exists():
        train = DataSpec(source).load(Pixels(32, 32, 3)).train
        few.parent.mkdir(parents=True, exist_ok=True)
        np.save(few, train.take(np.random.default_rng(0).choice(len(train), _FEW_IMAGES, replace=False)))
    rows = []
    for augment in (False, True):
        run = harness.train("d2gan", f"photos/few_{augment}", preset="images", data=few, augment=augment)
        rows.append([f"--augment={augment}", *map(scores(run, data=source).get, _KEYS)])
    title = f"{_FEW_IMAGES} CIFAR-10 images, by {EXTRACTOR.value} on {COUNT.value} samples"
    harness.table(title, ["", *_KEYS], rows)


if __name__ == "__main__":
    harness.run({part.__name__: part for part in (table2, figures4_5, augmentation)})
