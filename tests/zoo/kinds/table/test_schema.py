import csv
import datetime
import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.core.errors import InputError
from zoo.kinds.table import dates, writing
from zoo.kinds.table.cells import TEXT, read_table
from zoo.kinds.table.columns import Categories, Column, Numbers
from zoo.kinds.table.dates import Dates
from zoo.kinds.table.schema import Schema

ROWS = 120


@pytest.fixture
def saved(tmp_path):
    def save(separator=",", **columns):
        with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([columns, *zip(*columns.values(), strict=True)])
        return read_table(tmp_path / "t.csv")

    return save


def written(schema, x, tmp_path):
    writing.write(schema, [np.float32(x)], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def typed_frame():
    rng = np.random.default_rng(0)
    days = pd.Series(pd.Timestamp("2023-12-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D"))
    gaps = rng.random(ROWS) < 0.2
    return pd.DataFrame(
        {
            "count": rng.integers(-5, 50, ROWS).astype("int16"),
            "far": (1e9 + rng.normal(0, 3, ROWS)).round(3),
            "single": rng.normal(0, 1, ROWS).round(2).astype("float32"),
            "some": pd.Series(rng.integers(0, 9, ROWS), dtype="Int64").mask(gaps),
            "word": pd.Series(rng.choice(["a b", "NA", "Zoë"], ROWS), dtype=TEXT).mask(gaps),
            "digits": pd.Series(rng.choice(["1", "2", "10"], ROWS), dtype=TEXT),
            "flag": rng.random(ROWS) < 0.3,
            "maybe": pd.Series(rng.random(ROWS) < 0.3, dtype="boolean").mask(gaps),
            "grade": pd.Categorical.from_codes(
                rng.integers(0, 3, ROWS), pd.Index(["low", "mid", "high"], TEXT), True
            ),
            "level": pd.Categorical(rng.choice([3, 10], ROWS)),
            "day": days.mask(gaps),
            "zoned": (days + pd.Timedelta(hours=9)).dt.tz_localize("Europe/Oslo"),
            "date": days.dt.date,
            "nothing": np.nan,
        }
    )


def test_a_dataframe_comes_back_with_its_values_and_types(tmp_path):
    frame = typed_frame()
    schema = Schema.from_config(json.loads(json.dumps(Schema.infer(frame).to_config())))
    pd.testing.assert_frame_equal(writing.to_frame(schema, schema.encode(frame)), frame, check_exact=True)
    frame.to_parquet(tmp_path / "t.parquet")
    np.testing.assert_array_equal(schema.encode(read_table(tmp_path / "t.parquet")), schema.encode(frame))


def test_numbered_columns_keep_their_numbers():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)))
    schema = Schema.infer(frame)
    pd.testing.assert_frame_equal(writing.to_frame(schema, schema.encode(frame)), frame, atol=1e-6)


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1,5", "-2,25", "1.000,5"], ";", [1.5, -2.25, 1000.5]),
        (["1,234", "12", "1,234,567.5"], ",", [1234, 12, 1234567.5]),
        (["1,234", "12", "5,678"], ",", [1234, 12, 5678]),
        (["1 234", "−12", "１２"], ",", [1234, -12, 12]),
        (["$1,200.50", "-$3.00", "($4.25)"], ",", [1200.5, -3, -4.25]),
        (["5%", "12.5%", "n/a"], ",", [5, 12.5, np.nan]),
        (["5 kg", "7 kg", "?"], ",", [5, 7, np.nan]),
        (["1e3", "2.5-", ""], ",", [1000, -2.5, np.nan]),
    ],
)
def test_numbers_as_people_write_them(saved, cells, separator, values):
    frame = saved(separator, size=cells, other=["x"] * 3)
    schema = Schema.infer(frame)
    np.testing.assert_array_equal(
        writing.to_frame(schema, schema.encode(frame))["size"].astype(float), values
    )


