import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.core.digests import digest
from zoo.core.errors import InputError
from zoo.data.listing import TEST, TRAIN, VALIDATION
from zoo.data.record import Record
from zoo.data.speakers import speaker_position
from zoo.data.splits import UNUSED, SplitRule, assign_parts


def split(labels, classes=("a", "b"), speakers=None, own=None, contents=None, **rule):
    count = len(labels)
    positions = [np.nan] * count if speakers is None else [speaker_position(str(s)) for s in speakers]
    digests = np.array([[digest(b"%d" % n)] * 2 for n in contents or range(count)], np.uint64)
    own = np.full(count, TRAIN) if own is None else np.asarray(own)
    record = Record(digests, np.asarray(labels), np.array(positions), own, np.ones(count, bool))
    return assign_parts(SplitRule(**rule), record, classes, "clips")


def sizes(parts):
    return [np.sum(parts == part) for part in (TRAIN, VALIDATION, TEST)]


def test_many_speakers_follow_the_published_rule():
    digests = [hashlib.sha256(str(speaker).encode()).hexdigest() for speaker in range(300)]
    shares = [int(digest[:16], 16) / 16**16 for digest in digests]
    expected = [TEST if s < 0.15 else VALIDATION if s < 0.27 else TRAIN for s in shares]
    assert split(np.arange(300) % 2, speakers=range(300), seed=5).tolist() == expected


@given(st.integers(3, 99))
def test_few_speakers_stay_on_one_side_and_most_of_them_train(count):
    parts = split([0, 1] * count, speakers=np.repeat(range(count), 2))
    np.testing.assert_array_equal(parts[::2], parts[1::2])
    assert min(sizes(parts)) > 0
    assert sizes(parts[::2])[0] >= min(0.6 * count - 1, count - 2)


@pytest.mark.parametrize("speakers", [None, np.arange(200) // 5])
def test_neither_the_seed_nor_the_other_classes_matter(speakers):
    labels = np.arange(200) % 2
    alone = split(labels - 1, ["b"], speakers, seed=7)
    np.testing.assert_array_equal(alone[1::2], split(labels, speakers=speakers)[1::2])
    assert set(alone[::2]) == {UNUSED}


@given(st.lists(st.integers(0, 10**6), min_size=60, max_size=60, unique=True), st.integers(0, 1000))
def test_a_files_side_does_not_depend_on_other_files(added, offset):
    own = list(range(10**7 + 300 * offset, 10**7 + 300 * offset + 300))
    before = split([0, 1] * 150, contents=own)
    np.testing.assert_array_equal(split([0, 1] * 180, contents=added + own)[60:], before)


def test_the_shares_hold_and_copies_stay_together():
    parts = split([0, 1] * 10_000, contents=[n % 10_000 for n in range(20_000)])
    np.testing.assert_array_equal(parts[:10_000], parts[10_000:])
    np.testing.assert_allclose(np.divide(sizes(parts), 20_000), [0.73, 0.12, 0.15], atol=0.01)


@given(st.integers(3, 30), st.integers(0, 1000))
def test_the_smallest_classes_have_examples_on_every_side(count, offset):
    parts = split([0] * count + [1] * 50, contents=range(100 * offset, 100 * offset + count + 50))
    assert min(sizes(parts[:count])) > 0


def test_the_first_release_split_rows_per_class():
    parts = split([0] * 100 + [1] * 200, version=1)
    assert (sizes(parts[:100]), sizes(parts[100:])) == ([73, 12, 15], [146, 24, 30])


def test_unlabelled_data_keeps_more_for_training():
    assert sizes(split([0] * 20_000, classes=())) == pytest.approx([18_000, 1000, 1000], rel=0.1)


@pytest.mark.parametrize(("count", "validation"), [(8000, 800), (80_000, 5000)])
def test_validation_is_carved_beside_an_own_test_split(count, validation):
    parts = split(np.arange(count + 10) % 2, own=[TRAIN] * count + [TEST] * 10)
    assert sizes(parts) == pytest.approx([count - validation, validation, 10], rel=0.1)
    assert set(parts[-10:]) == {TEST}


def test_own_splits_win_over_speakers():
    own = [TRAIN, TRAIN, VALIDATION, TEST]
    assert split([0, 1, 0, 1], speakers="aaaa", own=own).tolist() == own


def test_a_lone_validation_split_is_the_test_split():
    parts = split([0, 1] * 11, own=[TRAIN] * 20 + [VALIDATION] * 2, version=1)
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
        ({"labels": [0, 0, 0, 1, 1]}, "'b' of clips has too few different examples"),
        ({"labels": [0, 0, 0, 1], "by": "random"}, "'b' of clips has too few different examples"),
        ({"labels": [0, 1] * 4, "speakers": "aaaabbbb"}, "too few speakers.*`split`=random"),
        ({"labels": [0, 1] * 9, "by": "random", "train_per_class": 8}, "Lower `train_per_class`"),
        ({"labels": [0], "train_per_class": 0}, "at least 1"),
        ({"labels": [0], "by": "chance"}, "speaker or random"),
    ],
)
def test_impossible_splits(arguments, message):
    with pytest.raises(InputError, match=message):
        split(**arguments)
