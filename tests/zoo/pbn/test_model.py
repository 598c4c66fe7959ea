import numpy as np
import pytest
import tensorflow as tf
from scipy import integrate, stats

import zoo
from tests.zoo.pbn.networks import blobs, fitted_pbn, small_pbn
from zoo.keyed import Keys
from zoo.pbn import Dense, OutputPrior


@pytest.fixture(scope="module")
def trained():
    return fitted_pbn(*blobs(1000))


def ted(a):
    return 1 / -np.expm1(-a) - 1 / a


def test_an_all_gaussian_network_gives_a_region_the_mass_that_its_output_prior_does():
    """With C = 0 the outputs are uniform, and the likelihood is exact."""
    model = small_pbn([4, 3, 2], "hyperbola", c=0.0, input_activation="knee")
    model.standardize.scale.assign([1.0, 0.5, 0.3, 0.7])
    proposal = stats.multivariate_t(np.zeros(4), 4, df=2, seed=0)
    x = proposal.rvs(400_000)
    scores = model.scores(tf.constant(x))
    inside = np.abs(scores.logits).max(axis=1) < 1
    mass = np.mean(inside * np.exp(scores.log_likelihood - proposal.logpdf(x)))
    assert mass == pytest.approx((ted(1) - ted(-1)) ** 2, rel=0.04)


def test_a_uniform_input_integrates_to_the_sampling_efficiency():
    """Logits that no input gives carry some of the prior's mass away. ε is what remains.

    Each logit is a sum of 16 uniforms, so the cube's volume at a logit is the Irwin-Hall density.
    """
    model = small_pbn([32, 2], prior="uniform", c=1.0)
    model.projections[0].kernel.assign(np.kron(np.eye(2), np.ones((16, 1))))
    model.projections[0].bias.assign([-8, -8])
    sums = np.stack(np.meshgrid(*[np.arange(0.1, 16, 0.2)] * 2), axis=-1).reshape(-1, 2)
    volumes = stats.irwinhall(16).pdf(sums).prod(axis=1) * 0.2**2
    mass = volumes @ np.exp(model.log_likelihood(np.repeat(sums / 16, 16, axis=1)))
    on = stats.truncexpon(1).cdf(ted(8)) - stats.truncexpon(1).cdf(ted(-8))
    # The saddle point is off by about 0.01 nats for each sum.
    assert mass == pytest.approx(on**2, rel=0.025)
    assert model.sampling_efficiency(2000) == pytest.approx(on**2, abs=0.03)


@pytest.mark.parametrize("c", [0.0, 3.0, 2000.0])
def test_the_output_prior_is_the_papers_and_its_draws_follow_it(c):
    prior = OutputPrior(c, 2, dtype="float64")
    logits = np.sinh(np.linspace(-12, 12, 1201))
    grid = np.stack(np.meshgrid(logits, logits, indexing="ij"), axis=-1)
    density = np.exp(prior(grid.reshape(-1, 2))[:, 0]).reshape(1201, 1201)
    first = integrate.cumulative_trapezoid(integrate.trapezoid(density, logits), logits, initial=0)
    assert first[-1] == pytest.approx(1, abs=2e-3)
    drawn = prior.draw(tf.zeros(5000, tf.int32), Keys.for_rows(0, 5000))[:, 0]
    assert stats.kstest(drawn, lambda x: np.interp(x, logits, first)).pvalue > 0.001
    a = prior.gain * np.array([[2.0, -1.0]])
    y = ted(a)
    assert float(tf.subtract(*prior(a / prior.gain)[0])) == pytest.approx(2 * c * (y[0, 0] - y[0, 1]))


def test_fit_learns_the_classes_and_nearly_the_true_density(trained):
    x, labels = blobs(2000, seed=1)
    truth = np.log(np.mean([stats.norm(6 * np.eye(8)[k]).pdf(x).prod(1) for k in (0, 1)], axis=0))
    assert np.mean(trained.predict(x, verbose=0).argmax(1) == labels) > 0.99
    assert truth.mean() - 2 < np.mean(trained.log_likelihood(x)) < truth.mean()


def test_in_set_keeps_most_known_rows_and_no_distant_ones(trained):
    x, _ = blobs(2000, seed=1)
    assert np.mean(trained.answer(x)["in_set"]) == pytest.approx(0.95, abs=0.025)
    assert not np.any(trained.answer(x + 10 * np.eye(8)[5])["in_set"])


def test_samples_look_like_their_class(trained):
    for index, name in enumerate("ab"):
        sample = trained.sample(500, seed=1, label=name)
        np.testing.assert_allclose(sample.mean(axis=0), 6 * np.eye(8)[index], atol=1)
        assert 0.5 < sample.std(axis=0).mean() < 1.5
    np.testing.assert_allclose(trained.sample(3, seed=1, start=5), trained.sample(8, seed=1)[5:], atol=1e-4)


@pytest.mark.parametrize("activation", ["truncated_gaussian", "ted", "softplus", "sigmoid", "hyperbola"])
@pytest.mark.parametrize("random_layers", [0, [1, 2]])
def test_a_reconstruction_gives_the_same_hidden_values(activation, random_layers):
    model = small_pbn([30, 12, 5, 2], activation)
    x = np.random.default_rng(1).normal(size=(6, 30))
    for layer in (1, 3):
        rebuilt = model.reconstruct(x, layer, random_layers)
        assert np.abs(rebuilt - x).max() > 0.1
        np.testing.assert_allclose(model.hidden(rebuilt)[layer], model.hidden(x)[layer], atol=1e-6)


