"""Classes from a source's labels or a table's column, through `zoo train d2gan` and `zoo sample`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.zoo.data import media
from zoo.d2gan.presets import PRESETS

BRIEF = ("--steps=2", "--eval_every=0", "--batch_size=8", "--width=2")


@pytest.fixture(autouse=True)
def without_compiling_or_refitting(monkeypatch):
    for name in ("ring", "table"):
        monkeypatch.setitem(PRESETS[name], "tuned", replace(PRESETS[name]["tuned"], xla=False, refit_steps=0))


def test_a_tables_flags_decide_the_columns_and_the_class_that_is_drawn(command, tmp_path):
    rng = np.random.default_rng(0)
    outcome = rng.choice(["fine", "fraud", None], 200, p=[0.8, 0.1, 0.1])
    amount = rng.normal(np.where(outcome == "fraud", 900, 50), 5).round(2)
    frame = pd.DataFrame(
        {"note": 1, "region": rng.integers(30, size=200), "amount": amount, "outcome": outcome}
    )
    frame.to_csv(data := tmp_path / "rows.csv", index=False)
    flags = "--label_column=outcome", "--categorical=region", "--ignore=note"
    command(
        "train", "d2gan", "--preset=table", f"--data={data}", f"--model_dir={tmp_path}/run", *flags, *BRIEF
    )
    command(
        "sample", f"--model={tmp_path}/run", "--label=fraud", "--count=50", f"--output={tmp_path}/drawn.csv"
    )

    drawn, model = pd.read_csv(tmp_path / "drawn.csv"), zoo.load(tmp_path / "run")
    assert list(drawn) == ["region", "amount", "outcome"]
    assert set(drawn.outcome) == {"fraud"}
    assert drawn.amount.between(880, 920).all()
    assert model.preprocessor.categories[0] == frame.region.nunique()
    assert model.sample(2000).outcome.isna().mean() == pytest.approx(frame.outcome.isna().mean(), abs=0.03)


@pytest.mark.slow
def test_class_folders_condition_an_image_generator_unless_that_is_turned_off(command, tmp_path):
    for index in range(40):
        image = np.full((8, 8), index, np.uint8)
        media.save_image(tmp_path / "pets" / ("cat", "dog")[index % 2] / f"{index}.png", image)
    for flag, classes in (("--conditional", ("cat", "dog")), ("--noconditional", ())):
        source = "--preset=images", f"--data={tmp_path}/pets", "--precision=float32"
        command("train", "d2gan", *source, flag, f"--model_dir={tmp_path / flag}", *BRIEF)
        assert zoo.load(tmp_path / flag).classes == classes
