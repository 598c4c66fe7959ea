import numpy as np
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
