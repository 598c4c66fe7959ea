"""D2GAN on digits: the paper's Figure 3 and Table 1.

python -m benchmarks.d2gan_digits [--data=mnist.npz] [--seeds=N] [figure3 table1]
"""

from absl import flags
from matplotlib.figure import Figure

from benchmarks import harness

DATA = flags.DEFINE_string("data", None, "MNIST. Without it, it is downloaded.")
GRID_STEPS = flags.DEFINE_integer("grid_steps", 10_000, "The budget of each run of Figure 3.")

_WEIGHTS = (0.01, 0.05, 0.1, 0.2)
_TABLE_1 = [
    ["GAN, quoted by the paper", "628.0 ± 140.9", "2.58 ± 0.75"],
    ["Unrolled GAN, quoted by the paper", "817.4 ± 37.9", "1.43 ± 0.12"],
    ["DCGAN, quoted by the paper", "849.6 ± 62.7", "0.73 ± 0.09"],
    ["Reg-GAN, quoted by the paper", "955.5 ± 18.7", "0.64 ± 0.05"],
    ["D2GAN, published", "1000.0 ± 0.0", "0.08 ± 0.01"],
]


def figure3() -> None:
    def mode_score(name: str, **options: object) -> float:
        options |= {"preset": "mnist", "recipe": "paper", "steps": GRID_STEPS.value, "eval_every": 0}
        options |= {"data": DATA.value, "checkpoint_every": GRID_STEPS.value}
        return harness.evaluate(harness.train("d2gan", f"digits/figure3_{name}", **options))["mode_score"]

    weights = harness.size(_WEIGHTS, _WEIGHTS[:1])
    scores = [[mode_score(f"{a}_{b}", alpha=a, beta=b) for b in weights] for a in weights]
    baseline = mode_score("gan", objective="gan")
    figure = Figure((9, 3.5), layout="tight")
    left, right = figure.subplots(1, 2)
    left.hist([score for row in scores for score in row], 18, (1, 10), label="D2GAN")
    left.axvspan(8, 9, color="silver", zorder=0, label="most published D2GAN runs")
    left.axvline(baseline, color="crimson", label="GAN")
    left.set(xlabel="MODE score", ylabel="runs")
    for alpha, row in zip(weights, scores, strict=True):
        right.plot(weights, row, "o-", label=f"α = {alpha}")
    right.set(xlabel="β", ylabel="MODE score")
    left.margins(y=0.5), right.margins(y=0.3)
    left.legend(loc="upper left"), right.legend(loc="upper left", ncols=2)
    harness.save(figure, "d2gan_figure3.png")
    title = f"Figure 3: MODE score after {GRID_STEPS.value} steps (GAN: {baseline:.2f}; published: 8 to 9)"
    rows = [[f"α = {alpha}", *row] for alpha, row in zip(weights, scores, strict=True)]
    harness.table(title, ["", *(f"β = {beta}" for beta in weights)], rows)


def table1() -> None:
    rows = []
    for name, objective, recipe in (
        ("DCGAN", "gan", "paper"),
        ("D2GAN", "d2gan", "paper"),
        ("D2GAN", "d2gan", "tuned"),
    ):
        options = {"preset": "mnist1k", "data": DATA.value, "objective": objective, "recipe": recipe}
        runs = [
            harness.train("d2gan", f"digits/table1_{objective}_{recipe}_{seed}", seed=seed, **options)
            for seed in range(harness.SEEDS.value)
        ]
        modes, kl = ([harness.evaluate(run)[key] for run in runs] for key in ("modes", "reverse_kl"))
        rows.append([f"{name}, {recipe} recipe", harness.spread(modes, 1), harness.spread(kl)])
    harness.table("Table 1: MNIST-1K, 25,600 samples", ["", "Modes", "Reverse KL"], [*_TABLE_1, *rows])


if __name__ == "__main__":
    harness.run({"figure3": figure3, "table1": table1})
