import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.core.errors import InputError
from zoo.data.listing import TEST, TRAIN, VALIDATION, speaker_position
from zoo.data.splits import UNUSED, SplitRule, assign_parts


def split(labels, classes=("a", "b"), speakers=None, own=None, **rule):
    labels = np.asarray(labels)
    names = ["clip.wav"] * len(labels) if speakers is None else [f"{s}_nohash_0" for s in speakers]
    positions = np.array([speaker_position(name) for name in names])
    own = np.full(len(labels), TRAIN) if own is None else np.asarray(own)
    return assign_parts(SplitRule(**rule), labels, classes, positions, own, "clips")


def sizes(parts):
    return [np.sum(parts == part) for part in (TRAIN, VALIDATION, TEST)]


def test_many_speakers_follow_the_published_rule():
    digests = [hashlib.sha256(str(speaker).encode()).hexdigest() for speaker in range(300)]
    shares = [int(digest[:16], 16) / 16**16 for digest in digests]
    expected = [TEST if s < 0.15 else VALIDATION if s < 0.27 else TRAIN for s in shares]
    assert split(np.arange(300) % 2, speakers=range(300), seed=5).tolist() == expected


@given(st.integers(3, 99))
def test_few_speakers_keep_the_shares_and_stay_on_one_side(count):
    parts = split([0, 1] * count, speakers=np.repeat(range(count), 2))
    np.testing.assert_array_equal(parts[::2], parts[1::2])
    assert min(sizes(parts)) > 0
    np.testing.assert_allclose(sizes(parts[::2]), np.multiply([0.73, 0.12, 0.15], count), atol=1.2)


@pytest.mark.parametrize("speakers", [None, np.arange(200) // 5])
def test_neither_the_seed_nor_the_other_classes_matter(speakers):
    labels = np.arange(200) % 2
    alone = split(labels - 1, ["b"], speakers, seed=7)
    np.testing.assert_array_equal(alone[1::2], split(labels, speakers=speakers)[1::2])
    assert set(alone[::2]) == {UNUSED}


def test_rows_are_split_per_class():
    parts = split([0] * 100 + [1] * 200)
    assert (sizes(parts[:100]), sizes(parts[100:])) == ([73, 12, 15], [146, 24, 30])


def test_unlabelled_data_keeps_more_for_training():
    assert sizes(split([0] * 200, classes=())) == [180, 10, 10]


@pytest.mark.parametrize(("count", "validation"), [(200, 20), (80_000, 5000)])
def test_validation_is_carved_beside_an_own_test_split(count, validation):
    parts = split(np.arange(count + 10) % 2, own=[TRAIN] * count + [TEST] * 10)
    assert sizes(parts) == [count - validation, validation, 10]
    assert set(parts[-10:]) == {TEST}


def test_own_splits_win_over_speakers():
    own = [TRAIN, TRAIN, VALIDATION, TEST]
    assert split([0, 1, 0, 1], speakers="aaaa", own=own).tolist() == own


def test_a_lone_validation_split_is_the_test_split():
    parts = split([0, 1] * 11, own=[TRAIN] * 20 + [VALIDATION] * 2)
    assert (sizes(parts), parts[-1]) == ([18, 2, 2], TEST)


def test_the_papers_split_is_exact_and_follows_the_seed():
    paper = {"by": "random", "train_per_class": 50, "validation_per_class": 15}
    data = {"labels": [0, 1] * 100, "speakers": range(200), "own": [TRAIN] * 190 + [TEST] * 10}
    parts = split(**data, **paper)
    assert sizes(parts[::2]) == sizes(parts[1::2]) == [50, 15, 35]
    np.testing.assert_array_equal(parts, split(**data, **paper))
    assert (parts != split(**data, **paper, seed=1)).any()


def test_a_random_split_never_trains_on_an_arrays_test_set():
    parts = split([0, 1] * 55, own=[TRAIN] * 100 + [TEST] * 10, by="random", train_per_class=20)
    assert sizes(parts[:100]) == [40, 10, 0]
    assert set(parts[100:]) == {TEST}


def test_numbers_cap_a_speaker_split():
    data = {"labels": [0, 1] * 200, "speakers": range(400)}
    whole, capped = split(**data), split(**data, train_per_class=30, validation_per_class=999)
    assert sizes(capped) == [60, *sizes(whole)[1:]]
    assert ((capped == whole) | (capped == UNUSED)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [0, 0, 0, 1, 1]}, "'b' of clips has too few examples"),
        ({"labels": [0, 0, 0, 1], "by": "random"}, "'b' of clips has too few examples"),
        ({"labels": [0, 1] * 4, "speakers": "aaaabbbb"}, "too few speakers.*`split`=random"),
        ({"labels": [0, 1] * 9, "by": "random", "train_per_class": 8}, "Lower `train_per_class`"),
        ({"labels": [0], "train_per_class": 0}, "at least 1"),
        ({"labels": [0], "by": "chance"}, "speaker or random"),
    ],
)
def test_impossible_splits(arguments, message):
    with pytest.raises(InputError, match=message):
        split(**arguments)
