import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.core import delimited
from zoo.core.delimited import read_cells
from zoo.core.errors import InputError

CLEAN = 'town,size,kind\nOslo,1.5,"a, b"\nBern,2,\nRome,3,c\n'
ROWS = [["Oslo", "1.5", "a, b"], ["Bern", "2", ""], ["Rome", "3", "c"]]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return read_cells(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "town;size;kind\nOslo;1.5;a, b\nBern;2;\nRome;3;c",
        "sep=|\ntown|size|kind\nOslo|1.5|a, b\nBern|2|\nRome|3|c",
        "town\tsize\tkind\nOslo\t1.5\ta, b\nBern\t2\t\nRome\t3\tc",
        'town , size, kind\nOslo, 1.5 , "a, b"\n  \nBern, 2,\n,,\nRome, 3, c\n\n',
        "Towns of Europe,,\n,,\nExported,today\n" + CLEAN,
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("Rome", "town,size,kind\nRome"),
        CLEAN.replace("Oslo", "---,---,---\nOslo"),
        CLEAN + "Total,6.5,\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    cells = read(tmp_path, text)
    assert list(cells) == ["town", "size", "kind"]
    assert cells.to_numpy().tolist() == ROWS


def test_rows_know_their_lines(tmp_path):
    cells = read(tmp_path, 'Title\n\na,b\nx,"two\nlines"\n\ny,1\nz,2\n')
    assert cells.index.tolist() == [4, 7, 8]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",a\n0,x\n1,y\n", ["Unnamed: 0", "a"]),
        ("0,1\n0.5,1.5\n-1,0\n", ["0", "1"]),
        ("land,2019,2020\nx,5,6\ny,7,8\n", ["land", "2019", "2020"]),
        ("only\nx\ny; z\nw\n", ["only"]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"]),
    ],
)
def test_unusual_headers(tmp_path, text, names):
    assert list(read(tmp_path, text)) == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        (CLEAN + "Paris,4,d,e\n", "Line 5 .* 4 cell"),
        (CLEAN + "Par", "Line 5 .* 1 cell"),
        (CLEAN + 'Paris,4,"d\nNice,5,e\n', "Line 5 .* quotation mark"),
        ("a,b,a\n1,2,3\n", "2 columns named 'a'"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n6.2,3.9,virginica\n", "no header"),
        (",".join(f"c{n}" for n in range(1001)) + "\n", "limit of 1,000"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(InputError, match="UTF-8"):
        read(tmp_path, CLEAN + "Zürich,4,d\n", encoding)


def test_the_limit_on_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINES", 200)
    assert len(read(tmp_path, "a,b\n" + "1,2\n" * 200)) == 200
    with pytest.raises(InputError, match="limit of 200 rows"):
        read(tmp_path, "a,b\n" + "1,2\n" * 201)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text('xé ,;"\n', max_size=6), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, cells, separator):
    path = tmp_path_factory.mktemp("cells") / "t.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [("n", "text"), *enumerate(cells)]
        csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    assert read_cells(path)["text"].tolist() == [cell.strip() for cell in cells]
