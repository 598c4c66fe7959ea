"""Every model and preset goes through config, save, load and export."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.export.shelf import EVERY_MODEL, inputs_for, shared_shelf
from zoo.d2gan import Adversarial


def as_json(model):
    """Without the addresses that Keras notes for objects which it meets twice."""
    text = json.dumps(keras.saving.serialize_keras_object(model))
    return json.loads(text, object_hook=lambda d: {k: v for k, v in d.items() if k != "shared_object_id"})


@pytest.mark.slow_cases("pbn-speech-paper", "classifier-speech-paper")
@pytest.mark.parametrize("name", EVERY_MODEL)
def test_a_model_survives_config_saving_loading_and_export(tmp_path_factory, name):
    shelf = shared_shelf(tmp_path_factory)
    model, loaded = shelf.model(name), shelf.loaded(name)
    x = inputs_for(model, 3)

    rebuilt = keras.saving.deserialize_keras_object(as_json(model))
    rebuilt.set_weights(model.get_weights())
    for copy in (rebuilt, loaded):
        assert type(copy) is type(model)
        assert as_json(copy)["config"] == as_json(model)["config"]
        np.testing.assert_equal(copy.get_weights(), model.get_weights())
        np.testing.assert_array_equal(copy(x), model(x))

    served = keras.layers.TFSMLayer(str(shelf.exported(name)), call_endpoint="serving_default")(x)
    expected = {"sample": model(x)} if isinstance(model, Adversarial) else model.answer(x)
    assert np.all(served["converged"])
    for key, value in expected.items():
        if value.dtype in (tf.string, tf.bool):
            np.testing.assert_array_equal(served[key], value)
        else:
            slack = 1 if value.dtype == tf.uint8 else 1e-4
            np.testing.assert_allclose(np.float64(served[key]), value, rtol=1e-4, atol=slack)
