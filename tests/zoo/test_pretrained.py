"""The shipped models still load and score as their cards say."""

import numpy as np
import pytest
from scipy import stats

import zoo
from tests.zoo.data import media
from trainers import cli
from zoo import storage

NAMES = [
    "classifier_mnist",
    "d2gan_cifar10",
    "d2gan_mnist",
    "d2gan_mnist1k",
    "d2gan_ring",
    "pbn_bird_bed",
    "pbn_commands",
    "pbn_keywords",
    "pbn_no_go",
]


def test_zoo_list_names_each_with_its_cards_summary(capsys):
    cli.main(["list"])
    listed = capsys.readouterr().out
    assert storage.pretrained_names() == NAMES
    assert all(name in listed and storage.card(name).splitlines()[2] in listed for name in NAMES)


def test_together_they_are_under_45_megabytes():
    assert sum(storage.locate(name).stat().st_size for name in NAMES) < 45e6


def test_the_ring_has_its_modes(command):
    (figures,) = command("evaluate", "--model=d2gan_ring")
    assert figures["modes"] == 8
    assert figures["within_3_sigma"] >= 0.98


def test_the_judge_reads_every_digit_in_the_generators_samples(command):
    (figures,) = command("evaluate", "--model=d2gan_mnist", "--count=2000")
    assert figures["mode_score"] > 9
    assert figures["rarest_digit"] > 0.06


def test_the_judge_reads_each_digit_as_the_one_that_was_asked_for():
    model, judge = zoo.load("d2gan_mnist"), zoo.load("classifier_mnist")
    for digit in range(10):
        assert np.mean(judge.predict(model.sample(300, label=digit), verbose=0).argmax(1) == digit) > 0.95


def test_stacked_digits_are_as_even_as_their_card_says(command):
    (figures,) = command("evaluate", "--model=d2gan_mnist1k", "--count=5000")
    shares = np.random.default_rng(0).multinomial(5000, np.full(1000, 1e-3)) / 5000
    assert figures["modes"] > 940
    assert figures["reverse_kl"] < stats.entropy(shares, np.ones(1000)) + 0.15


@pytest.mark.parametrize("name", ["pbn_no_go", "pbn_bird_bed", "pbn_keywords", "pbn_commands"])
def test_silence_noise_and_a_tone_are_out_of_set(name):
    model, t = zoo.load(name), np.arange(media.RATE) / media.RATE
    sounds = np.float32([0 * t, np.random.default_rng(0).normal(size=len(t)), np.sin(2 * np.pi * 440 * t)])
    answer = model.answer(model.preprocessor(sounds))
    assert np.all(answer["converged"])
    assert not np.any(answer["in_set"])


@pytest.mark.parametrize(
    ("name", "data", "accuracy"),
    [
        ("pbn_no_go", "speech_commands", 0.95),
        ("pbn_bird_bed", "speech_commands", 0.97),
        ("pbn_keywords", "speech_commands", 0.95),
        ("classifier_mnist", "mnist.npz", 0.995),
    ],
)
def test_accuracy_on_held_out_data(command, real_data, name, data, accuracy):
    (figures,) = command("evaluate", f"--model={name}", f"--data={real_data / data}", "--held_out")
    assert figures["accuracy"] >= accuracy