def test_a_reconstruction_that_has_no_solution_is_nan():
    model = small_pbn([4, 3, 2], "linear", prior="uniform")
    # The centroid in the second layer's input is then far from all that the cube can give.
    model.projections[0].bias.assign(np.full(3, 50.0))
    x = np.full((2, 4), 0.5)
    assert np.isfinite(model.reconstruct(x, 1)).all()
    assert np.isnan(model.reconstruct(x, 2)).all()


def test_synthesis_that_misses_the_range_is_reported_unless_slack_takes_it_up(caplog):
    def sample(slack):
        model = small_pbn([8, 2], prior="uniform", random_layers=(), slack=slack)
        # The cube's logits then end at ±4, and typical ones lie at ±5.
        model.projections[0].kernel.assign(np.kron(np.eye(2), np.full((4, 1), 2.0)))
        model.projections[0].bias.assign([-4, -4])
        model.output_prior.roots.assign(0.01 * model.output_prior.roots)
        return model.sample(3, label="a")

    np.testing.assert_allclose(sample(1.0), [[0.9] * 4 + [0.1] * 4] * 3, atol=0.1)
    assert not caplog.text
    assert not sample(0.0).any()
    assert "3 of 3 samples found no way" in caplog.text


def test_the_phases_follow_the_models_own_step():
    model = small_pbn([8, 4, 2], dtype="float32", pretrain_steps=2, learning_rate=1e-9, pretrain_rate=1e-9)
    model.compile()
    x, labels = blobs(50)
    logits, by_class = model.logits(x).numpy(), model.answer(x)["class_log_likelihood"].numpy()
    cross_entropy = -np.log(tf.nn.softmax(logits).numpy()[np.arange(50), labels]).mean()
    losses = model.fit(x, labels, batch_size=50, epochs=3, verbose=0).history["loss"]
    np.testing.assert_allclose(losses, [cross_entropy] * 2 + [-by_class[np.arange(50), labels].mean()], 1e-4)


@pytest.mark.slow
def test_constant_and_collinear_columns_train_and_the_constant_are_named(caplog):
    x, labels = blobs(500, columns=5)
    x = np.column_stack([x, np.full(500, 7.0), x[:, 0] + x[:, 1], 1e6 * x[:, 2]])
    model = fitted_pbn(x, labels)
    assert "Columns [5]" in caplog.text
    answer = model.answer(x)
    assert np.all(answer["converged"])
    assert np.mean(np.argmax(answer["probabilities"], 1) == labels) > 0.99


def test_many_constant_columns_leave_the_first_layer_its_rank():
    x, labels = blobs(500, columns=4)
    model = zoo.PBN.from_preset(
        "vectors", classes="ab", example_shape=(12,), pretrain_steps=1500, pretrain_rate=0.03
    )
    model.compile(steps_per_execution=100)
    model.fit(np.pad(x, [(0, 0), (0, 8)]), labels, batch_size=5, epochs=15, verbose=0)
    assert np.linalg.svd(model.projections[0].kernel.numpy(), compute_uv=False).min() > 0.1


def test_the_share_of_rows_without_a_solution_is_logged():
    model, x = small_pbn([8, 2], prior="uniform", dtype="float32"), np.full((8, 8), 0.5)
    x[:2, 0] = 2
    model.compile()
    assert model.train_on_batch(x, np.arange(8) % 2, return_dict=True)["unsolved"] == 0.25


def test_hundreds_of_classes_take_little_memory():
    model = zoo.PBN.from_preset("vectors", classes=range(400), example_shape=(420,))
    assert model.count_params() < 2e6
    assert np.isfinite(model.sample(2)).all()


def test_black_and_white_pixels_have_a_likelihood():
    model = zoo.PBN.from_preset("mnist", widths=(20, 12))
    images = 255 * np.random.default_rng(0).integers(0, 2, (4, 28, 28), np.uint8)
    assert np.all(model.answer(images)["converged"])


@pytest.mark.parametrize(("classes", "seconds"), [(2, 0.5), (35, 0.72), (100, 2.0)])
def test_the_speech_network_sizes_itself(classes, seconds):
    model = zoo.PBN.from_preset("speech", classes=range(classes), clip_seconds=seconds)
    features = model.preprocessor(tf.random.stateless_normal([1, 16_000], [0, 0]))
    assert model.answer(features)["probabilities"].shape == (1, classes)


def test_the_paper_recipe_has_the_papers_sizes():
    model = zoo.PBN.from_preset("speech", "paper")
    assert [layer.outputs_size for layer in model.projections] == [360, 100, 32, 16, 2]
    assert [layer.prior.name[0] for layer in model.projections] == list("ggttt")


@pytest.mark.parametrize("broken", [0, 1])
def test_weights_that_lose_rank_are_named(broken):
    model = small_pbn([8, 4, 2], dtype="float32")
    layer = model.projections[broken]
    layer.kernel.assign(np.repeat(layer.kernel[:, :1], layer.units, axis=1))
    with pytest.raises(zoo.InputError, match=f"{layer.name} have lost rank"):
        model.log_likelihood(blobs(20)[0])


def test_a_prior_that_does_not_fit_the_activation_is_refused():
    with pytest.raises(zoo.InputError, match="needs truncated_gaussian"):
        zoo.PBN([Dense(4, "softplus"), Dense(2)], "ab", (8,))


def test_input_of_the_wrong_shape_is_refused(trained):
    with pytest.raises(zoo.InputError, match=r"shape \(8,\)"):
        trained.log_likelihood(np.zeros((2, 16)))
