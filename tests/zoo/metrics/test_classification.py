import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.core.errors import InputError
from zoo.metrics import auroc, confusion_matrix, expected_calibration_error

tied_scores = st.lists(st.sampled_from([-np.inf, -1, 0, 0.5, 2]), min_size=1, max_size=20)


@given(st.lists(st.tuples(st.integers(0, 34), st.integers(0, 34)), min_size=1))
def test_the_confusion_matrix_counts_pairs_of_truth_and_prediction(pairs):
    expected = [[pairs.count((row, column)) for column in range(35)] for row in range(35)]
    labels, predictions = np.array(pairs, np.uint8).T
    assert confusion_matrix(labels, predictions, 35).tolist() == expected


def test_calibration_errors_cancel_only_within_a_bin():
    probabilities = [[1.0, 0.0], [0.05, 0.95], [0.6, 0.4], [0.45, 0.55]]
    labels = [0, 0, 0, 1]
    assert expected_calibration_error(probabilities, labels) == pytest.approx((0.95 + 0.85) / 4)
    assert expected_calibration_error(probabilities, labels, 1) == pytest.approx((0.95 - 0.85) / 4)


def test_a_calibrated_classifier_has_no_calibration_error():
    assert expected_calibration_error([[0.75, 0.25]] * 4, [0, 0, 0, 1]) == 0


@given(tied_scores, tied_scores)
def test_auroc_is_the_share_of_pairs_in_order(positives, negatives):
    wins = [(p > n) + (p == n) / 2 for p in positives for n in negatives]
    assert auroc(positives, negatives) == pytest.approx(np.mean(wins))


@pytest.mark.parametrize(
    ("metric", "arguments"),
    [
        (confusion_matrix, ([0, 1], [0, 2], 2)),
        (confusion_matrix, ([0, 1], [0], 2)),
        (expected_calibration_error, (np.eye(2), [[0], [1]])),
        (auroc, ([], [1.0])),
        (auroc, ([1.0], [np.nan])),
    ],
)
def test_bad_input_is_refused(metric, arguments):
    with pytest.raises(InputError):
        metric(*arguments)
