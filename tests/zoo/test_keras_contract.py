"""Every model class, through every form of input and every entry of Keras.

A new class needs only a line in `BUILDERS`, and `test_every_model_class_is_covered` asks for it.
"""

import functools
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import zoo
from tests.zoo.data import media
from zoo.core.examples import Examples
from zoo.d2gan import Adversarial
from zoo.kinds import Pixels
from zoo.model import Model

CLASSES, SHAPE, BATCH = ("no", "go", "up", "off"), (4, 4, 1), 8
LABELS = np.arange(24) % 4
IMAGES = np.uint8(np.random.default_rng(0).integers(60, size=(24, *SHAPE)) + 60 * LABELS[:, None, None, None])
WEIGHTS = np.float32([1, 3, 0.5, 0])[LABELS]


def network(inputs, *rest):
    return keras.Sequential([keras.Input(inputs), layers.Flatten(), *rest])


def gan(kind, **settings):
    generator = network((3,), layers.Dense(16, "tanh"), layers.Reshape(SHAPE))
    discriminators = [network(SHAPE, layers.Dense(1)) for _ in range(kind.discriminator_count)]
    return kind(generator, *discriminators, pixels=True, **settings)


def pbn(classes=CLASSES):
    projections = [zoo.pbn.Dense(6, "hyperbola"), zoo.pbn.Dense(len(classes))]
    return zoo.PBN(projections, classes, SHAPE, "natural", preprocessor=Pixels(*SHAPE), pretrain_steps=1)


BUILDERS = {
    zoo.D2GAN: lambda: gan(zoo.D2GAN),
    zoo.GAN: lambda: gan(zoo.GAN),
    zoo.UnrolledGAN: lambda: gan(zoo.UnrolledGAN),
    zoo.Classifier: lambda: zoo.Classifier(
        network(SHAPE, layers.Dense(4)), CLASSES, preprocessor=Pixels(*SHAPE)
    ),
    zoo.PBN: pbn,
    zoo.pbn.MixturePBN: lambda: zoo.pbn.MixturePBN(
        CLASSES, SHAPE, preprocessor=Pixels(*SHAPE), components=8, hidden_widths=(4,)
    ),
    zoo.Bank: lambda: zoo.Bank([pbn(CLASSES[:2]), pbn(CLASSES[2:])]),
}
GANS = [kind for kind in BUILDERS if issubclass(kind, Adversarial)]
RECOGNIZERS = [kind for kind in BUILDERS if kind not in GANS]
every_class = pytest.mark.parametrize("kind", BUILDERS)


class Batches(keras.utils.PyDataset):
    def __init__(self, arrays):
        super().__init__()
        self.arrays = arrays

    def __len__(self):
        return len(self.arrays[0]) // BATCH

    def __getitem__(self, index):
        return tuple(array[index * BATCH : (index + 1) * BATCH] for array in self.arrays)


CONTAINERS = {
    "arrays": lambda *arrays: dict(zip(("x", "y", "sample_weight"), arrays, strict=False), batch_size=BATCH),
    "Dataset": lambda *arrays: {"x": tf.data.Dataset.from_tensor_slices(arrays).batch(BATCH)},
    "PyDataset": lambda *arrays: {"x": Batches(arrays)},
    "generator": lambda *arrays: {"x": (Batches(arrays)[index] for index in range(3))},
}
# Each form of pixels goes with one form of labels.
VALUES = {
    "levels and indices": (IMAGES, LABELS),
    "unit floats and names": (IMAGES / 255, np.array(CLASSES)[LABELS]),
    "flat floats and one-hot": (np.float32(IMAGES).reshape(24, -1), np.eye(4)[LABELS]),
}


class Subject:
    """One model of a class, which can be set back, so that Keras traces its steps only once."""

    def __init__(self, kind):
        keras.utils.set_random_seed(0)
        self.model = BUILDERS[kind]()
        self.model.compile(**{} if kind in GANS else {"metrics": ["accuracy"]})
        self.first = [variable.numpy() for variable in self.model.training_state()]

    def set_back(self):
        for variable, value in zip(self.model.training_state(), self.first, strict=True):
            variable.assign(value)

    def fit(self, **arguments):
        self.set_back()
        history = self.model.fit(**arguments, shuffle=False, verbose=0).history
        return history, [weight.numpy() for weight in self.model.trainable_weights]


