"""Draws the README's picture of each job. All use seed 0, and nothing in them is picked by eye.

python -m benchmarks.readme_pictures --penguins=penguins.csv --clips=A.wav,B.wav [rows photos words novelties]
"""

import numpy as np
import pandas as pd
import soundfile
from absl import flags
from matplotlib.axes import Axes

import zoo
from benchmarks import harness
from zoo.core import pictures

PENGUINS = flags.DEFINE_string("penguins", None, "The Palmer penguins table.")
CLIPS = flags.DEFINE_list("clips", [], "Spoken words at 16 kHz, which are played one after another.")

_BILL = "bill_length_mm", "bill_depth_mm"
_RATE = 16_000


def _axes() -> Axes:
    return pictures.new_figure(3.2, 3.2).subplots()


def _scatter(name: str, groups: dict[str, pd.DataFrame], colours: list[str]) -> None:
    axes = _axes()
    for (label, rows), colour in zip(groups.items(), colours, strict=True):
        axes.scatter(*_BILL, 9, colour, data=rows, label=label)
    axes.set(xlabel="bill length, mm", ylabel="bill depth, mm")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, handletextpad=0)
    harness.save(axes.figure, name)


def rows() -> None:
    real, model = pd.read_csv(PENGUINS.value), zoo.D2GAN.from_preset("table")
    model.fit(real, verbose=0)
    _scatter("rows.png", {"real": real, "synthetic": model.sample(len(real))}, ["silver", "tab:blue"])


def photos() -> None:
    """A row for each class."""
    model = zoo.load("d2gan_cifar10")
    drawn = [model.sample(10, label=label, start=10 * row) for row, label in enumerate(model.classes)]
    harness.save(pictures.grid(np.concatenate(drawn)), "photos.png")


def words() -> None:
    sound, axes = np.concatenate([soundfile.read(clip)[0] for clip in CLIPS.value]), _axes()
    axes.plot(np.arange(len(sound)) / _RATE, sound, color="grey", linewidth=0.3)
    for event in zoo.spot(zoo.load("pbn_commands"), sound):
        axes.axvspan(event.start, event.end, alpha=0.25)
        middle = (event.start + event.end) / 2
        axes.text(middle, 1.02, event.label, ha="center", transform=axes.get_xaxis_transform())
    axes.set(xlabel="seconds", yticks=[])
    harness.save(axes.figure, "words.png")


def novelties() -> None:
    """Of three species, the detector has seen two, and only half of their rows."""
    table = pd.read_csv(PENGUINS.value).dropna(subset=list(_BILL))
    normal = table[table["species"] != "Chinstrap"].sample(frac=0.5, random_state=0)
    new, detector = table.drop(normal.index), zoo.PBN.from_preset("table")
    detector.fit(normal.filter(regex="_mm|_g"), verbose=0)
    kept = np.asarray(detector.answer(new.filter(regex="_mm|_g"))["in_set"])
    _scatter("novelties.png", {"normal": new[kept], "flagged": new[~kept]}, ["silver", "crimson"])


if __name__ == "__main__":
    harness.run({part.__name__: part for part in (rows, photos, words, novelties)})
