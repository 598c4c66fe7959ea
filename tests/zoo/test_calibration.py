import numpy as np
import pytest
import tensorflow as tf

from zoo.recognition.calibration import Calibration, Scores


def scores(evidence, log_likelihood):
    logits = tf.constant(np.stack([evidence, np.negative(evidence)], axis=1), tf.float32)
    return Scores(logits, logits, tf.constant(np.stack([log_likelihood] * 2, axis=1), tf.float32))


def test_no_amount_of_evidence_lets_in_a_row_of_a_far_from_typical_likelihood():
    rng, calibration = np.random.default_rng(0), Calibration()
    calibration.adapt(scores(rng.uniform(2, 10, 500), rng.uniform(-20, -10, 500)), np.zeros(500, int))
    evidence = np.geomspace(3, 1e6, 10)
    for log_likelihood, expected in ((-15, True), (-26, False), (-4, False)):
        score = calibration.in_set_score(scores(evidence, np.full(10, log_likelihood)))
        assert np.all((score >= calibration.threshold) == expected)


@pytest.mark.parametrize("count", [2, 4, 10, 40])
def test_the_threshold_keeps_95_percent_of_new_examples_however_few_set_it(count):
    rng, calibration, kept = np.random.default_rng(0), Calibration(), []
    new = scores(rng.normal(8, 2, 2000), rng.normal(-300, 40, 2000))
    for _ in range(100):
        calibration.adapt(scores(rng.normal(8, 2, count), rng.normal(-300, 40, count)), np.zeros(count, int))
        kept.append(np.mean(calibration.in_set_score(new) >= calibration.threshold))
    assert np.mean(kept) == pytest.approx(0.95, abs=0.03)


def test_two_wrong_answers_in_four_do_not_flatten_the_probabilities():
    calibration = Calibration()
    calibration.adapt(scores(np.full(4, 0.5), np.arange(4.0)), np.array([0, 0, 1, 1]))
    assert 1 < calibration.temperature < 2


@pytest.mark.parametrize(("rare_mean", "boosted"), [(1.0, True), (6.0, False)])
def test_a_rare_class_gets_a_head_start_only_if_it_errs_more(rare_mean, boosted):
    rng, calibration, labels = np.random.default_rng(0), Calibration(2, True), np.repeat([0, 1], [400, 40])
    calibration.count_classes(np.repeat([0, 1], [600, 30]))
    calibration.adapt(scores(rng.normal(np.where(labels, -rare_mean, 4), 1.5), rng.normal(size=440)), labels)
    boundary = np.diff(calibration.scaled(np.zeros(2, np.float32)))[0] * calibration.temperature.numpy() / 2
    # With equal spreads, the classes err equally often halfway between their means.
    assert boundary == pytest.approx((4 - rare_mean) / 2 if boosted else 0, abs=0.4)
