"""One class and tables, through the commands."""

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.zoo.data import media
from tests.zoo.pbn.test_mixture import shop


@pytest.fixture(scope="module")
def run(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("novelty")
    shop(400).to_csv(folder / "normal.csv", index=False)
    mixed = shop(200, seed=1).dropna().assign(is_novel=lambda rows: np.arange(len(rows)) % 2)
    mixed["weight"] += 40_000 * mixed["is_novel"]
    mixed.to_csv(folder / "mixed.csv", index=False)
    mixed[mixed["is_novel"] == 1].to_csv(folder / "novel.csv", index=False)
    command("train", "pbn", "--preset=table", f"--data={folder}/normal.csv", f"--model_dir={folder}/run")
    return folder, mixed


def test_predict_flags_rows_in_order_and_says_why(command, run):
    folder, mixed = run
    lines = command("predict", f"--model={folder}/run", folder / "mixed.csv")
    assert np.mean([line["in_set"] for line in lines] != mixed["is_novel"]) > 0.93
    assert all(("unlikely_columns" in line) != line["in_set"] and "label" not in line for line in lines)
    assert np.mean(["weight" in line["unlikely_columns"] for line in lines[1::2]]) > 0.9


def test_evaluate_takes_novelties_by_a_column_or_as_a_source(command, run):
    folder, mixed = run
    model = f"--model={folder}/run"
    (by_column,) = command("evaluate", model, f"--data={folder}/mixed.csv", "--label_column=is_novel")
    (by_source,) = command("evaluate", model, f"--novelties={folder}/novel.csv")
    for figures in (by_column, by_source):
        assert figures["out_of_set_examples"] == mixed["is_novel"].sum()
        assert figures["out_of_set_auroc"] > 0.98
        assert "accuracy" not in figures
    (all_normal,) = command("evaluate", model, f"--data={folder}/mixed.csv")
    assert all_normal["examples"] == len(mixed)
    with pytest.raises(SystemExit):
        command("evaluate", model, f"--data={folder}/mixed.csv", "--label_column=size")


def test_the_export_takes_a_tables_own_columns(command, run):
    folder, mixed = run
    (line,) = command("export", f"--model={folder}/run", f"--export_dir={folder}/served")
    rows = mixed[:4].assign(size=["S", "XXL", "", "L"], weight=[np.nan, 6e4, 7e4, 1e9])
    cells = {"height__cm_": rows["Height (cm)"], "size": rows["size"], "weight": rows["weight"]}
    loaded, model = tf.saved_model.load(line["path"]), zoo.load(folder / "run")
    served = loaded.signatures["from_columns"](**{k: tf.constant(v.to_numpy()) for k, v in cells.items()})
    np.testing.assert_allclose(served["in_set_score"], model.answer(rows)["in_set_score"], rtol=1e-3)
    explained = loaded.signatures["explain"](tf.constant(model.preprocessor.examples(rows)))
    assert explained["unlikeliest_column"].numpy()[[1, 3]].tolist() == [b"size", b"weight"]


def test_a_table_is_classified_by_its_label_column_which_new_rows_need_not_have(command, tmp_path):
    shop(400).to_csv(tmp_path / "rows.csv", index=False)
    (new := shop(100, seed=1)).drop(columns="size").to_csv(tmp_path / "new.csv", index=False)
    flags = ["--preset=table", "--label_column=size", "--steps=50", "--eval_every=0"]
    command("train", "pbn", *flags, f"--data={tmp_path}/rows.csv", f"--model_dir={tmp_path}/run")
    lines = command("predict", f"--model={tmp_path}/run", tmp_path / "new.csv")
    assert np.mean([line["label"] for line in lines] == new["size"]) > 0.9


def test_a_folder_of_one_sound_is_told_from_another(command, tmp_path):
    rng = np.random.default_rng(0)
    for name, count in (("hum", 30), ("hiss", 6)):
        (tmp_path / "clips" / name).mkdir(parents=True)
        for number in range(count):
            sound = media.word(rng.uniform(140, 160)) if name == "hum" else rng.normal(0, 0.1, 16_000)
            media.save_audio(tmp_path / f"clips/{name}/{number}.wav", sound)
    flags = ["--preset=speech", "--widths=4,4", "--pretrain_steps=20", "--steps=2", "--batch_size=16"]
    command("train", "pbn", *flags, f"--data={tmp_path}/clips/hum", f"--model_dir={tmp_path}/run")
    (figures,) = command("evaluate", f"--model={tmp_path}/run", f"--data={tmp_path}/clips")
    assert (figures["out_of_set_examples"], figures["out_of_set_auroc"]) == (6, 1)
