import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

from zoo.core.errors import InputError
from zoo.metrics import inception_score, mode_score, stacked_modes

softmaxes = arrays(float, (12, 4), elements=st.floats(-30, 30)).map(
    lambda logits: special.softmax(logits, axis=1)
)


def test_certain_predictions_score_the_number_of_classes_in_each_split():
    labels = [0, 1, 2, 3, 0, 0, 1, 1]
    assert inception_score(np.eye(5)[labels], splits=2) == pytest.approx((3, 1))


@given(softmaxes)
def test_the_inception_score_is_the_exponential_of_mutual_information(rows):
    information = stats.entropy(rows.mean(axis=0)) - stats.entropy(rows, axis=1).mean()
    assert inception_score(rows, splits=1) == pytest.approx((np.exp(information), 0))


@given(softmaxes, arrays(int, 4, elements=st.integers(1, 1000)))
def test_the_mode_score_reduces_to_the_inception_score(rows, label_counts):
    assert mode_score(rows, label_counts) == pytest.approx(inception_score(rows, splits=1)[0])


@pytest.mark.parametrize("modes", [1, 300, 1000])
def test_stacked_modes_of_an_even_spread(modes):
    digits = np.array(list(np.ndindex(10, 10, 10))[-modes:] * 2, np.uint8)
    assert stacked_modes(digits) == pytest.approx({"modes": modes, "reverse_kl": np.log(1000 / modes)})


@pytest.mark.parametrize(
    ("score", "arguments", "message"),
    [
        (inception_score, [np.ones((20, 3))], "softmax"),
        (inception_score, [np.full((20, 3), np.nan)], "finite"),
        (inception_score, [np.eye(3)], "N ≥ 10"),
        (mode_score, [np.eye(3), [1, 0, 1]], "3 positive numbers"),
        (stacked_modes, [[[1, 2, 10]]], "from 0 to 9"),
    ],
)
def test_bad_input_is_refused(score, arguments, message):
    with pytest.raises(InputError, match=message):
        score(*arguments)
