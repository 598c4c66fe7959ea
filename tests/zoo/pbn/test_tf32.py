"""A PBN's values are right where float32 products are rounded, with nothing for the user to set."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import export
import zoo
from tests.export import shelf
from tests.zoo.data import media
from tests.zoo.pbn import tf32
from trainers import devices
from zoo.core import products


def traced(function, *inputs):
    return tf.nest.map_structure(np.asarray, tf.function(function, autograph=False)(*inputs))


def own_model():
    inputs = keras.Input((20,))
    hidden, first, _ = zoo.pbn.Dense(8, "truncated_gaussian")(inputs, likelihood=True)
    _, second, converged = zoo.pbn.Dense(3, prior="truncated_gaussian")(hidden, likelihood=True)
    return keras.Model(inputs, [first + second, converged])


X = np.random.default_rng(0).normal(size=(32, 20)).astype(np.float32)


def test_own_layers_keep_values_and_gradients_that_plain_products_lose():
    model = own_model()

    def run(x):
        with tf.GradientTape() as tape:
            value, converged = model(x)
        return converged, value, tape.gradient(value, model.trainable_weights[0])

    with products.without_tf32():
        _, value, gradient = traced(lambda x: run(x), X)
        with tf32.emulated():
            _, spoilt, _ = traced(lambda x: run(x), X)
    with tf32.emulated() as rounded:
        converged, found, found_gradient = traced(lambda x: run(x), X)
    assert np.abs(spoilt - value).max() > 1e-3
    assert rounded == [] and converged.all()
    np.testing.assert_allclose(found, value, atol=1e-4)
    np.testing.assert_allclose(found_gradient, gradient, atol=1e-3)


def test_keras_export_is_right_though_the_switch_was_off_when_it_was_written(tmp_path):
    model = own_model()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        with tf32.emulated() as rounded:
            model.export(tmp_path, verbose=False)
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(True)
    loaded = tf.saved_model.load(tmp_path)
    value, converged = loaded.serve(X)
    assert rounded == [] and np.all(converged)
    np.testing.assert_allclose(value, model(X)[0], atol=1e-4)


@pytest.mark.parametrize("name", ["speech", "mnist"])
def test_a_training_step_has_no_product_to_round(name):
    model = shelf.pbn(name)
    model.compile()
    x = shelf.inputs_for(model, 4)
    with tf32.emulated() as rounded:
        tf.function(model.train_step, autograph=False).get_concrete_function(
            (tf.constant(x), tf.range(4) % 2)
        )
    # TensorFlow also traces the gradient for a fitted reference's root, which nothing uses.
    assert [name for name in rounded if "/triangular_solve" not in name] == []


@pytest.mark.slow
def test_the_commands_export_is_right(tmp_path):
    model = shelf.build("bank")
    x = shelf.inputs_for(model, 4)
    with devices.products_for("export"):
        expected = model.answer(x)["log_likelihood"]
        with tf32.emulated() as rounded:
            served = tf.saved_model.load(export.export_saved_model(model, tmp_path))
    assert rounded == []
    np.testing.assert_allclose(
        served.signatures["serving_default"](inputs=x)["log_likelihood"], expected, 1e-5
    )


def test_a_graph_traced_without_tf32_is_not_used_with_it():
    model = shelf.pbn()
    x = shelf.inputs_for(model, 4)
    with model.products():
        model.answer(x)
    model.answer(x)
    graph = model.graph(model.answer_batch).get_concrete_function(tf.constant(x)).graph
    assert {op.outputs[0].dtype for op in graph.get_operations() if tf32.is_product(op.type)} == {tf.float64}


@pytest.mark.parametrize(
    ("gpus", "in_a_graph", "in_float32"), [([], False, True), ([], True, False), (["GPU:0"], False, False)]
)
def test_only_an_answer_on_a_cpu_multiplies_in_float32(monkeypatch, gpus, in_a_graph, in_float32):
    model = shelf.pbn()
    x = shelf.inputs_for(model, 4)
    model.forget_graphs()
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: gpus)
    with tf32.emulated() as rounded:
        traced(model.answer, x) if in_a_graph else model.answer(x)
    assert bool(rounded) == in_float32


def test_tf32_stays_off_until_the_last_of_overlapping_blocks_ends():
    first, second = products.without_tf32(), products.without_tf32()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    meanwhile = products.in_float32()
    second.__exit__(None, None, None)
    assert meanwhile and not products.in_float32()
    assert tf.config.experimental.tensor_float_32_execution_enabled()


def test_the_front_end_is_right():
    front_end, sound = zoo.kinds.LogMel(), media.word()[None]
    with tf32.emulated():
        np.testing.assert_allclose(traced(front_end.call, sound), front_end(sound), atol=1e-5)


@pytest.mark.parametrize(
    ("command", "keeps_tf32"),
    [("train pbn", False), ("predict", False), ("train d2gan", True), ("train classifier", True)],
)
def test_the_command_turns_tf32_off_for_a_pbn_and_keeps_float32s_speed(monkeypatch, command, keeps_tf32):
    monkeypatch.setattr(devices, "has_gpus", lambda: True)
    with devices.products_for(command), tf32.emulated() as in_float32:
        assert tf.config.experimental.tensor_float_32_execution_enabled() == keeps_tf32
        traced(lambda x: products.matmul(x, x, transpose_a=True), X)
    assert bool(in_float32) != keeps_tf32
    assert tf.config.experimental.tensor_float_32_execution_enabled()
