import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.zoo.data.media import load_dataset
from trainers import cli
from zoo.core.errors import InputError
from zoo.data.inputs import read_inputs
from zoo.kinds import Table, Vectors


def people(count, seed):
    rng = np.random.default_rng(seed)
    sex = rng.choice(["f", "m"], count)
    height = np.round(rng.normal(165 + 12 * (sex == "m"), 5), 1)
    names = [f"P{seed}-{n}" for n in range(count)]
    return pd.DataFrame(
        {"who": names, "height (cm)": height, "sex": sex, "sample": rng.integers(0, 5, count)}
    )


@pytest.fixture
def path(tmp_path):
    people(300, 0).to_csv(tmp_path / "people.csv", index=False)
    return str(tmp_path / "people.csv")


def test_a_source_teaches_the_table_its_columns_and_says_so(path, caplog, monkeypatch):
    monkeypatch.setattr("logging.Logger.isEnabledFor", lambda *_: True)
    monkeypatch.setattr("zoo.kinds.table.table.logger.handlers", [caplog.handler])
    dataset = load_dataset(path, Table("SEX", keep_label=False), labelled=True, resize=True)
    assert "left out (an identifier" in caplog.text and "the label, 2 categories" in caplog.text
    table, train = dataset.preprocessor, dataset.train
    assert (dataset.classes, table.categories, table.label_element) == (("f", "m"), (0, 0), None)
    real = people(300, 0).iloc[train.rows]
    assert table.for_user(train.array())["height (cm)"].tolist() == real["height (cm)"].tolist()
    assert train.labels.tolist() == (real["sex"] == "m").tolist()
    assert [len(batch.names) for batch in read_inputs([path], table, 200)] == [200, 100]


def test_other_kinds_refuse_a_table_and_a_table_refuses_arrays(path, tmp_path):
    with pytest.raises(InputError, match="set `preset` to table"):
        load_dataset(path, Vectors(()), labelled=False, resize=True)
    np.save(tmp_path / "x.npy", np.ones((20, 2)))
    with pytest.raises(InputError, match="takes tables"):
        load_dataset(str(tmp_path / "x.npy"), Table(), labelled=False, resize=True)


@pytest.mark.parametrize("ending", Table.output_endings)
def test_a_stored_table_writes_the_rows_that_it_read(tmp_path, ending, monkeypatch):
    monkeypatch.setattr("zoo.kinds.table.writing._ROWS_AT_ONCE", 20)
    frame = people(50, 0)
    config = json.dumps(keras.saving.serialize_keras_object(Table("sex").learnt_from(frame)))
    table = keras.saving.deserialize_keras_object(json.loads(config))
    assert (table.label_element, table.classes) == (1, ("f", "m"))
    table.write(np.array_split(table.examples(frame), 3), out := tmp_path / f"out{ending}", 50)
    back = pd.read_parquet(out) if ending == ".parquet" else pd.read_csv(out, sep=None, engine="python")
    pd.testing.assert_frame_equal(back, frame.drop(columns="who"), check_dtype=False)


def test_quantized_rows_are_the_rows_that_a_user_gets():
    table = Table().learnt_from(people(50, 0))
    x = table.examples(people(50, 0)) + np.random.default_rng(0).normal(0, [3, 0, 2], (50, 3)).astype(
        "float32"
    )
    x[0] = np.nan
    np.testing.assert_array_equal(table.quantize(x), table.examples(table.for_user(x)))


def test_a_saved_model_serves_columns_by_name(tmp_path):
    frame = people(50, 0)
    table = Table().learnt_from(frame)
    serve = tf.function(
        table.served_outputs, input_signature=[tf.TensorSpec([None, 3], name="x")], autograph=False
    )
    tf.saved_model.save(tf.Module(), str(tmp_path), serve)
    served = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](
        tf.constant(table.examples(frame))
    )
    assert served["height (cm)"].numpy().tolist() == frame["height (cm)"].tolist()
    assert served["sample_"].numpy().tolist() == frame["sample"].tolist()


def test_compare_names_the_category_that_another_table_lacks(path, tmp_path, capsys):
    other = people(600, 1)
    other[other["sex"] == "m"].drop(columns="who").to_parquet(tmp_path / "other.parquet")
    people(200, 2).to_csv(tmp_path / "test.tsv", sep="\t", index=False)
    options = [f"--held_out={tmp_path}/test.tsv", f"--picture={tmp_path}/both.png"]
    cli.main(["compare", *options, path, str(tmp_path / "other.parquet")])
    report = json.loads(capsys.readouterr().out)
    assert (report["missed"][0]["column"], report["missed"][0]["category"]) == ("sex", "f")
    assert report["columns"]["sex"]["distance"] == pytest.approx((people(300, 0)["sex"] == "f").mean())
    assert report["detection"] > 0.65 > report["detection_real"]
    assert (tmp_path / "both.png").stat().st_size > 10_000


def test_compare_tells_points_apart_far_from_the_origin(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for name, spread in (("real", 0.02), ("narrow", 0.005)):
        np.save(tmp_path / f"{name}.npy", rng.normal([-74, 41], spread, (400, 2)))
    cli.main(["compare", str(tmp_path / "real.npy"), str(tmp_path / "narrow.npy")])
    report = json.loads(capsys.readouterr().out)
    assert report["symmetric_kl"] > 0.5 and report["detection"] > 0.8
