"""What each part of the tuned D2GAN buys, from a plain GAN upwards.

python -m benchmarks.d2gan_ablation --seeds=3 --adult=FOLDER --mnist=mnist.npz [ring unbalanced adult mnist1k]

Every line has the preset's networks and budget, and the same search for the discriminators' rate: the one
with the best validation score on the first seed.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl import flags
from sklearn.cluster import MiniBatchKMeans

from benchmarks import harness
from trainers import devices
from trainers.stepper import Stepper
from zoo.core.examples import Examples
from zoo.d2gan import OBJECTIVES, Adversarial, evaluation, presets
from zoo.data.dataset import Dataset
from zoo.data.spec import DataSpec

ADULT = flags.DEFINE_string("adult", None, "The folder of adult_train.csv and adult_test.csv.")
MNIST = flags.DEFINE_string("mnist", "tfds:mnist", "MNIST.")
STEPS = flags.DEFINE_integer("steps", None, "The budget of a run, in place of the preset's.")
RATES = flags.DEFINE_multi_float("rate", [0.25, 1.0], "The rates to try, as multiples of the preset's.")

_IMAGE_CLUSTERS, _IMAGE_CANDIDATES, _IMAGE_REFIT_STEPS = 128, 8, 100
_RARE_MODES = {"centres": np.array([[0, 0], [10, 0], [0, 10]]), "shares": np.array([0.9, 0.09, 0.01])}

Scores = dict[str, float]
Judge = Callable[[Adversarial, bool], Scores]


@dataclass(frozen=True)
class Variant:
    objective: str = "d2gan"
    generator_loss: str = "normalized"
    conditioned: bool = False


_LINES = {
    "GAN": (Variant("gan"), "raw"),
    "D2GAN, the paper's loss": (Variant(generator_loss="paper"), "raw"),
    "D2GAN, the normalised loss": (Variant(), "raw"),
    "… with conditioning": (Variant(conditioned=True), "raw"),
    "… and resampling": (Variant(conditioned=True), "resampled"),
    "GAN with both": (Variant("gan", conditioned=True), "resampled"),
}


def trained(preset: presets.GANPreset, data: Dataset, variant: Variant) -> Adversarial:
    train, classes = data.train, []
    preset = preset.override(generator_loss=variant.generator_loss)
    if not variant.conditioned:
        preset = preset.override(most_clusters=1, candidates=1)
    elif preset.architecture:
        train, classes = _by_cluster(train, preset.seed), [*map(str, range(_IMAGE_CLUSTERS))]
        preset = preset.override(candidates=_IMAGE_CANDIDATES, refit_steps=_IMAGE_REFIT_STEPS)
    preset = preset.override(refit_steps=harness.size(preset.refit_steps, min(preset.refit_steps, 2)))
    keras.utils.set_random_seed(preset.seed)
    model = OBJECTIVES[variant.objective].from_settings(preset, data.preprocessor, classes)
    model.adapt(train)
    model.compile()
    copy = model.training_copy(devices.resolve_precision("auto", preset.gains_from_bfloat16))
    stepper = Stepper(copy, tf.distribute.get_strategy(), train, preset.batch_size, preset.steps_per_call)
    for step in range(0, preset.steps, preset.steps_per_call):
        stepper.run(step, min(preset.steps_per_call, preset.steps - step))
    model.take_state(copy)
    model.finalize(train)
    return model


def _by_cluster(images: Examples, seed: int) -> Examples:
    """The image presets have no clusters of their own. These come from k-means on all of the pixels."""
    search = MiniBatchKMeans(_IMAGE_CLUSTERS, random_state=seed)
    search.fit(np.float32(images.spread(20_000).array()).reshape(-1, np.prod(images.shape)))
    labels = [search.predict(np.float32(x).reshape(len(x), -1)) for x in images.batches(5000)]
    return Examples.of(images.array(), np.concatenate(labels))


def ablate(name: str, preset_name: str, source: str, judge_for: Callable[[Dataset], Judge]) -> None:
    preset = presets.find(preset_name, width=harness.size(None, 2), steps=harness.size(STEPS.value, 2))
    spec = DataSpec(source, stacked=preset.stacked)
    data = spec.load(preset.preprocessor(), preset.sized_by_data)
    preset, judge = preset.for_examples(len(data.train), preset.batch_size), judge_for(data)
    validation = evaluation.reference(lambda: data.validation, load_train=lambda: data.train)

    def run(variant: Variant, rate: float, seed: int) -> dict:
        label = "_".join(map(str, [name, *asdict(variant).values(), preset.steps, rate, seed]))
        if not (kept := harness.path(f"ablation/{label}.json")).exists():
            own = replace(preset, seed=seed, discriminator_rate=rate * preset.discriminator_rate)
            model = trained(own, data, variant)
            figures = {"score": evaluation.validate(model, validation)["score"], "raw": judge(model, True)}
            figures |= {"resampled": judge(model, False)} if variant.conditioned else {}
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(figures, default=float))
        return json.loads(kept.read_text())

    lines = []
    for title, (variant, sampling) in _LINES.items():
        rate = RATES.value[np.nanargmax([run(variant, each, 0)["score"] for each in RATES.value])]
        runs = [run(variant, rate, seed)[sampling] for seed in range(harness.SEEDS.value)]
        lines.append([title, rate, *(harness.spread([each[key] for each in runs]) for key in runs[0])])
    harness.table(f"{name}: {preset.steps} steps, {len(runs)} seed(s)", ["", "Rate", *runs[0]], lines)


def by_report(*keys: str, test: str | None = None, count: int | None = None) -> Callable[[Dataset], Judge]:
    """Judges as `zoo evaluate` does, against the source `test` or else the data's own test split."""

    def judge_for(data: Dataset) -> Judge:
        real = evaluation.reference(
            lambda: DataSpec(test).load_all(data.preprocessor, only_test=False) if test else data.test
        )

        def judge(model: Adversarial, raw: bool) -> Scores:
            figures = evaluation.evaluate(model, real, harness.size(count, 200), raw=raw)
            return {key: figures[key] for key in keys}

        return judge

    return judge_for


def unbalanced() -> None:
    """Three unit Gaussians with 90%, 9% and 1% of 10,000 points."""
    rng, (centres, shares) = np.random.default_rng(0), _RARE_MODES.values()
    path = harness.path("ablation/unbalanced.npy")
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(
        path,
        np.float32(rng.permutation(centres.repeat(np.int64(1e4 * shares), 0)) + rng.normal(size=(10_000, 2))),
    )

    def judge(model: Adversarial, raw: bool) -> Scores:
        near = np.linalg.norm(model.sample(harness.size(50_000, 200), raw=raw)[:, None] - centres, axis=2) < 3
        return {
            "rarest_over_true_share": near[:, -1].mean() / shares[-1],
            "within_3_sigma": near.any(1).mean(),
        }

    ablate("unbalanced", "ring", str(path), lambda data: judge)


def adult() -> None:
    train, test = (str(Path(ADULT.value) / f"adult_{part}.csv") for part in ("train", "test"))
    ablate("adult", "table", train, by_report("detection", "shape_error", test=test))


def ring() -> None:
    ablate("ring", "ring", "ring", by_report("modes", "within_3_sigma", "symmetric_kl"))


def mnist1k() -> None:
    ablate("mnist1k", "mnist1k", MNIST.value, by_report("modes", "reverse_kl", count=10_000))


if __name__ == "__main__":
    harness.run({part.__name__: part for part in (ring, unbalanced, adult, mnist1k)})