subject = functools.cache(Subject)


def assert_same(found, expected):
    for a, b in zip(*map(keras.tree.flatten, (found, expected)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4)


def test_every_model_class_is_covered():
    registered = keras.saving.get_custom_objects().values()
    assert {c for c in registered if isinstance(c, type) and issubclass(c, Model)} == set(BUILDERS)


@pytest.mark.slow_cases("Bank")
@every_class
def test_every_form_of_the_same_data_trains_scores_and_predicts_alike(kind):
    def results(container, x, y):
        trained = subject(kind)
        fitted = trained.fit(**container(x, y))
        scores = trained.model.evaluate(**container(x, y), verbose=0, return_dict=True)
        inputs = np.linspace(-1, 1, 72).reshape(24, 3) if kind in GANS else x
        return fitted, scores, trained.model.predict(**container(inputs), verbose=0)

    expected = results(CONTAINERS["arrays"], IMAGES, LABELS)
    forms = [("arrays", "flat floats and one-hot"), ("Dataset", "flat floats and one-hot")]
    for container, values in [*forms, *((name, "unit floats and names") for name in CONTAINERS)]:
        assert_same(results(CONTAINERS[container], *VALUES[values]), expected)


@every_class
def test_an_epochs_figures_are_the_means_of_its_steps(kind):
    trained = subject(kind)
    history, _ = trained.fit(x=IMAGES, y=LABELS, batch_size=BATCH)
    trained.set_back()
    trained.model.adapt(Examples.of(IMAGES, LABELS))
    steps = []
    for x, y in CONTAINERS["generator"](IMAGES, LABELS)["x"]:
        trained.model.reset_metrics()
        steps.append(trained.model.train_on_batch(x, y, return_dict=True))
    assert_same(history, {name: [np.mean([step[name] for step in steps])] for name in steps[0]})
    assert all(values[0] for name, values in history.items() if name.endswith("loss"))


@every_class
def test_evaluate_covers_all_batches_whatever_their_size(kind):
    subject(kind).fit(x=IMAGES, y=LABELS, batch_size=BATCH)
    model = subject(kind).model
    whole, parts = (model.evaluate(IMAGES, LABELS, size, verbose=0, return_dict=True) for size in (24, 7))
    assert_same(parts, whole)
    if kind in RECOGNIZERS:
        probabilities = model.predict(IMAGES, verbose=0)
        loss = -np.log(probabilities[np.arange(24), LABELS]).mean()
        assert_same(whole, {"loss": loss, "accuracy": np.mean(probabilities.argmax(1) == LABELS)})


@pytest.mark.parametrize("kind", RECOGNIZERS)
def test_weights_count_in_every_form(kind):
    trained, arrays = subject(kind), CONTAINERS["arrays"]
    weighted = trained.fit(**arrays(IMAGES, LABELS, WEIGHTS))
    assert weighted[0]["loss"] != trained.fit(**arrays(IMAGES, LABELS))[0]["loss"]
    assert_same(trained.fit(**CONTAINERS["Dataset"](IMAGES, LABELS, WEIGHTS)), weighted)
    by_class = {"go": 3, 2: 0.5, "off": 0}
    assert_same(trained.fit(**CONTAINERS["PyDataset"](IMAGES, LABELS), class_weight=by_class), weighted)
    mislabelled = np.where(WEIGHTS > 0, LABELS, 0)
    assert_same(trained.fit(**arrays(IMAGES, mislabelled, WEIGHTS))[1], weighted[1])


@pytest.mark.parametrize("kind", GANS)
def test_a_gan_says_that_it_takes_no_weights(kind):
    for arguments in (
        {"x": IMAGES, "sample_weight": WEIGHTS},
        CONTAINERS["Dataset"](IMAGES, LABELS, WEIGHTS),
    ):
        with pytest.raises(zoo.InputError, match="sample_weight"):
            subject(kind).fit(**arguments)


@every_class
def test_callbacks_see_validation_and_what_they_save_loads_and_exports(kind, tmp_path):
    watched = "val_discriminator_loss" if kind in GANS else "val_loss"
    callbacks = [
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", watched, save_best_only=True, mode="min"),
        keras.callbacks.EarlyStopping(watched, min_delta=1e9, patience=2, mode="min"),
    ]
    held_out = CONTAINERS["Dataset"](*VALUES["unit floats and names"])["x"]
    trained = subject(kind)
    history, _ = trained.fit(x=IMAGES, y=LABELS, epochs=9, validation_data=held_out, callbacks=callbacks)
    assert len(set(history[watched])) == (1 if kind is zoo.Bank else 3)
    assert type(keras.saving.load_model(tmp_path / "best.keras")) is kind

    trained.model.export(tmp_path / "exported", verbose=False)
    x = np.float32(np.eye(3) if kind in GANS else IMAGES / 255)
    loaded = tf.saved_model.load(tmp_path / "exported")
    served = loaded.serve(x)
    assert_same(np.float32(served), trained.model.predict(x if kind in GANS else IMAGES, verbose=0))


def test_metrics_that_want_one_hot_labels_get_them():
    model = BUILDERS[zoo.Classifier]()
    model.compile(metrics=["categorical_accuracy"])
    history = model.fit(IMAGES, np.eye(4)[LABELS], validation_data=(IMAGES, LABELS), verbose=0).history
    right = model.predict(IMAGES, verbose=0).argmax(1) == LABELS
    assert history["val_categorical_accuracy"] == pytest.approx([right.mean()])
    assert_same(model.evaluate(IMAGES, LABELS, 8, 0, 0 * WEIGHTS)[0], 0)


def test_a_dataset_cannot_be_split_for_validation():
    with pytest.raises(ValueError, match="validation_split"):
        subject(zoo.Classifier).fit(**CONTAINERS["Dataset"](IMAGES, LABELS), validation_split=0.25)


def test_discriminators_are_never_refitted_on_validation_data():
    def weights(held_out):
        keras.utils.set_random_seed(0)
        model = gan(zoo.D2GAN, candidates=2, refit_steps=2)
        model.fit(IMAGES, validation_data=held_out, shuffle=False, verbose=0)
        return model.get_weights()

    np.testing.assert_equal(weights(IMAGES[:8]), weights(255 - IMAGES))


def test_a_dark_image_among_others_is_not_taken_for_unit_floats():
    model, x = subject(zoo.Classifier).model, np.float32([IMAGES[3], IMAGES[0] % 2])
    assert_same(model.predict(x, verbose=0), model.predict(np.uint8(x), verbose=0))


def test_one_call_leads_from_any_sound_or_file_to_an_answer(tmp_path):
    model, word = zoo.load("pbn_no_go"), media.word()
    file = media.save_audio(tmp_path / "word.wav", word, subtype="FLOAT")
    expected = model.answer(model.preprocessor(word[None]))["log_likelihood"]
    pcm, stereo = np.int32(word * 2.0**31), np.stack([word, word], axis=1)
    for x in (file, [tmp_path / "word.wav"], word, word[None], tf.constant(word), pcm, stereo):
        assert_same(model.answer(x)["log_likelihood"], expected)
    for x in (word, pcm, stereo, np.int16(word * 2**15)):
        assert np.abs(model.preprocessor(x) - model.preprocessor(word[None])).mean() < 0.01
    at_48_khz = model.answer(media.word(rate=48_000), rate=48_000)
    assert at_48_khz["log_likelihood"].numpy() == pytest.approx(expected.numpy(), rel=0.05)


def test_another_backend_gets_a_plain_message():
    # JAX is not installed, so Keras is made to claim it.
    script = "import keras; keras.backend.backend = lambda: 'jax'; import zoo"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Set KERAS_BACKEND=tensorflow" in done.stderr.splitlines()[-1]


def test_a_callback_that_acts_on_batches_sees_every_one():
    seen = []
    counter = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: seen.append(batch))
    watched = subject(zoo.GAN).fit(x=IMAGES, batch_size=BATCH, callbacks=[counter])
    assert seen == [0, 1, 2]
    assert_same(subject(zoo.GAN).fit(x=IMAGES, batch_size=BATCH), watched)