def test_other_columns_settle_an_unclear_mark_or_it_is_refused(saved):
    schema = Schema.infer(saved(";", size=["1.234", "987"], share=["0,5", "0,25"]))
    assert schema.columns[0].high == 1234
    with pytest.raises(InputError, match=r"'1\.234' on line 2.*decimal mark"):
        Schema.infer(saved(";", size=["1.234", "987"], kind=["a", "a"]))


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2023-11-02"],
        ["31/01/2024", "02/11/2023"],
        ["1/31/2024", "11/2/2023"],
        ["01.02.2024", "02.11.2023"],
        ["31 Jan 2024", "02 Nov 2023"],
        ["2024-01-31T08:30:00Z", "2024-01-30T23:59:01Z"],
        ["2024-01", "2023-11"],
        ["08:30", "17:45"],
        ["$12.50", "-$3.00"],
        ["007", "012"],
    ],
)
def test_cells_are_written_as_they_were(saved, tmp_path, cells):
    frame = saved(value=cells * 3)
    schema = Schema.infer(frame)
    assert isinstance(
        schema.columns[0], {"$": Numbers}.get(cells[0][0], Categories if "007" in cells else Dates)
    )
    assert written(schema, schema.encode(frame), tmp_path)[1:3] == [[cell] for cell in cells]


def test_dates_that_could_be_either_way_round_are_refused(saved):
    with pytest.raises(InputError, match="day or the month"):
        Schema.infer(saved(day=["01/02/2024", "03/04/2024"]))


@pytest.mark.parametrize(
    "cells", [[f"{n / 7:.2f}" for n in range(60)], ["1", "2", "3"] * 20, ["2024-01-31"] * 60]
)
@pytest.mark.parametrize("word", ["unknown", "inf", "#DIV/0!", "today"])
def test_a_stray_word_is_named_with_its_column_and_line(saved, cells, word):
    frame = saved(size=[*cells[:40], word, *cells[40:]])
    with pytest.raises(InputError, match=f"Column 'size' of .*t.csv has '{word}' on line 42"):
        Schema.infer(frame)
    assert word in Schema.infer(frame, categorical=["size"]).columns[0].values


def test_a_scale_with_a_word_is_categories_and_says_so(saved):
    assert "numbers mixed with words" in Schema.infer(saved(doors=["2", "4", "more"] * 20)).account()


