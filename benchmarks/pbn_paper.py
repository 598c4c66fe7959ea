"""The PBN paper's Table I and Figures 2 to 5, for both recipes, and the trade that C makes.

python -m benchmarks.pbn_paper --data=SPEECH_COMMANDS [table1 figures2_3 figure4 figure5 trade]
"""

from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure

import zoo
from benchmarks import harness, speech
from zoo.data.dataset import Dataset
from zoo.pbn.bank import MIXING_CONSTANTS

SPLIT = flags.DEFINE_enum("split", "speaker", ["speaker", "random"], "The paper's split is random.")
RECIPES = flags.DEFINE_list("recipes", ["paper", "tuned"], "The recipes to run.")

PAPER_ACCURACY = {"three,tree": (0.870, 0.881), "no,go": (0.874, 0.810), "bird,bed": (0.960, 0.946)}
PAPER_BANK_ERROR, PAPER_DNN_ERROR = 0.21, 0.129
SHOWN = 10


def split() -> dict[str, Any]:
    return {"split": SPLIT.value, "train_per_class": 500, "validation_per_class": 150}


def data(classes: str) -> Dataset:
    return speech.dataset(tuple(classes.split(",")), **split())


def trained(kind: str, name: str, recipe: str, classes: str, **options: Any) -> str:
    folder = f"pbn_paper/{SPLIT.value}/{recipe}/{name}_{classes.replace(',', '_')}"
    options |= {"preset": "speech", "recipe": recipe, "data": speech.DATA.value, "classes": classes}
    return harness.train(kind, folder, **options, **split())


def dnn(recipe: str, pair: str) -> str:
    """The PBN's network after pretraining alone."""
    return trained("pbn", "dnn", recipe, pair, steps=0)


def pbn(recipe: str, pair: str) -> str:
    return trained("pbn", "pbn", recipe, pair)


def table1() -> None:
    rows = []
    for pair in speech.pairs():
        ours = [harness.evaluate(run(r, pair))["accuracy"] for r in RECIPES.value for run in (dnn, pbn)]
        rows.append([pair.replace(",", "–"), *PAPER_ACCURACY.get(pair, (None, None)), *ours])
    header = [f"{source}: {net}" for source in ("Published", *RECIPES.value) for net in ("DNN", "PBN")]
    harness.table("Table I: test accuracy with 500 training clips a word", ["Pair", *header], rows)


def figures2_3() -> None:
    pair, rows = speech.pairs()[0], []
    test = data(pair).test
    x = test.take(np.linspace(0, len(test) - 1, min(100, len(test))).astype(int))
    for recipe in RECIPES.value:
        for number, run in ((2, dnn), (3, pbn)):
            model = zoo.load(run(recipe, pair))
            layers = [model.reconstruct(x, layer + 1) for layer in range(model.depth)]
            shown = np.linspace(0, len(x) - 1, SHOWN).astype(int)
            tiles = np.concatenate([row[shown] for row in (x, *layers)])
            harness.save(model.preprocessor.picture(tiles, columns=SHOWN), f"pbn_figure{number}_{recipe}.png")
            cells = [_reconstruction_error(rebuilt, x) for rebuilt in layers]
            rows.append([f"{recipe}: {run.__name__.upper()}", *cells, *[None] * (5 - len(cells))])
    title = "Figures 2 and 3: squared error over variance, by layer (and the share of rows that failed)"
    harness.table(title, ["Network", *"12345"], rows)


def _reconstruction_error(rebuilt: np.ndarray, x: np.ndarray) -> str:
    found = np.isfinite(rebuilt).all(axis=(1, 2))
    error = f"{np.mean((rebuilt - x)[found] ** 2) / x.var():.2f}" if found.any() else ""
    return error if found.all() else f"{error} ({1 - found.mean():.0%})".strip()


