import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import export
import zoo
from zoo.core.examples import Examples
from zoo.d2gan import presets
from zoo.kinds.table.cells import TEXT

CENTRES = np.array([[0, 0, 0], [8, 0, 0], [0, 500, -500]]) + 1000


def nearest(points):
    distances = np.linalg.norm(points[:, None] - CENTRES, axis=2)
    return distances.argmin(axis=1), distances.min(axis=1)


def adapted(x, **settings):
    model = zoo.D2GAN.from_preset("ring", xla=False, **settings)
    model.adapt(Examples.of(np.float32(x)))
    return model


@pytest.fixture(scope="module")
def modes():
    """Three Gaussians with 90%, 9% and 1% of the rows. The last two share a class."""
    mode = np.repeat([0, 1, 2], [2765, 276, 31])
    x = CENTRES[mode] + np.random.default_rng(0).normal(size=(3072, 3))
    model = zoo.D2GAN.from_preset("ring", steps=96, refit_steps=50, candidates=8, xla=False)
    model.fit(x, np.where(mode, "rare", "usual"), verbose=0)
    return model


def test_every_mode_keeps_its_share_without_strays(modes):
    mode, distance = nearest(modes.sample(20_000))
    np.testing.assert_allclose(np.bincount(mode) / 20_000, [0.9, 0.09, 0.01], rtol=0.2)
    assert np.mean(distance > 4.5) < 0.005
    assert modes.step.numpy() == 96


def test_a_class_is_drawn_at_the_rates_of_its_own_modes(modes):
    mode, _ = nearest(modes.sample(3000, label="rare"))
    np.testing.assert_allclose(np.bincount(mode) / 3000, [0, 0.9, 0.1], atol=0.02)


def test_a_row_depends_on_its_seed_alone_also_after_saving(modes, tmp_path):
    modes.save(tmp_path / "model.keras")
    alone = zoo.load(tmp_path / "model.keras").sample(1, seed=3, start=41)
    np.testing.assert_allclose(alone[0], modes.sample(50, seed=3)[41], rtol=1e-6)


def test_plain_keras_draws_what_the_model_does(modes, tmp_path):
    plain = keras.saving.load_model(export.export_keras(modes, tmp_path))
    z = np.random.default_rng(0).normal(size=(500, modes.noise_size)).astype(np.float32)
    assert "zoo" not in plain.to_json()
    np.testing.assert_allclose(plain(z), modes(z), rtol=1e-6)


def test_a_dataframe_comes_back_with_its_columns_rates_and_relations():
    rng = np.random.default_rng(0)
    kind = rng.choice(["cat", "dog"], 512, p=[0.8, 0.2])
    weight = np.round(rng.normal(np.where(kind == "cat", 4, 20), 1), 1)
    frame = pd.DataFrame({"kind": kind, "kg": np.where(rng.random(512) < 0.1, np.nan, weight)})
    model = zoo.D2GAN.from_preset(
        "table", label_column="kind", steps=8, refit_steps=4, candidates=8, xla=False
    )
    model.fit(frame, verbose=0)
    drawn, dogs = model.sample(2000), model.sample(200, label="dog")
    assert drawn.dtypes.equals(frame.astype({"kind": TEXT}).dtypes)
    assert np.mean(drawn.kind == "dog") == pytest.approx(np.mean(kind == "dog"), abs=0.03)
    assert drawn.kg.isna().mean() == pytest.approx(frame.kg.isna().mean(), abs=0.03)
    assert set(dogs.kind) == {"dog"}
    assert dogs.kg.mean() == pytest.approx(20, abs=0.5)


def test_training_learns_a_relation_that_the_start_lacks():
    """The second column marks the middle value of the first, so the two are not correlated."""
    x = np.float32(np.tile([[0, 0], [1, 1], [2, 0]], (7, 1)))
    model = adapted(x, steps=200, row_width=32, learning_rate=5e-3)

    def relation_holds():
        first, second = model.sample(1000, raw=True).T
        return np.mean((first == 1) == second)

    assert relation_holds() == pytest.approx(5 / 9, abs=0.06)
    model.settings = model.settings.override(refit_steps=0)
    model.fit(np.tile(x, (609, 1)), batch_size=63, epochs=1, verbose=0)
    assert relation_holds() > 0.8


def test_matching_restores_a_rate_that_the_generator_has_lost():
    x = np.random.default_rng(0).choice(3, (16_384, 1), p=[0.6, 0.3, 0.1])
    model = adapted(x, candidates=16, row_width=4)
    bias = next(a for w, a in zip(model.generator.weights, model.averages, strict=True) if w.shape == (3,))
    bias.assign([0, 0, 0.7])
    assert np.mean(model.sample(8000) == 2) > 0.16
    model.match_means(Examples.of(np.float32(x)))
    assert np.mean(model.sample(8000) == 2) == pytest.approx(0.1, abs=0.015)


def test_matching_does_not_overshoot_on_many_correlated_columns():
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(4096, 1)) + 0.5 * rng.normal(size=(4096, 40)))
    model = adapted(x, candidates=16, row_width=4)
    model.match_means(Examples.of(x))
    factor = model.sample(2000).mean(axis=1)
    assert (factor.mean(), factor.std()) == pytest.approx((0, 1), abs=0.1)
    assert np.abs(model.tilt.numpy()).max() < 0.1


def test_categories_that_never_meet_are_not_drawn_together():
    """Each of six towns lies in one of two states, which a biased generator forgets."""
    town = np.arange(240) % 6
    model = adapted(np.c_[town, town % 2], candidates=32, row_width=4)
    bias = next(a for w, a in zip(model.generator.weights, model.averages, strict=True) if w.shape == (8,))
    bias.assign([0, 0, 0, 0, 0, 0, 0, 6])
    raw, resampled = (model.sample(1000, raw=raw).T for raw in (True, False))
    assert np.mean(raw[0] % 2 != raw[1]) > 0.01
    assert np.mean(resampled[0] % 2 != resampled[1]) == 0


def test_the_presets_share_a_recipe_whose_steps_follow_the_rows_unless_they_are_given():
    ring, grid, table = (presets.find(name) for name in ("ring", "grid", "table"))
    assert ring.override(data="grid", metric="grid", preset="grid") == grid
    assert ring.override(data="", metric="", preset="table", kind="table", conditional=False) == table
    assert ring.for_examples(200, 256).steps < ring.for_examples(10**6, 256).steps == ring.steps
    assert presets.find("ring", steps=999).for_examples(200, 256).steps == 999


def test_a_model_without_data_and_a_start_from_other_data_are_refused(modes):
    with pytest.raises(zoo.InputError, match="Call `fit` first"):
        zoo.D2GAN.from_preset("ring").sample(1)
    with pytest.raises(zoo.InputError, match="same data"):
        adapted(tf.eye(3)).init_from(modes)
