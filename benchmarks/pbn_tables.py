"""The PBN on tables: novelty detection, its speed, and classification.

python -m benchmarks.pbn_tables --novelty=FOLDER --adult=FOLDER [novelty contaminated rate adult few_rows]

The first folder holds .npz files with the arrays `normal`, `test` and `is_novel`, and the second
adult_train.csv and adult_test.csv.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import zoo
from benchmarks import harness
from zoo import metrics
from zoo.core.feeding import Batch

NOVELTY = flags.DEFINE_string("novelty", None, "A folder of tables with novelties.")
ADULT = flags.DEFINE_string("adult", None, "The folder of the census table.")

Score = Callable[[np.ndarray], np.ndarray]


def _pbn(normal: np.ndarray, seed: int) -> Score:
    model = zoo.PBN.from_preset("vectors", seed=seed)
    model.fit(normal, verbose=0)
    return lambda x: model.answer(x)["in_set_score"].numpy() - model.calibration.threshold.numpy()


def _neighbours(normal: np.ndarray, _: int) -> Score:
    scaler = StandardScaler().fit(normal)
    index = NearestNeighbors(n_neighbors=5).fit(scaler.transform(normal))
    return lambda x: -index.kneighbors(scaler.transform(x))[0].mean(axis=1)


def _forest(normal: np.ndarray, seed: int) -> Score:
    return IsolationForest(random_state=seed).fit(normal).score_samples


DETECTORS = {"PBN": _pbn, "5 neighbours": _neighbours, "Isolation forest": _forest}


def _tables(share: float) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Novelties move from the test rows until they are `share` of the training rows, or half are gone."""
    for path in sorted(Path(NOVELTY.value).glob("*.npz")):
        with np.load(path) as arrays:
            normal, test, is_novel = arrays["normal"], arrays["test"], arrays["is_novel"].astype(bool)
        novel = np.random.default_rng(0).permutation(test[is_novel])
        moved = min(round(len(normal) * share / (1 - share)), len(novel) // 2)
        yield path.stem, np.r_[normal, novel[:moved]], test[~is_novel], novel[moved:]


def _compare(title: str, share: float) -> None:
    rows = []
    for name, train, normal, novel in _tables(share):
        aurocs, kept = np.zeros((harness.SEEDS.value, len(DETECTORS))), []
        for seed, column in np.ndindex(aurocs.shape):
            score = list(DETECTORS.values())[column](train, seed)
            aurocs[seed, column] = metrics.auroc(of_normal := score(normal), score(novel))
            kept += [np.mean(of_normal >= 0)] * (column == 0)
        rows.append([name, *aurocs.mean(axis=0), np.mean(kept)])
    means = ["Mean", *np.mean([row[1:] for row in rows], axis=0)]
    harness.table(title, ["Table", *DETECTORS, "Normal rows in set"], [*rows, means])


def novelty() -> None:
    _compare("AUROC", 0)


def contaminated() -> None:
    _compare("AUROC with 3% novelties among the training rows", 0.03)


def _cpu_seconds(function: Callable[..., object], *arguments: object) -> tuple[object, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def rate() -> None:
    """Ten correlated clusters in 30 columns."""
    rng, count = np.random.default_rng(0), harness.size(100_000, 500)
    x = 2 * rng.normal(size=(10, 30))[rng.integers(10, size=count + count // 5)]
    x += rng.normal(size=x.shape) @ rng.normal(size=(30, 30)) / 4
    rows = []
    for name in ("PBN", "5 neighbours"):
        score, training = _cpu_seconds(DETECTORS[name], x[:count], 0)
        _cpu_seconds(score, x[:1000])
        rows.append([name, training, len(x[count:]) / _cpu_seconds(score, x[count:])[1]])
    harness.table(
        f"After {count:,} rows of 30 columns", ["", "CPU seconds to train", "Rows a CPU second"], rows
    )


def adult() -> None:
    train, test = (Path(ADULT.value) / f"adult_{part}.csv" for part in ("train", "test"))
    rows = []
    for seed in range(harness.SEEDS.value):
        run = harness.train(
            "pbn", f"adult_{seed}", preset="table", data=train, label_column="income", seed=seed
        )
        figures = harness.evaluate(run, data=str(test))
        rows.append([seed, *(figures[key] for key in ("auc", "balanced_accuracy", "in_set", "examples"))])
    harness.table("Adult's test rows", ["Seed", "AUC", "Balanced accuracy", "In set", "Rows"], rows)


def few_rows() -> None:
    """The table PBN beside its own network alone, which is the same model with its mixing at 0."""
    train, test = (pd.read_csv(Path(ADULT.value) / f"adult_{part}.csv") for part in ("train", "test"))
    rows = []
    for count in harness.size((40, 200, 1000, len(train)), (40,)):
        aucs = []
        for seed in range(harness.SEEDS.value):
            some = train.sample(count, random_state=seed)
            model = zoo.PBN.from_preset("table", label_column="income", seed=seed)
            model.fit(some, verbose=0)
            x, y, _ = model.convert(Batch(some))
            x_test, y_test, _ = model.convert(Batch(test))
            categorical = np.array(model.preprocessor.categories) > 0
            trees = HistGradientBoostingClassifier(categorical_features=categorical, random_state=seed)
            chances = [model.predict(x_test, 256, verbose=0)]
            model.mixing.assign(0)
            chances += [model.predict(x_test, 256, verbose=0), trees.fit(x, y).predict_proba(x_test)]
            aucs.append([metrics.auroc(p[y_test == 1, 1], p[y_test == 0, 1]) for p in chances])
        rows.append([count, *map(harness.spread, np.transpose(aucs))])
    harness.table("AUC on Adult", ["Training rows", "PBN", "Its network alone", "Boosted trees"], rows)


if __name__ == "__main__":
    harness.run({part.__name__: part for part in (novelty, contaminated, rate, adult, few_rows)})
