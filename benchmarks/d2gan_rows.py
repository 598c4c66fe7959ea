"""The recipe for rows, with its defaults, on rare modes, small tables and the extremes of size.

python -m benchmarks.d2gan_rows [--seeds=N] [--tables=A.csv,B.csv] [modes small sizes]
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags
from scipy.stats import chi2
from sklearn.datasets import load_breast_cancer

import zoo
from benchmarks import harness
from zoo.kinds.table import read_table
from zoo.metrics import row_report

TABLES = flags.DEFINE_list("tables", [], "Small tables to try beside scikit-learn's breast cancer.")

# Each Gaussian's rows, deviation, and distance from the first.
_MODES = np.array([(9000, 1, 0), (900, 1, 12), (30, 1, 8), (30, 0.1, 7), (30, 1, 100), (30, 20, 10_000)])
_TRAINING_SHARE, _DRAWS = 0.75, 10
_SIZES = (200, 2), (200, 200), (20_000, 200), (1_000_000, 12)


def modes() -> None:
    """A stray lies outside the ball that holds 99.9% of each Gaussian."""
    counts, deviations, distances = _MODES.T
    lines = []
    for width in harness.size((2, 12), (2,)):
        for seed in range(harness.SEEDS.value):
            rng = np.random.default_rng([width, seed])
            plane = np.linalg.qr(rng.normal(size=(width, 2)))[0]
            angles = 2 * np.pi * np.arange(len(counts)) / len(counts)
            centres = distances[:, None] * np.c_[np.cos(angles), np.sin(angles)] @ plane.T
            mode = rng.permutation(np.repeat(np.arange(len(counts)), counts.astype(int)))
            x = centres[mode] + deviations[mode, None] * rng.normal(size=(len(mode), width))
            drawn = _trained(f"modes_{width}_{seed}", x, seed).sample(harness.size(100_000, 2000))
            squares = np.sum((drawn[:, None] - centres) ** 2, axis=2) / deviations**2
            nearest = np.argmin(squares + 2 * width * np.log(deviations), axis=1)
            stray = squares[np.arange(len(drawn)), nearest] > chi2.ppf(0.999, width)
            shares = np.bincount(nearest[~stray], minlength=len(counts)) / len(drawn) / (counts / len(x))
            rare = stray[counts[nearest] == counts.min()]
            lines.append([width, seed, shares.min(), shares.max(), stray.mean(), rare.mean()])
    header = ["Columns", "Seed", "Least share over the true", "Most", "Strays", "Strays near rare modes"]
    harness.table("Six Gaussians, four of them with 30 rows in 10,020", header, lines)


def small() -> None:
    """Each seed holds out another quarter. So few rows need the mean over several draws."""
    frames = {Path(path).stem: read_table(path) for path in TABLES.value}
    frames["breast_cancer"] = load_breast_cancer(as_frame=True).frame.iloc[:, : harness.size(None, 2)]
    lines = []
    for name, frame in frames.items():
        for seed in range(harness.SEEDS.value):
            order = np.random.default_rng(seed).permutation(len(frame))
            train, test = (frame.iloc[rows] for rows in np.split(order, [int(_TRAINING_SHARE * len(frame))]))
            model = _trained(f"{name}_{seed}", train, seed)
            table = model.preprocessor
            real, held_out = table.examples(train), table.examples(test)
            seeds = range(harness.size(_DRAWS, 1))
            draws = (table.examples(model.sample(len(train), draw)) for draw in seeds)
            reports = pd.DataFrame(row_report(real, drawn, held_out, table.legend) for drawn in draws)
            lines.append([name, seed, *reports[["detection", "detection_real", "nearer_to_training"]].mean()])
    harness.table("Small tables", ["", "Seed", "Detection", "Of real rows", "Nearer to training rows"], lines)


def sizes() -> None:
    """Three clusters of skewed columns, with five hidden factors."""
    lines = []
    for rows, width in harness.size(_SIZES, _SIZES[:1]):
        rng = np.random.default_rng(0)
        count = rows + min(rows, 5000)
        centres = 3 * rng.normal(size=(3, width))[rng.choice(3, count, p=[0.8, 0.15, 0.05])]
        factors = rng.normal(size=(count, 5)) @ rng.normal(size=(5, width))
        x = np.float32(np.exp((centres + factors + rng.normal(size=(count, width))) / 8))
        start = time.process_time()
        model = _trained(f"size_{rows}_{width}", x[:rows], 0)
        seconds = time.process_time() - start
        report = row_report(x[:rows], model.sample(count - rows), x[rows:])
        lines.append([rows, width, seconds, *(report[key] for key in ("detection", "nearer_to_training"))])
    harness.table("Sizes", ["Rows", "Columns", "CPU seconds", "Detection", "Nearer to training rows"], lines)


def _trained(name: str, rows: np.ndarray | pd.DataFrame, seed: int) -> zoo.D2GAN:
    """The model that `zoo train` makes of `rows`, once they are in a file."""
    path = harness.path(f"rows/{name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(rows, pd.DataFrame):
        preset, data = "table", path.with_suffix(".csv")
        rows.to_csv(data, index=False)
    else:
        preset, data = "ring", path.with_suffix(".npy")
        np.save(data, rows)
    return zoo.load(harness.train("d2gan", f"rows/{name}", preset=preset, data=data, seed=seed))


if __name__ == "__main__":
    harness.run({"modes": modes, "small": small, "sizes": sizes})