def test_identifiers_and_free_text_are_named_and_never_stored(saved):
    rng = np.random.default_rng(0)
    private = {
        "row": range(7001, 7001 + ROWS),
        "patientID": [8100 + n // 4 for n in range(ROWS)],
        "who": [f"Secret{n}" for n in range(ROWS)],
        "contact": [f"secret{n % 5}@example.org" for n in range(ROWS)],
        "card": rng.integers(10**15, 10**16, ROWS),
        "said": ["fine"] * (ROWS - 3) + [f"Secret words that only row {n} has ever held" for n in range(3)],
        "rarely": [""] * (ROWS - 2) + ["Secret A", "Secret B"],
        "unwanted": ["Secret"] * ROWS,
    }
    kept = {
        "year": range(1900, 1900 + ROWS),
        "pay": rng.integers(9000, 900_000, ROWS),
        "shop_id": [4, 9] * 60,
    }
    schema = Schema.infer(saved(**private, **kept), ignore=["Unwanted"])
    assert [column.name for column in schema.columns if type(column) is Column] == list(private)
    assert list(writing.to_frame(schema, np.zeros((1, 3), "float32"))) == list(kept)
    assert "secret" not in json.dumps(schema.to_config()).lower() + schema.account().lower()
    assert schema.account().count("left out") == len(private)


def test_drawn_values_get_the_rounding_and_range_of_the_input(saved, tmp_path):
    months = ["2024-01-01", "2024-02-01", "2024-03-01", ""]
    schema = Schema.infer(saved(mass=[0, 25, 100, 0], cost=["0.10", "NA", "9.99", "0.11"], month=months))
    assert written(schema, [[37, 1.234, 40 * dates.DAY], [1e9, np.nan, -1e9]], tmp_path) == [
        ["mass", "cost", "month"],
        ["25", "1.33", "2024-02-01"],
        ["100", "NA", "2024-01-01"],
    ]


def test_text_that_a_spreadsheet_would_run_stays_text(saved, tmp_path):
    frame = saved(**{"=name": ["=1+1", "@x", "+a", "-b", "-"] * 4, "n": [-1] * 20})
    schema = Schema.infer(frame)
    rows = written(schema, schema.encode(frame), tmp_path)
    assert [row[0] for row in rows[:6]] == ["'=name", "'=1+1", "'@x", "'+a", "'-b", "-"]
    assert rows[1][1] == "-1"
    assert Schema.infer(read_table(tmp_path / "out.csv")) == schema


def test_a_new_file_is_encoded_by_the_stored_schema(saved, caplog):
    schema = Schema.infer(
        saved(size=[0, 2] * 5, kind=["cat", "dog"] * 5, y=[1, 0] * 5), label_column="y", keep_label=False
    )
    new = saved(Y=["1.0", "7", ""], extra=["a", "b", "c"], KIND=["Dog", "emu", ""], size=[9, "", 1])
    np.testing.assert_array_equal(schema.encode(new), [[9, 1], [np.nan, np.nan], [1, np.nan]])
    assert "'emu' on line 3" in caplog.text
    assert (schema.classes, schema.categories) == (("0", "1"), (0, 2))
    assert schema.labels(new) == ["1", "7", None]
    with pytest.raises(InputError, match="needs the column 'kind'"):
        schema.encode(saved(size=[1]))
    with pytest.raises(InputError, match="'big' on line 2"):
        schema.encode(saved(size=["big"], kind=["cat"]))


def test_a_file_may_be_changed_in_pandas_after_it_is_read(saved):
    frame = saved(size=["1.5", "2"] * 5).assign(twice=lambda rows: 2 * rows["size"].astype("float32"))
    schema = Schema.infer(frame)
    assert writing.to_frame(schema, schema.encode(frame)).dtypes.tolist() == ["float64", "float32"]


def test_zeros_among_far_values_cost_no_digits():
    frame = pd.DataFrame({"reading": [0] * 10 + [1_700_000_003 + 7 * n % 40 for n in range(60)]})
    schema = Schema.infer(frame)
    pd.testing.assert_frame_equal(writing.to_frame(schema, schema.encode(frame)), frame)


def test_postal_codes_and_scores_are_categories():
    frame = pd.DataFrame(
        {"zip": [10001, 94110, 60601] * 5, "score": ["1:0", "2:1", "0:0"] * 5, "raw": [b"\xff"] * 15}
    )
    assert Schema.infer(frame).categories == (3, 3, 1)


def test_a_rare_spelling_joins_the_common_one(saved):
    schema = Schema.infer(saved(sex=["Male", "Female"] * 10 + ["male."], gene=["Aa"] * 19 + ["aa"] * 2))
    assert [column.values for column in schema.columns] == [("Female", "Male"), ("Aa", "aa")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_column": "knd"}, "`label_column` names 'knd'.*nearest columns are 'kind'"),
        ({"categorical": ["code"]}, "limit of 1,000 categories"),
        ({"ignore": ["kind"]}, "no column to learn from"),
        ({"ignore": ["kind"], "label_column": "kind"}, "names too"),
    ],
)
def test_bad_options_are_refused(saved, options, message):
    with pytest.raises(InputError, match=message):
        Schema.infer(saved(kind=["a"] * 1001, code=[f"c{n}" for n in range(1001)]), **options)


def test_a_graph_serves_the_values_of_the_dataframe():
    frame = typed_frame()
    schema = Schema.infer(frame, label_column="grade")
    served = tf.function(lambda x: writing.served(schema, x), autograph=False)(schema.encode(frame))
    assert set(served) == {*frame, "some_missing"}
    assert served["some_missing"].numpy().tolist() == frame["some"].isna().tolist()
    assert served["far"].numpy().tolist() == frame["far"].tolist()
    assert served["some"].numpy().tolist() == frame["some"].fillna(0).tolist()
    assert [word.decode() for word in served["grade"].numpy()] == frame["grade"].tolist()
    assert [day.decode() for day in served["day"].numpy()] == frame["day"].dt.strftime("%F").fillna(
        ""
    ).tolist()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.datetimes(datetime.datetime(1000, 1, 1)))
def test_dates_in_a_graph_are_those_of_the_calendar(moment):
    seconds = (moment - datetime.datetime(1970, 1, 1)) // datetime.timedelta(seconds=1)
    text = dates.iso_8601(tf.constant([seconds], tf.float64), with_time=True)
    assert text[0].numpy().decode() == moment.isoformat(timespec="seconds")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(-(10**6), 10**6), min_size=1, max_size=15), st.integers(0, 4), st.integers(-1, 1))
def test_rounded_numbers_come_back_exactly_however_far_from_zero(units, decimals, far):
    frame = pd.DataFrame({"value": [(unit + far * 10**12) / 10**decimals for unit in units]})
    schema = Schema.infer(frame)
    assert writing.to_frame(schema, schema.encode(frame))["value"].tolist() == frame["value"].tolist()
