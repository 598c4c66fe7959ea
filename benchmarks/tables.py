"""Our table synthesiser beside CTGAN, both with their defaults and judged by the same report.

python -m benchmarks.tables --train=TRAIN.csv --test=TEST.csv --target=COLUMN [--seeds=N] [--ctgan_epochs=N]

CTGAN comes with the `ctgan` extra, and is left out without it. Times are CPU seconds to train and to draw
as many rows as TRAIN has. Utility is the test AUC for `--target` of boosted trees trained on those rows.
"""

import importlib.metadata
import importlib.util
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from absl import flags
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from benchmarks import harness
from zoo.kinds.table import Table, read_table
from zoo.metrics.report import row_report

TRAIN = flags.DEFINE_string("train", None, "The table to learn from.", required=True)
TEST = flags.DEFINE_string("test", None, "Other real rows with the same columns.", required=True)
TARGET = flags.DEFINE_string("target", None, "The column of classes that utility predicts.", required=True)
EPOCHS = flags.DEFINE_integer("ctgan_epochs", 300, "CTGAN's epochs. 300 is its own default.", lower_bound=1)

_FIGURES = ("detection", "shape_error", "dependence_error", "nearer_to_training", "missed_modes")


def ours(table: Table, real: np.ndarray, seed: int, output: Path) -> None:
    """Trains and samples as a user would."""
    run = harness.train(
        "d2gan", str(output.with_suffix("").absolute()), preset="table", data=TRAIN.value, seed=seed
    )
    harness.command("sample", model=run, count=len(real), seed=seed, output=output)


def ctgan(table: Table, real: np.ndarray, seed: int, output: Path) -> None:
    """CTGAN takes no missing numbers, so they get the median. Its rows are rounded and clipped like ours."""
    import pandas as pd
    from ctgan import CTGAN

    names, discrete = table.legend.names, np.array(table.categories) > 0
    frame = pd.DataFrame(
        np.where(np.isnan(real), np.where(discrete, -1, np.nanmedian(real, 0)), real), None, names
    )
    model = CTGAN(epochs=EPOCHS.value)
    model.set_random_state(seed)
    model.fit(frame.astype(float), frame.columns[discrete].tolist())
    drawn = model.sample(len(real)).to_numpy(np.float32)
    table.write([np.where(discrete & (drawn < 0), np.nan, drawn)], output, len(drawn))


def utility(table: Table, rows: np.ndarray, test: np.ndarray) -> float:
    """The AUC on `test` of a classifier that is trained on `rows`, averaged over the classes."""
    target = list(table.legend.names).index(str(table.label_column))
    rows, test = (x[~np.isnan(x[:, target])] for x in (rows, test))
    categorical = np.delete([0 < size < 255 for size in table.categories], target)
    trees = HistGradientBoostingClassifier(categorical_features=categorical, random_state=0)
    trees.fit(np.delete(rows, target, 1), rows[:, target])
    scores = dict(zip(trees.classes_, trees.predict_proba(np.delete(test, target, 1)).T, strict=True))
    each = [
        roc_auc_score(test[:, target] == c, scores.get(c, np.zeros(len(test))))
        for c in np.unique(test[:, target])
    ]
    return float(np.mean(each))


def _seconds(make: Callable[[Path], None], output: Path) -> float:
    """The CPU time of making `output`, which is kept beside it for the next call."""
    record = output.with_suffix(".seconds")
    if not record.exists():
        output.parent.mkdir(parents=True, exist_ok=True)
        start = time.process_time()
        make(output)
        record.write_text(str(time.process_time() - start))
    return float(record.read_text())


def compare() -> None:
    """Prints a line for real rows, and one for each synthesiser."""
    frame = read_table(TRAIN.value)
    table = Table(TARGET.value).learnt_from(frame)
    real, test = table.examples(frame), table.examples(read_table(TEST.value))
    makers = {"D2GAN": ours}
    if importlib.util.find_spec("ctgan"):
        makers[f"CTGAN {importlib.metadata.version('ctgan')}, {EPOCHS.value} epochs"] = ctgan
    lines = []
    for name, make in makers.items():
        runs = []
        for seed in range(harness.SEEDS.value):
            output = harness.path(
                f"tables/{Path(TRAIN.value).stem}_{''.join(filter(str.isalnum, name))}_{seed}.csv"
            )
            seconds = _seconds(partial(make, table, real, seed), output)
            drawn = table.examples(read_table(output))
            report = row_report(real, drawn, test, table.legend)
            runs.append([seconds, utility(table, drawn, test), *(report[figure] for figure in _FIGURES)])
        lines.append([name, *map(harness.spread, np.transpose(runs))])
    first = [
        "Real rows",
        None,
        utility(table, real, test),
        *(report[f"{figure}_real"] for figure in _FIGURES),
    ]
    title = f"{Path(TRAIN.value).name}, {len(real):,} rows, {harness.SEEDS.value} seed(s)"
    harness.table(title, ["", "CPU seconds", "utility", *_FIGURES], [first, *lines])


if __name__ == "__main__":
    harness.run({"compare": compare})
