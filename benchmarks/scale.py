"""How each command's time and memory grow, from a tenth of a large input to all of it.

python -m benchmarks.scale [table sound images]
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from PIL import Image

from benchmarks import clock, harness

_SOUND_RATE = 44_100

type Commands = Iterator[tuple[str, list[object]]]
"""Each has a title and the arguments of `zoo`. It has run by the time that the next one is asked for."""


def compare(unit: str, largest: int, commands: Callable[[int, Path], Commands]) -> None:
    counts, rows = (largest // 10, largest), {}
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            for title, arguments in commands(count, Path(folder)):
                rows.setdefault(title, [title]).extend(clock.of_zoo(*arguments)[:2])
    header = [cell for count in counts for cell in (f"{count:,} {unit}: s", "MB")]
    harness.table(f"Ten times the {unit}", ["", *header], rows.values())


def _orders(count: int) -> pd.DataFrame:
    """Ten columns of an online shop: dates, categories, counts and prices that depend on each other."""
    rng = np.random.default_rng(0)
    product, units = rng.zipf(1.5, count) % 40, rng.geometric(0.3, count)
    price = np.exp(np.sin(product) + 3 + 0.1 * rng.normal(size=count))
    return pd.DataFrame(
        {
            "day": np.datetime64("2020-01-01") + rng.integers(1500, size=count),
            "product": np.char.add("item ", product.astype(str)),
            "region": rng.choice(["north", "east", "south", "west"], count, p=[0.7, 0.2, 0.09, 0.01]),
            "units": units,
            "price": price.round(2),
            "total": (units * price).round(2),
            "weight": (units * (1 + product % 5) * rng.lognormal(0, 0.1, count)).round(1),
            "age": np.where(rng.random(count) < 0.1, np.nan, rng.integers(18, 90, count)),
            "days_to_arrive": rng.poisson(3, count),
            "returned": rng.random(count) < 0.03 + 0.02 * units,
        }
    )


def _table_commands(count: int, folder: Path) -> Commands:
    _orders(count).to_csv(table := folder / "orders.csv", index=False)
    training = ["--preset=table", f"--data={table}", *harness.size([], ["--steps=1"])]
    yield "train d2gan", ["train", "d2gan", *training, f"--model_dir={folder}/gan"]
    yield "sample", ["sample", f"--model={folder}/gan", f"--count={count}", f"--output={folder}/drawn.csv"]
    yield "train pbn", ["train", "pbn", *training, f"--model_dir={folder}/pbn"]
    yield "predict", ["predict", f"--model={folder}/pbn", table]


def _sound_commands(minutes: int, folder: Path) -> Commands:
    """Stereo at the rate of a CD, with a burst of noise each second."""
    rng, swell = np.random.default_rng(0), np.sin(np.linspace(0, 60 * np.pi, 60 * _SOUND_RATE))[:, None] ** 8
    with soundfile.SoundFile(path := folder / "long.wav", "w", _SOUND_RATE, 2) as file:
        for _ in range(minutes):
            file.write(0.1 * swell * rng.normal(size=(len(swell), 2)))
    yield "spot", ["spot", "--model=pbn_commands", path]


def _image_commands(count: int, folder: Path) -> Commands:
    digits = folder / "digits.npy"
    yield "sample", ["sample", "--model=d2gan_mnist", f"--count={count}", f"--output={digits}"]
    (images := folder / "images").mkdir()
    for index, digit in enumerate(np.load(digits, mmap_mode="r")):
        Image.fromarray(digit[..., 0]).save(images / f"{index}.png")
    yield "predict, on PNG files", ["predict", "--model=classifier_mnist", images]
    options = ["--preset=images", "--width=4", "--steps=1", "--eval_every=0", f"--data={images}"]
    yield "train d2gan, for one step", ["train", "d2gan", *options, f"--model_dir={folder}/run"]


def table() -> None:
    compare("rows", harness.size(1_000_000, 1000), _table_commands)


def sound() -> None:
    compare("minutes", harness.size(60, 10), _sound_commands)


def images() -> None:
    compare("images", harness.size(100_000, 400), _image_commands)


if __name__ == "__main__":
    harness.run({part.__name__: part for part in (table, sound, images)})
