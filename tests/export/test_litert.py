import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import export
import zoo
from export import builtin_ops, half_precision
from tests.export.shelf import (
    DETECTOR,
    IMAGE_CLASSIFIER,
    IMAGE_PBN,
    POINTS,
    VECTOR_PBN,
    generator,
    inputs_for,
)
from zoo.core.examples import Examples


def runner(path, signature="serving_default"):
    """Takes and gives batches. This runtime has none of TensorFlow's ops, so only built-in ones load."""
    run = Interpreter(str(path)).get_signature_runner(signature)

    def by_rows(**inputs):
        count = len(next(iter(inputs.values())))
        rows = [run(**{key: np.asarray(x)[i : i + 1] for key, x in inputs.items()}) for i in range(count)]
        return {key: np.concatenate([row[key] for row in rows]) for key in rows[0]}

    return by_rows


@pytest.mark.slow_cases("mixture")
@pytest.mark.parametrize("name", [IMAGE_CLASSIFIER, IMAGE_PBN, "mixture", DETECTOR])
def test_a_recogniser_answers_as_the_model_does(shelf, command, tmp_path, name):
    (line,) = command("export", f"--model={shelf.saved(name)}", f"--export_dir={tmp_path}", "--format=litert")
    assert line == {"path": str(tmp_path / "1/model.tflite")}
    model, run = shelf.model(name), runner(line["path"])
    assert (tmp_path / "1/classes.txt").read_text(encoding="utf-8").splitlines() == list(model.classes)
    x = inputs_for(model, 6, seed=1)
    x[1], x[2] = 0.001 * x[1], 0
    found, expected = run(inputs=x), model.answer(tf.constant(x))
    for key in expected.keys() - {"label"}:
        np.testing.assert_allclose(np.float64(found[key]), np.float64(expected[key]), 1e-3, 1e-3, err_msg=key)
    x[0].flat[3] = np.nan
    spoilt = run(inputs=x[:1])
    assert not spoilt["converged"].any()
    assert all(np.isfinite(output).all() for output in spoilt.values())


def test_a_generator_of_points_equals_the_model(shelf, tmp_path):
    model = shelf.model(POINTS)
    z = inputs_for(model, 50)
    found = runner(export.export_litert(model, tmp_path))(z=z)
    np.testing.assert_allclose(found["sample"], model(z), atol=1e-4)
    assert [path.name for path in (tmp_path / "1").iterdir()] == ["model.tflite"]


def test_a_conditional_generator_draws_the_class_that_is_asked_for(tmp_path):
    model = generator("mnist", classes=("a", "b", "c"))
    for average in model.averages:
        average.assign(3 * average)
    path, z = export.export_litert(model, tmp_path), inputs_for(model, 12)
    free = runner(path)(z=z)
    np.testing.assert_allclose(np.int32(free["sample"]), model(z), rtol=0, atol=1)
    # The last element of the noise picks among three classes of equal rates.
    np.testing.assert_array_equal(free["label"], np.digitize(z[:, -1], [-0.4307, 0.4307]))
    asked = runner(path, "with_label")(z=z[:3], label=np.int32([2, 3, -1]))
    assert asked["converged"].tolist() == [True, False, True]
    assert asked["label"][0] == 2 != free["label"][0]
    z[0, -1] = 3
    np.testing.assert_allclose(np.int32(asked["sample"][[0, 2]]), model(z[[0, 2]]), rtol=0, atol=1)
    assert not asked["sample"][1].any()


def test_only_matrices_that_survive_rounding_become_float16(tmp_path):
    def fitted(x):
        model = zoo.PBN.from_preset("vectors", classes="ab", example_shape=(400,), widths=(128,))
        model.adapt(Examples.of(x, np.arange(len(x)) % 2))
        return model

    rng = np.random.default_rng(0)
    noise = rng.normal(size=(1500, 400))
    assert [matrix.shape for matrix in half_precision.roundable_matrices(fitted(noise))] == [(272, 400)]
    # A row of the matrix must now cancel five large factors to many digits.
    collinear = fitted(rng.normal(size=(1500, 5)) @ rng.normal(size=(5, 400)) + 1e-3 * noise)
    assert export.export_litert(collinear, tmp_path).stat().st_size > 4 * 400 * 400


def test_a_file_that_answers_differently_is_not_published(shelf, tmp_path, monkeypatch):
    monkeypatch.setitem(builtin_ops._STAND_INS, "Sqrt", lambda x, _: x**0.49)
    with pytest.raises(zoo.InputError, match=r"another .* than the model"):
        export.export_litert(shelf.model(VECTOR_PBN), tmp_path)
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_exported_says_why(shelf, tmp_path):
    def classifier(activation, classes="ab"):
        return zoo.Classifier(
            keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, activation)]), classes
        )

    refusals = {
        "no built-in op for BesselI0e": classifier(tf.math.bessel_i0e),
        "one class a line": classifier(None, ["a", "b\nc"]),
        "table's columns": shelf.model("d2gan-table-tuned"),
    }
    for message, model in refusals.items():
        with pytest.raises(zoo.InputError, match=message):
            export.export_litert(model, tmp_path)
    assert not list(tmp_path.iterdir())
    (tmp_path / "1").mkdir()
    (tmp_path / "1/saved_model.pb").touch()
    with pytest.raises(zoo.InputError, match="holds SavedModels"):
        export.export_litert(shelf.model(POINTS), tmp_path)
