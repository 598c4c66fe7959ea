import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from zoo.core.errors import InputError
from zoo.metrics import rows
from zoo.metrics.report import Legend, row_report
from zoo.metrics.row_picture import side_by_side

LEGEND = Legend(
    ["x", "y", "kind"], [0, 0, 3], lambda place, value: "abc"[int(value)] if place == 2 else f"{value:.0f}"
)


def points(count, seed, rare=0.01, width=2):
    rng = np.random.default_rng(seed)
    centres = np.zeros((3, width))
    centres[1, 0] = centres[2, 1] = 20
    return centres[rng.choice(3, count, p=[0.91 - rare, 0.09, rare])] + rng.normal(size=(count, width))


def table(count, seed):
    """y follows x and is sometimes missing, and kind tells the sign of x."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    y = np.where(rng.random(count) < 0.1, np.nan, x + rng.normal(0, 0.3, count))
    return np.stack([x, y, np.where(rng.random(count) < 0.05, 2, x > 0)], axis=1)


def test_fresh_real_rows_score_like_the_held_out_ones():
    report = row_report(table(1500, 0), table(750, 1), table(750, 2), LEGEND)
    json.dumps(report, allow_nan=False)
    assert report["real_figures"] == "held-out rows"
    assert (report["missed"], report["copies"]) == ([], 0)
    for name in ("detection", "nearer_to_training", "shape_error", "dependence_error", "strays"):
        assert report[name] == pytest.approx(report[f"{name}_real"], abs=0.06)
    assert report["detection"] == pytest.approx(0.5, abs=0.05)


def test_shuffled_columns_keep_their_shape_and_lose_their_dependence():
    real = table(1000, 0)
    report = row_report(real, np.random.default_rng(1).permuted(real, axis=0), None, LEGEND)
    assert report["shape_error"] == 0
    assert report["detection"] > 0.8
    assert report["dependence_error"] > 3 * report["dependence_error_real"]
    assert report["worst_pairs"][0]["columns"] == ["x", "y"]


def test_copied_rows_are_seen():
    real = table(600, 0)
    report = row_report(real, real[::2], table(600, 1), LEGEND)
    assert (report["copies"], report["copies_real"], report["nearer_to_training"]) == (1, 0, 1)
    assert report["nearest_distance"] < 1e-6 < report["nearest_distance_real"]


def test_training_rows_do_not_pass_for_held_out_ones():
    everything = table(100, 0)
    report = row_report(everything[:80], table(20, 1), everything, LEGEND)
    assert (report["rows"]["held_out"], report["copies_real"]) == (20, 0)


def test_missed_categories_and_missing_cells_are_named():
    drawn = table(1000, 1)
    report = row_report(table(1000, 0), drawn[(drawn[:, 2] != 2) & ~np.isnan(drawn[:, 1])], None, LEGEND)
    named = [(entry["column"], entry["category"]) for entry in report["missed"] if "column" in entry]
    assert named == [("y", "(missing)"), ("kind", "c")]


@pytest.mark.parametrize("width", [2, 12])
def test_a_lost_mode_of_one_percent_is_named_and_lowers_the_score(width):
    real, good, bad = points(3000, 0, width=width), points(4000, 1, width=width), points(4000, 1, 0, width)
    (missed,) = row_report(real, bad[:2000])["missed"]
    assert float(missed["mode_near"]["x1"]) == pytest.approx(20, abs=1)
    assert missed["share"] == 0 and missed["share_real"] == pytest.approx(0.01, abs=0.004)
    score = rows.RowScore(real, [0] * width)
    assert score(bad)["score"] < score(good)["score"] - 0.03


def test_no_shift_or_scale_changes_the_score():
    real, drawn = points(1000, 0), points(1000, 1) * 1.1
    moved = [x * [1e-3, 500] + [-74, 1e6] for x in (real, drawn)]
    assert rows.RowScore(moved[0], [0, 0])(moved[1]) == pytest.approx(rows.RowScore(real, [0, 0])(drawn))


def test_a_few_held_out_rows_do_not_pass_a_bad_generator():
    report = row_report(points(200, 0), points(200, 1) + 2, points(10, 2))
    assert report["detection"] > 0.8 > report["detection_real"]


@pytest.mark.parametrize("categories", [[0], [1], [0, 0, 1]])
def test_constant_rows_have_a_report_and_a_picture(categories):
    same, legend = (
        np.zeros((12, len(categories)), "float32"),
        Legend(list("abc")[: len(categories)], categories),
    )
    report = row_report(same, same, None, legend)
    assert (report["detection"], report["shape_error"], report["strays"]) == (0.5, 0, 0)
    assert [axes.get_title() for axes in side_by_side(same, same, legend).axes[:2]] == ["real", "drawn"]


def test_rows_that_cannot_be_judged_are_refused():
    for drawn in (points(5, 0), points(50, 0, width=3), np.full((50, 2), np.inf)):
        with pytest.raises(InputError):
            row_report(points(50, 1), drawn)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(*[st.lists(st.integers(0, 5), min_size=2, max_size=20)] * 2)
def test_column_distances_match_their_definitions(a, b):
    found = rows.column_distances(np.float32([a, a]).T, np.float32([b, b]).T, [0, 6])
    variation = sum(abs(a.count(code) / len(a) - b.count(code) / len(b)) for code in range(6)) / 2
    assert found == pytest.approx([stats.ks_2samp(a, b, method="asymp").statistic, variation])
