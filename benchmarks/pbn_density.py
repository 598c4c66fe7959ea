"""The PBN as a density: one class, and what its likelihood adds to the same network without one.

python -m benchmarks.pbn_density --data=SPEECH_COMMANDS [--mnist=mnist.npz] [one_word rejection ...]
"""

import numpy as np
from absl import flags

import zoo
from benchmarks import harness, speech
from zoo import metrics
from zoo.core.examples import Examples
from zoo.keyed import Keys
from zoo.recognition import evaluation

MNIST = flags.DEFINE_string("mnist", None, "mnist.npz, for the parts on digits.")
PAIR = flags.DEFINE_string("pair", None, "A PBN of no and go. Without it, one is trained.")


def _train(name: str, classes: str, **options: object) -> str:
    return harness.train(
        "pbn", f"density/{name}", preset="speech", data=speech.DATA.value, classes=classes, **options
    )


def _pair() -> zoo.PBN:
    return zoo.load(PAIR.value or _train("no_go", "no,go"))


def _other_words(known: tuple[str, ...]) -> Examples:
    return speech.dataset(
        tuple(word for word in ",".join(speech.pairs()).split(",") if word not in known)
    ).test


def _dithered(model: zoo.PBN, x: np.ndarray) -> float:
    dithered = model.preprocessor.augmenter.dither(model.as_batch(x), Keys.for_rows(0, len(x)))
    answer = model.answer(dithered)
    return float(np.mean(answer["log_likelihood"][answer["converged"]]))


def likelihood() -> None:
    model = _pair()
    test = speech.dataset(model.classes).test
    row = [_dithered(model, test.array()), evaluation.evaluate(model, test)["accuracy"]]
    harness.table("no–go, test speakers", ["Log-likelihood, dithered", "Accuracy"], [row])


def one_word() -> None:
    model = zoo.load(_train("bird", "bird"))
    own, other = (
        evaluation.answers(model, x) for x in (speech.dataset(("bird",)).test, _other_words(("bird",)))
    )
    aurocs = [metrics.auroc(own[key], other[key]) for key in ("in_set_score", "log_likelihood")]
    header = ["AUROC", "By likelihood alone", "Own word in set", "Other words let in"]
    harness.table('"bird" as normal', header, [[*aurocs, own["in_set"].mean(), other["in_set"].mean()]])


def rejection() -> None:
    """The same weights, with and without the likelihood's part in the score."""
    model, rng = _pair(), np.random.default_rng(0)
    own = speech.dataset(model.classes).test.array()
    strangers = {
        "Other words": _other_words(model.classes).array(),
        "Its own words, frames shuffled in fives": own[:, np.argsort(np.arange(45) // 5 + rng.random(45))],
    }

    def scores(x: np.ndarray) -> tuple[np.ndarray, ...]:
        return model.answer(x)["in_set_score"], np.max(model.evidence(model.as_batch(x)), axis=1)

    rows = [[name, *map(metrics.auroc, scores(own), scores(x), strict=True)] for name, x in strangers.items()]
    harness.table("AUROC of rejection", ["Against", "PBN", "Its outputs alone"], rows)


def few_clips() -> None:
    """A PBN, and the same network after its pretraining alone."""
    test, rows = speech.dataset(("no", "go")).test, []
    options = {"train_per_class": 20, "validation_per_class": 10, "pretrain_steps": 1000}
    for name, steps in (("PBN", 500), ("Without the likelihood", 0)):
        runs = [
            _train(f"few_{steps}_{seed}", "no,go", steps=steps, seed=seed, **options)
            for seed in range(harness.SEEDS.value)
        ]
        rows.append(
            [name, harness.spread([evaluation.evaluate(zoo.load(run), test)["accuracy"] for run in runs])]
        )
    harness.table("no–go from 20 clips a word", ["", "Accuracy"], rows)


def new_class() -> None:
    """A third word is learnt by itself, and joins no–go in a bank. Neither member is retrained."""
    bank = zoo.Bank([_pair(), zoo.load(_train("bird", "bird"))])
    data = speech.dataset(bank.classes)
    bank.finalize(data.validation)
    figures = evaluation.evaluate(bank, data.test)
    by_outputs = np.argmax(bank.evidence(bank.as_batch(data.test.array())), axis=1) == data.test.labels
    row = [figures["accuracy"], figures["accuracy_by_likelihood"], by_outputs.mean()]
    harness.table("Accuracy on no, go and bird", ["Bank", "Likelihoods alone", "Outputs alone"], [row])


def one_digit() -> None:
    rows = []
    with np.load(MNIST.value) as arrays:
        x, y, x_test, y_test = (arrays[name] for name in ("x_train", "y_train", "x_test", "y_test"))
    for digit in range(harness.size(10, 1)):
        model = zoo.PBN.from_preset("mnist")
        model.fit(x[y == digit], verbose=0)
        score, kept = (model.answer(x_test[:3000])[key].numpy() for key in ("in_set_score", "in_set"))
        own = y_test[:3000] == digit
        rows.append([digit, metrics.auroc(score[own], score[~own]), kept[own].mean()])
    harness.table(
        "One digit as normal", ["Digit", "AUROC", "In set"], [*rows, ["Mean", *np.mean(rows, 0)[1:]]]
    )


def bits_a_pixel() -> None:
    model = zoo.load(harness.train("pbn", "density/mnist", preset="mnist", data=MNIST.value))
    with np.load(MNIST.value) as arrays:
        nats = _dithered(model, arrays["x_test"][:2000])
    harness.table("MNIST, dithered", ["Nats", "Bits a pixel"], [[nats, -nats / 784 / np.log(2)]])


if __name__ == "__main__":
    parts = (likelihood, one_word, rejection, few_clips, new_class, one_digit, bits_a_pixel)
    harness.run({part.__name__: part for part in parts})
