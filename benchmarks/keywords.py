"""The pretrained keyword models, on speakers that they were not trained on.

python -m benchmarks.keywords --data=SPEECH_COMMANDS --other_words=FOLDER [accuracy ...]
"""

from pathlib import Path

import numpy as np
import soundfile
from absl import flags
from scipy import signal, stats

import zoo
from benchmarks import harness, speech
from zoo import metrics
from zoo.core.examples import Examples
from zoo.data.speakers import nohash_speaker, speaker_position
from zoo.data.spec import DataSpec
from zoo.data.splits import LABELLED_EDGES
from zoo.keyed import Keys
from zoo.kinds.audio.front_end import NATIVE_RATE
from zoo.pbn.references import Fitted
from zoo.recognition import evaluation

OTHER_WORDS = flags.DEFINE_string("other_words", None, "A folder of other words.", required=True)
MODELS = flags.DEFINE_list(
    "models", ["pbn_no_go", "pbn_bird_bed", "pbn_keywords"], "Two PBNs, and then a mixture."
)


def accuracy() -> None:
    *pairs, mixture = map(zoo.load, MODELS.value)
    bank = zoo.Bank(mixture.members)
    bank.finalize(speech.dataset(bank.classes).validation)
    named = zip(
        [*MODELS.value, "its bank alone", "its DNN alone"],
        [*pairs, mixture, bank, mixture.classifier],
        strict=True,
    )
    keys = ("examples", "accuracy", "accuracy_by_likelihood", "expected_calibration_error", "in_set")
    rows = []
    for name, model in named:
        figures = evaluation.evaluate(model, speech.dataset(model.classes).test)
        rows.append([name, *map(figures.get, keys)])
    harness.table("Test speakers", ["Model", *keys], rows)


def rejection() -> None:
    rows, sounds = [], _sounds(harness.size(600, 6))
    for name in MODELS.value:
        model = zoo.load(name)
        other = DataSpec(OTHER_WORDS.value, labelled=True).load_all(model.preprocessor, only_test=False)
        held_out = DataSpec(OTHER_WORDS.value, labelled=True).load(model.preprocessor).test
        known, unknown, strangers = (
            evaluation.answers(model, part) for part in (speech.dataset(model.classes).test, other, held_out)
        )
        rows.append(
            [
                name,
                metrics.auroc(known["in_set_score"], unknown["in_set_score"]),
                metrics.auroc(known["in_set_score"], strangers["in_set_score"]),
                metrics.auroc(known["log_likelihood"], unknown["log_likelihood"]),
                unknown["in_set"].mean(),
                np.mean(model.answer(model.preprocessor(sounds))["in_set"]),
            ]
        )
    header = [
        f"AUROC, {len(other)} other words",
        f"those {len(held_out)} by test speakers",
        "by likelihood alone",
        "Other words let in",
        f"{len(sounds)} sounds let in",
    ]
    harness.table("Out-of-set rejection", ["Model", *header], rows)


def _sounds(count: int) -> np.ndarray:
    """Silence, coloured noise, tones, buzzes and sweeps, steady or brief, as 16 bits at any level."""
    rng, t = np.random.default_rng(0), np.arange(NATIVE_RATE) / NATIVE_RATE

    def noise() -> np.ndarray:
        spectrum = np.fft.rfft(rng.normal(size=len(t)))
        return np.fft.irfft(spectrum * np.arange(1.0, len(spectrum) + 1) ** rng.uniform(-1, 0.5))

    def pitch() -> float:
        return float(np.exp(rng.uniform(np.log(60), np.log(7000))))

    kinds = [
        noise,
        noise,
        lambda: np.sin(2 * np.pi * pitch() * t),
        lambda: np.sin(2 * np.pi * pitch() * t) + np.sin(2 * np.pi * pitch() * t),
        lambda: signal.sawtooth(2 * np.pi * pitch() * t),
        lambda: signal.chirp(t, pitch(), 1, pitch()),
    ]
    sounds = []
    for index in range(count):
        sound = kinds[index % len(kinds)]() * (np.abs(t - 0.5) < rng.choice([1, rng.uniform(0.05, 0.4)]))
        sounds.append(np.round(sound / np.abs(sound).max() * 10 ** rng.uniform(-0.5, 4.5)) / 2**15)
    return np.array(sounds, np.float32)


def likelihood() -> None:
    """On dithered clips, against Gaussians fitted to those that the PBN's likelihood saw."""
    rows = []
    for name in MODELS.value[:-1]:
        model = zoo.load(name)
        data = speech.dataset(model.classes)
        (seen, origins), test = model.likelihood_sample(data.train), data.test.array()
        test = model.preprocessor.augmenter.dither(test, Keys.for_rows(0, len(test))).numpy()
        plain = _gaussian_log_density(seen.numpy(), origins, test)
        (spread, _), (spread_test, log_slope) = (
            model.input_activation.forward(model.standardize(x)) for x in (seen, test)
        )
        with_knee = _gaussian_log_density(spread.numpy(), origins, spread_test.numpy())
        with_knee += np.sum(log_slope) / len(test) + float(model.standardize.log_jacobian())
        rows.append([name, np.mean(model.log_likelihood(test)), plain, with_knee])
    header = ["Model", "PBN", "Gaussian", "Gaussian behind the PBN's input activation"]
    harness.table("Mean log-likelihood of dithered test clips, in nats", header, rows)


def _gaussian_log_density(seen: np.ndarray, origins: np.ndarray, test: np.ndarray) -> float:
    gaussian = Fitted(seen[0].size, dtype="float64")
    gaussian.adapt(seen.reshape(len(seen), -1), origins % 5 == 0)
    root = stats.Covariance.from_cholesky(gaussian.root.numpy())
    return stats.multivariate_normal(gaussian.mean.numpy(), root).logpdf(test.reshape(len(test), -1)).mean()


def telephone() -> None:
    model, rows = zoo.load(MODELS.value[-1]), []
    files = [
        (label, file)
        for label, word in enumerate(model.classes)
        for file in sorted((Path(speech.DATA.value) / word).glob("*_nohash_*"))
        if speaker_position(nohash_speaker(file.name)) < LABELLED_EDGES[0]
    ]
    clips = [soundfile.read(file, NATIVE_RATE, dtype="float32", fill_value=0)[0] for _, file in files]
    for rate in (16_000, 8_000):
        features = model.preprocessor(signal.resample_poly(clips, rate, NATIVE_RATE, axis=1), rate=rate)
        figures = evaluation.evaluate(model, Examples.of(features, [label for label, _ in files]))
        rows.append([rate, figures["accuracy"], figures["in_set"]])
    harness.table(f"{MODELS.value[-1]} at a lower sampling rate", ["Hz", "Accuracy", "In set"], rows)


if __name__ == "__main__":
    harness.run({part.__name__: part for part in (accuracy, rejection, likelihood, telephone)})