def figure4() -> None:
    words, rows = ",".join(speech.pairs()), []
    figure = Figure((9, 6), layout="tight")
    for recipe, (left, right) in zip(RECIPES.value, figure.subplots(2, 2), strict=False):
        classifier = trained("classifier", "classifier", recipe, words)
        run = harness.path(f"pbn_paper/{SPLIT.value}/{recipe}/mixture")
        members = ",".join(pbn(recipe, pair) for pair in speech.pairs())
        parts = {"models": members, "classifier": classifier, "data": speech.DATA.value}
        chosen = harness.command("combine", model_dir=run, **parts, **split())["mixing"]
        mixture = zoo.load(run)
        (members, outside), labels = mixture.scored(data(words).test, mixture.parts)
        logits = [mixture.mixed_logits(members, outside, m).numpy() for m in MIXING_CONSTANTS]
        errors = [np.mean(each.argmax(axis=1) != labels) for each in logits]
        figures = harness.evaluate(run)
        rows.append([recipe, 1 - figures["accuracy_by_likelihood"], errors[0], errors[-1], figures["error"]])

        shares = np.exp(logits[0] - np.logaddexp.reduce(logits[0], axis=1, keepdims=True))
        left.imshow(shares[np.argsort(labels)].T, cmap="Greys", aspect="auto", interpolation="nearest")
        left.set(title=f"{recipe}: the bank's probabilities", xlabel="test clips, by true class")
        left.set_yticks(range(len(mixture.classes)), mixture.classes)
        right.plot(MIXING_CONSTANTS, 100 * np.array(errors))
        right.axvline(chosen, color="grey", linestyle=":", label="chosen on validation data")
        right.set(xlabel="mixing constant (0 is the bank, 1 the DNN)", ylabel="test error, %")
        right.legend()
    harness.save(figure, "pbn_figure4.png")
    published = ["Published, with three–tree", PAPER_BANK_ERROR, None, PAPER_DNN_ERROR, None]
    header = ["", "Bank, by likelihood", "Bank, balanced", "DNN", "Mixture"]
    harness.table(f"Figure 4: error on {words}", header, [published, *rows])


def figure5() -> None:
    pair, rows = speech.pairs()[0], []
    train = data(pair).train
    real = train.take(np.random.default_rng(0).choice(len(train), SHOWN))
    for recipe in RECIPES.value:
        model = zoo.load(pbn(recipe, pair))
        tiles = np.concatenate([real, model.sample(2 * SHOWN)])
        harness.save(model.preprocessor.picture(tiles, columns=SHOWN), f"pbn_figure5_{recipe}.png")
        loud = np.mean(model.sample(harness.size(500, 4)).max(axis=(1, 2)) > train.array().max())
        efficiency = [each.sampling_efficiency() for each in (zoo.load(dnn(recipe, pair)), model)]
        rows.append([recipe, *efficiency, loud])
    header = ["", "Sampling efficiency, DNN", "PBN", "Samples louder than any training clip"]
    harness.table("Figure 5: the paper takes the sampling efficiency as 1", header, rows)


def trade() -> None:
    """Each C goes on from one pretrained network, with the tuned recipe."""
    start, values = dnn("tuned", "no,go"), harness.size((0, 0.5, 5, 50, 500), (5,))
    runs = [trained("pbn", f"c{c}", "tuned", "no,go", c=c, init_from=start, pretrain_steps=0) for c in values]
    rows = [
        [c, (f := harness.evaluate(run))["accuracy"], f["log_likelihood"]]
        for c, run in zip(values, runs, strict=True)
    ]
    figure = Figure((5, 3.5), layout="tight")
    axes = figure.subplots()
    axes.plot([row[2] for row in rows], [row[1] for row in rows], "o-")
    for c, accuracy, log_likelihood in rows:
        axes.annotate(f"C = {c}", (log_likelihood, accuracy), (6, 4), textcoords="offset points")
    axes.set(xlabel="test log-likelihood, nats", ylabel="test accuracy, no–go")
    axes.margins(0.2, 0.1)
    harness.save(figure, "pbn_trade.png")
    harness.table("The trade that C makes, on no–go", ["C", "Accuracy", "Log-likelihood"], rows)


if __name__ == "__main__":
    harness.run({part.__name__: part for part in (table1, figures2_3, figure4, figure5, trade)})
