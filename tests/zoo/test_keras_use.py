"""The models as a Keras user meets them: loading, training on, and building with their parts."""

import json
import math
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.export.shelf import (
    COLUMNS,
    IMAGE_PBN,
    IMAGES,
    POINTS,
    SPEECH_PBN,
    VECTOR_PBN,
    generator,
    inputs_for,
    pbn,
    shared_shelf,
)
from tests.zoo.data import media
from zoo.model import FORMAT_VERSION

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(32, COLUMNS)).astype(np.float32), np.arange(32) % 2
PIXELS = RNG.integers(256, size=(32, 28, 28, 1), dtype=np.uint8)
# The PBN is saved while it pretrains, and reaches the likelihood after loading.
TRAINABLE = {
    "points": (lambda: generator("ring", steps=8, refit_steps=0, xla=False), [X[:, :2]]),
    "images": (lambda: generator("mnist", steps=8, refit_steps=0, xla=False), [PIXELS]),
    "pbn": (lambda: pbn(pretrain_steps=5, steps=3, xla=False), [X, Y]),
}


@pytest.fixture
def shelf(tmp_path_factory):
    return shared_shelf(tmp_path_factory)


@pytest.mark.slow_cases("images")
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", TRAINABLE)
def test_training_goes_on_after_loading_as_if_unbroken(tmp_path, kind):
    build, data = TRAINABLE[kind]
    options = {"batch_size": 8, "shuffle": False, "verbose": 0}
    unbroken, first_half = build(), build()
    first_half.set_weights(unbroken.get_weights())
    unbroken.fit(*data, epochs=2, **options)
    first_half.fit(*data, **options)
    first_half.save(tmp_path / "model.keras")

    resumed = keras.saving.load_model(tmp_path / "model.keras")
    assert resumed.optimizer.iterations.numpy() == 4
    resumed.fit(*data, **options)
    for found, expected in zip(resumed.training_state(), unbroken.training_state(), strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=1e-5, atol=1e-7, err_msg=found.path)


def test_loading_runs_no_code_from_the_file(tmp_path):
    network = keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: 2 * x)])
    zoo.Classifier(network, ["no", "go"]).save(tmp_path / "model.keras")
    with pytest.raises(zoo.InputError, match="Lambda"):
        zoo.load(tmp_path / "model.keras")


@pytest.mark.parametrize("name", [POINTS, VECTOR_PBN])
def test_a_newer_format_is_refused(shelf, tmp_path, name):
    with zipfile.ZipFile(shelf.saved(name)) as old, zipfile.ZipFile(tmp_path / "new.keras", "w") as new:
        config = json.loads(old.read("config.json"))
        config["config"] |= {"format_version": FORMAT_VERSION + 1, "new_setting": 1}
        for part in old.namelist():
            new.writestr(part, json.dumps(config) if part == "config.json" else old.read(part))
    with pytest.raises(zoo.InputError, match=f"format version {FORMAT_VERSION + 1}.*Upgrade"):
        zoo.load(tmp_path / "new.keras")


def test_exports_work_as_layers_of_a_functional_model(shelf):
    def through(name, endpoint, inputs, key):
        layer = keras.layers.TFSMLayer(str(shelf.exported(name)), call_endpoint=endpoint)
        return keras.Model(inputs, layer(inputs)[key])

    speech, word = shelf.model(SPEECH_PBN), media.word()[None]
    scorer = through(SPEECH_PBN, "from_waveform", keras.Input((None,)), "log_likelihood")
    expected = speech.log_likelihood(speech.preprocessor(word))
    np.testing.assert_allclose(scorer.predict(word, verbose=0), expected, rtol=1e-4)

    sampler = through(IMAGES, "from_seed", keras.Input((), dtype="int64"), "sample")
    found = sampler.predict(np.arange(3), verbose=0)
    np.testing.assert_allclose(found.astype(float), shelf.model(IMAGES).sample(3), atol=1)


def test_pbn_layers_train_save_and_load_in_a_users_model(tmp_path):
    inputs = keras.Input((COLUMNS, 1))
    hidden, first, _ = zoo.pbn.Conv(1, (3,), (1,), "truncated_gaussian")(inputs, likelihood=True)
    features, second, converged = zoo.pbn.Dense(2, prior="truncated_gaussian")(hidden, likelihood=True)
    log_likelihood = first + second - keras.ops.sum(features**2 + math.log(2 * math.pi), axis=1) / 2
    outputs = {"nats": -log_likelihood, "logits": keras.layers.Dense(2)(features), "converged": converged}
    model = keras.Model(inputs, outputs)

    trained = keras.Model(inputs, outputs["nats"])
    trained.compile(keras.optimizers.Adam(0.02), "mean_absolute_error")
    losses = trained.fit(X[..., None], np.zeros(len(X)), epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0]

    model.save(tmp_path / "own.keras")
    before, after = model(X[..., None]), keras.saving.load_model(tmp_path / "own.keras")(X[..., None])
    assert np.all(after["converged"])
    for key in outputs:
        np.testing.assert_array_equal(after[key], before[key])


@pytest.mark.parametrize("name", [SPEECH_PBN, "pbn-speech-paper", IMAGE_PBN, "bank"])
def test_the_likelihoods_gradient_by_the_input_matches_finite_differences(shelf, name):
    """Along the gradient, and along a random direction. The differences are taken in float64."""
    model = shelf.loaded(name)
    x = tf.constant(inputs_for(model, 2))
    with tf.GradientTape() as tape:
        tape.watch(x)
        value = model.log_likelihood(x)
    gradient = tape.gradient(value, x).numpy()

    config = json.dumps(keras.saving.serialize_keras_object(model)["config"]).replace("float32", "float64")
    precise = type(model).from_config(json.loads(config) | {"dtype": "float64"})
    precise.set_weights(model.get_weights())
    lengths = np.linalg.norm(gradient.reshape(2, -1), axis=1)
    for direction in (gradient / lengths.max(), np.random.default_rng(0).normal(size=x.shape)):
        ahead, behind = (precise.log_likelihood(np.float64(x) + step * direction) for step in (1e-5, -1e-5))
        slopes = (gradient * direction).reshape(2, -1).sum(axis=1)
        np.testing.assert_allclose(slopes, (ahead - behind) / 2e-5, rtol=2e-3, atol=2e-3 * lengths.max())


def test_the_likelihood_follows_a_weight_that_changes_as_its_gradient_says():
    model = pbn()
    x, kernel = inputs_for(model, 3), model.projections[0].kernel
    direction = np.random.default_rng(0).normal(size=kernel.shape)
    before = np.sum(model.log_likelihood(x))
    with tf.GradientTape() as tape:
        value = model.log_likelihood(x)
    slope = np.sum(tape.gradient(value, kernel) * direction)
    kernel.assign_add(1e-3 * direction)
    assert (np.sum(model.log_likelihood(x)) - before) / 1e-3 == pytest.approx(slope, rel=0.03)
