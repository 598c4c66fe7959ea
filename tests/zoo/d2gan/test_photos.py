"""The networks for photos: their sizes, their step, and what they take from a trained model."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import zoo
from zoo.core.examples import Examples
from zoo.keyed import Keys


def photos(classes=(), **changes):
    return zoo.D2GAN.from_preset("images", classes=classes, **{"width": 2, **changes})


def lively(model):
    """With weights large enough that each of them shows in the pictures."""
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(weight + rng.normal(0, 0.12, weight.shape))
    model._move_averages(1.0)
    return model


def codes_of(model):
    (codes,) = (layer for layer in model.generator.layers if hasattr(layer, "embeddings"))
    return codes


def noise(model, count=3):
    return tf.random.stateless_normal([count, 100], [0, 0])[:, : model.generator_noise]


@pytest.mark.parametrize(
    ("recipe", "size", "shape"),
    [
        ("tuned", 8, (8, 8, 3)),
        ("tuned", "75x50", (50, 75, 1)),
        ("tuned", "256x144", (144, 256, 3)),
        ("paper", "21x30", (30, 21, 3)),
    ],
)
def test_images_have_the_size_that_is_asked_for(recipe, size, shape):
    gan = zoo.D2GAN.from_preset("images", recipe, image_size=size, channels=shape[2], width=2)
    assert gan(np.zeros((1, 100), np.float32)).shape == (1, *shape)
    assert [logits.shape for logits in gan.logits(tf.zeros([1, *shape]))] == [(1,), (1,)]


def test_at_twice_the_size_a_model_starts_by_drawing_its_sources_images_enlarged():
    keras.utils.set_random_seed(0)
    source, larger = lively(photos()), photos(image_size=64)
    larger.init_from(source)
    small = source.averaged(noise(source))
    assert np.std(small) > 0.1
    expected = tf.tanh(tf.image.resize(tf.atanh(small), (64, 64)))
    np.testing.assert_allclose(larger.averaged(noise(source)), expected, atol=1e-3)


def test_the_detail_of_a_larger_size_adds_no_checkerboard():
    gan = photos(image_size=64)
    kernel = gan.generator.get_layer("image_1").kernel
    kernel.assign(np.random.default_rng(0).normal(0, 0.1, kernel.shape))
    gan.generator.get_layer("stage_1_norm").beta.assign([1, 1])
    gan._move_averages(1.0)
    inside = gan.averaged(noise(gan)).numpy()[:, 2:-2, 2:-2]
    places_in_a_block = inside.reshape(3, 30, 2, 30, 2, 3).mean(axis=(0, 1, 3))
    assert np.abs(places_in_a_block).max() > 0.01
    assert np.ptp(places_in_a_block, axis=(0, 1)).max() < 1e-3


def test_a_grey_model_starts_from_the_mean_of_the_colours():
    keras.utils.set_random_seed(0)
    source, grey = lively(photos()), photos(channels=1)
    grey.init_from(source)
    expected = np.tanh(np.arctanh(source.averaged(noise(source))).mean(axis=3, keepdims=True))
    np.testing.assert_allclose(grey.averaged(noise(grey)), expected, atol=1e-3)
    image = tf.constant(expected)
    np.testing.assert_allclose(grey.logits(image), source.logits(tf.tile(image, [1, 1, 1, 3])), atol=1e-4)


def test_a_class_keeps_what_it_has_learnt_among_other_classes():
    source, other = lively(photos(["cat", "dog"])), photos(["ant", "bee", "cat"])
    other.init_from(source)
    cats, bees = (tf.fill([3], np.int64(index)) for index in (2, 1))
    expected = source.averaged(noise(source), 0 * cats)
    np.testing.assert_allclose(other.averaged(noise(source), cats), expected, atol=1e-5)
    ours, theirs = other.logits(expected, cats), source.logits(expected, 0 * cats)
    np.testing.assert_allclose(ours[:2], theirs[:2], atol=1e-4)
    held = other.condition_loss(ours, cats)
    np.testing.assert_allclose(held, source.condition_loss(theirs, 0 * cats), atol=1e-4)
    assert np.abs(held).max() > 1e-3
    assert not np.allclose(other.averaged(noise(source), bees), expected, atol=0.01)


def test_a_new_class_starts_within_a_few_steps_of_a_known_one():
    """Adam moves each weight by about its rate, so 100 steps are this far."""
    keras.utils.set_random_seed(0)
    source, other = lively(photos(["cat", "dog"])), photos(["kitten"])
    other.init_from(source)
    known, new = (codes_of(model).embeddings for model in (source, other))
    way = 0.02 * keras.ops.normalize(known[0]) - new
    reach = 100 * other.settings.learning_rate
    new.assign(new + np.clip(way, -reach, reach))
    other._move_averages(1.0)
    first = tf.zeros([3], tf.int64)
    expected = source.averaged(noise(source), first)
    np.testing.assert_allclose(other.averaged(noise(source), first), expected, atol=1e-4)


@pytest.mark.slow
def test_a_short_run_from_the_pretrained_model_draws_a_rare_new_class_as_itself():
    """Ships are bluer than frogs, which tells them apart without any network."""
    keras.utils.set_random_seed(0)
    source = zoo.load("d2gan_cifar10")
    real = source.sample(448, label="ship"), source.sample(32, label="frog")
    gan = zoo.D2GAN.from_preset("images", classes=["boats", "toads"], steps=150)
    gan.init_from(source)
    gan.fit(np.concatenate(real), np.repeat([0, 1], [448, 32]), batch_size=32, epochs=10, verbose=0)

    def gap(boats, toads):
        return (boats.mean(axis=(0, 1, 2)) - toads.mean(axis=(0, 1, 2))) @ [-1, 0, 1]

    assert gap(*(gan.sample(200, label=name) for name in gan.classes)) > gap(*real) / 2 > 10


def test_a_model_without_classes_starts_from_one_with_them():
    source, plain = lively(photos(["cat", "dog"])), photos()
    plain.init_from(source)
    codes = codes_of(source)
    codes.set_weights([np.zeros(codes.embeddings.shape)])
    source._move_averages(1.0)
    expected = source.averaged(noise(source), tf.zeros([3], tf.int64))
    np.testing.assert_allclose(plain.averaged(tf.pad(noise(source), [[0, 0], [0, 1]])), expected, atol=1e-5)


def test_another_width_is_refused():
    with pytest.raises(zoo.InputError, match="other layers"):
        photos(width=3).init_from(photos())


def test_reusing_the_batch_gives_the_generator_the_step_of_drawing_it_again(monkeypatch):
    x = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype=np.uint8)
    reusing, drawing = (
        photos(image_size=8, fresh_noise=fresh, cosine_decay=False) for fresh in (False, True)
    )
    drawing.set_weights(reusing.get_weights())
    before, fold = reusing.generator.trainable_weights[0].numpy(), Keys.fold
    monkeypatch.setattr(
        Keys, "fold", lambda keys, n: fold(keys, "first noise" if str(n) == "second noise" else n)
    )
    for model in (reusing, drawing):
        model.compile("sgd")
        model.train_step(tf.constant(x))
    after = [model.generator.trainable_weights[0].numpy() for model in (reusing, drawing)]
    assert np.abs(after[0] - before).max() > 1e-5
    np.testing.assert_allclose(*after, atol=1e-7)


@pytest.mark.parametrize(("tolerated", "change"), [(100.0, -0.001), (-100.0, 0.001)])
def test_augmentation_grows_only_while_the_divergence_is_above_what_is_tolerated(tolerated, change):
    gan = photos(image_size=8, tolerated_kl=tolerated)
    gan.compile()
    gan.augment_strength.assign(0.5)
    gan.train_step(tf.zeros([4, 8, 8, 3], tf.uint8))
    assert gan.augment_strength.numpy() == pytest.approx(0.5 + change)


def test_a_users_images_are_mirrored_only_on_request():
    x = np.zeros((200, 8, 8, 3), np.uint8)
    x[:, :, 0] = 255
    seen = [photos(image_size=8, mirror=mirror).start_step(x)[0].numpy() for mirror in (None, True)]
    assert [np.mean(each[:, 0, -1, 0] > 0) for each in seen] == pytest.approx([0, 0.5], abs=0.1)


def test_an_animation_starts_at_the_samples_moves_smoothly_and_closes_its_loop():
    gan = lively(photos(["cat", "dog"], image_size=8))
    gan.adapt(Examples.of(np.zeros((2, 8, 8, 3), np.uint8), np.arange(2)))
    frames = gan.interpolate(3, 48, seed=4, label="dog").astype(int)
    assert np.abs(frames[0] - gan.sample(3, seed=4, label="dog")).max() <= 1
    steps = np.abs(frames - np.roll(frames, 1, axis=0)).mean(axis=(1, 2, 3, 4))
    assert steps.max() < np.abs(frames[24] - frames[0]).mean() / 5


def test_truncation_narrows_the_samples_down_to_one():
    gan = lively(photos(image_size=8))
    spreads = [gan.sample(50, truncation=scale).std(axis=0).mean() for scale in (1, 0.5, 0)]
    assert spreads[0] > spreads[1] > spreads[2] == 0
