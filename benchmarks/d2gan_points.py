"""D2GAN on 2-D mixtures: the paper's Figure 2, and the default settings over many seeds.

python -m benchmarks.d2gan_points [--seeds=N] [figure2 paper_ring ring grid]
"""

import json
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

import zoo
from benchmarks import harness
from zoo.kinds.vectors.mixtures import MIXTURES

_KEYS = ("modes", "within_3_sigma", "worst_share_error", "sigma_ratio", "symmetric_kl", "wasserstein")
_CURVE_POINTS = 5
_RUNS = {
    "GAN": {"objective": "gan", "recipe": "paper"},
    "Unrolled GAN": {"objective": "unrolled", "recipe": "paper"},
    "D2GAN": {"objective": "d2gan", "recipe": "paper"},
    "D2GAN, tuned": {"objective": "d2gan", "recipe": "tuned"},
}
_PUBLISHED_MODES = {"GAN": 1, "Unrolled GAN": 8, "D2GAN": 8}


def figure2() -> None:
    """The paper shows each model as training ends, so the last checkpoint is what counts here."""
    figure, rows = Figure((11, 5.5), layout="tight"), []
    top, bottom = (figure.add_gridspec(2, columns) for columns in (2, len(_RUNS)))
    curves = {key: figure.add_subplot(top[0, i]) for i, key in enumerate(_KEYS[-2:])}
    for column, (name, options) in enumerate(_RUNS.items()):
        folder = "points/figure2_{objective}_{recipe}".format(**options)
        steps = zoo.d2gan.presets.find("ring", options["recipe"]).steps
        run = Path(
            harness.train("d2gan", folder, preset="ring", eval_every=steps // _CURVE_POINTS, **options)
        )
        lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        scored = [line for line in lines if "validation_score" in line]
        for key, axes in curves.items():
            axes.plot(
                *zip(*((line["step"], line[f"validation_{key}"]) for line in scored), strict=True),
                "o-",
                label=name,
            )
            axes.set(xlabel="step", ylabel=key.replace("_", " "), yscale="log")
        last = zoo.load(max((run / "checkpoints").glob("*.keras")))
        axes = figure.add_subplot(bottom[1, column], title=name, xlim=(-3, 3), ylim=(-3, 3), aspect=1)
        axes.scatter(*MIXTURES["ring"].draw(2000, 0).T, 3, "silver", linewidths=0)
        axes.scatter(*last.sample(512).T, 3, "crimson", linewidths=0)
        rows.append([name, _PUBLISHED_MODES.get(name), *(scored[-1][f"validation_{key}"] for key in _KEYS)])
    curves["symmetric_kl"].legend(loc="lower right")
    harness.save(figure, "d2gan_figure2.png")
    harness.table("Figure 2: the ring at the last step", ["", "Modes, published", *_KEYS], rows)


def paper_ring() -> None:
    """The paper shows one run. This counts how many end with all of the modes."""
    rows = []
    for name in ("D2GAN", "GAN"):
        options = {"preset": "ring", "eval_every": 0, "checkpoint_every": 100_000, **_RUNS[name]}
        each = [
            harness.evaluate(harness.train("d2gan", f"points/paper_{name}_{seed}", seed=seed, **options))
            for seed in range(harness.SEEDS.value)
        ]
        modes = [figures["modes"] for figures in each]
        rows.append([name, f"{modes.count(8)} of {len(modes)}", ", ".join(map(str, modes))])
    harness.table("The ring with the paper's recipe", ["", "Runs with 8 modes", "Modes, by seed"], rows)


def over_seeds(preset: str) -> None:
    seeds = range(harness.SEEDS.value)
    runs = [harness.train("d2gan", f"points/{preset}_{seed}", preset=preset, seed=seed) for seed in seeds]
    rows = []
    for name, raw in (("default", False), ("--raw", True)):
        each = [harness.evaluate(run, raw=raw) for run in runs]
        ranges = [[extreme(figures[key] for figures in each) for extreme in (min, max)] for key in _KEYS]
        rows.append(
            [name, *(f"{low:.3g} to {high:.3g}" if low < high else f"{low:.3g}" for low, high in ranges)]
        )
    harness.table(f"{preset}: lowest to highest over {len(runs)} seed(s)", ["", *_KEYS], rows)


if __name__ == "__main__":
    defaults = {preset: partial(over_seeds, preset) for preset in ("ring", "grid")}
    harness.run({"figure2": figure2, "paper_ring": paper_ring, **defaults})
