"""What stands around the rows of a table: notes, totals, counters, and cells that are left out."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlwt
from numpy.testing import assert_array_equal

import boostgate as bg
from benchmarks.saved_files import sweep
from boostgate.data.io import ReadOptions, read_table

pytestmark = pytest.mark.filterwarnings("ignore::boostgate.data.messages.DataWarning")

ROWS = [f"{'ABC'[k % 3]},{k * 7 % 23},{k + 0.5}" for k in range(20)]
HEADER = "shop,x,y"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*lines, encoding="utf-8"):
    Path("t.csv").write_text("\n".join(lines) + "\n", encoding)
    return "t.csv"


def read(*lines, **options):
    return read_table(write(*lines), ReadOptions(**options)).to_pydict()


def sums(rows):
    return ",".join(str(sum(float(row.split(",")[at]) for row in rows)) for at in (1, 2))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "lines",
    [
        [*ROWS, f"Total,{sums(ROWS)}"],
        [f"Grand total,{sums(ROWS)}", *ROWS],
        [*ROWS, f",{sums(ROWS)}"],
        [f"World,{sums(ROWS)}", *ROWS],
        [*ROWS, "Summe:,,200"],
        [*ROWS, "TOTAL,260,230"],
        [*ROWS, ",Total,200"],
        [*ROWS, f"Total,{sums(ROWS)}", f"Average,{sum(k * 7 % 23 for k in range(20)) / 20},10"],
        [
            *ROWS[:8],
            f"North total,{sums(ROWS[:8])}",
            *ROWS[8:],
            f"South total,{sums(ROWS[8:])}",
            f"All,{sums(ROWS)}",
        ],
        [*ROWS, "", f"Total,{sums(ROWS)}", "", "Source: the tills"],
        [*ROWS, "(20 rows)"],
        [*ROWS, "", "Notes,,", "Returns are not counted.,,"],
        [*ROWS[:9], HEADER, *ROWS[9:]],
    ],
)
def test_rows_that_are_no_data_are_left_out(lines, stream, monkeypatch):
    expected = bg.Dataset.from_file(write(HEADER, *ROWS), "y")
    monkeypatch.setattr("boostgate.data.io.files.BLOCK_CHARACTERS", 110)
    found = bg.Dataset.from_file(write(HEADER, *lines), "y", stream=stream)
    assert found.schema == expected.schema
    assert_array_equal(found.matrix.values, expected.matrix.values)
    assert_array_equal(found.labels, expected.labels)


@pytest.mark.parametrize("last", [["Total,3,1"], ["Total Recall,9,4", "All,2,9"], ["A,900,900"], ["D,,"]])
def test_a_label_alone_makes_no_total(last):
    assert len(read(HEADER, *ROWS, *last)["x"]) == 20 + len(last)


def test_small_tables_lose_no_row_to_chance():
    rng = np.random.default_rng(0)
    for _ in range(100):
        for values in (
            rng.poisson(0.7, (12, 2)),
            rng.integers(-3, 4, (12, 2)),
            rng.lognormal(2, 2, (12, 1)).round(),
        ):
            assert bg.Dataset(pd.DataFrame(values)).n_rows == 12


def test_the_ways_of_saving_a_table_combine():
    assert sweep(20) == {"right": 20}


def test_totals_in_a_frame():
    frame = pd.read_csv(write(HEADER, *ROWS, f"Total,{sums(ROWS)}"))
    with pytest.warns(UserWarning, match=r"Totals are left out, in row\(s\) 20"):
        data = bg.Dataset(frame, "y")
    assert (data.n_rows, data.schema.features[0].categories) == (20, ("A", "B", "C"))
    with pytest.raises(bg.DataError, match=r"Row\(s\) 20 hold totals"):
        bg.Dataset(frame[["shop", "x"]], frame.y)


def test_the_downloads_of_the_world_bank():
    notes = ['"Data Source","World Development Indicators",', "", '"Last Updated Date","2024-06-28",', ""]
    header = '"Country Name","Country Code","1960","1961","1962",'
    rows = [f'"Land {k}","L{k:02}","{"" if k % 2 else k * 1.5}","{k * 1000}","",' for k in range(30)]
    table = read(*notes, header, *rows)
    assert list(table) == ["Country Name", "Country Code", "1960", "1961", "1962"]
    assert table["1961"] == [k * 1000 for k in range(30)]


@pytest.mark.parametrize(
    "header",
    ["land,2019,2020", "2018,2019,2020", ",1/22/20,1/23/20", "land,2020-01,2020-02", "land,size,2020"],
)
def test_periods_as_names(header):
    assert list(read(header, *(f"{k},{k / 4},{k * 3}" for k in range(9))))[1:] == header.split(",")[1:]


def test_years_above_numbers_of_their_size():
    assert list(read("land,2019,2020,2021", "a,1950,1987,2003", "b,2010,1890,1999"))[1] == "2019"


def test_years_among_the_data_make_no_header():
    assert read("a,1999,2004", "b,2001,2003", "c,1987,2020")["column_2"] == [1999, 2001, 1987]
    assert read("a,1999", "b,3500", "c,870")["column_2"] == [1999, 3500, 870]


def test_rows_may_leave_out_their_empty_last_cells():
    table = read("a;b;c;d", "1,5;2;3;4", "2,5;3", "3,5;4;5", "4,5;5;6", "5,5")
    assert table == {
        "a": [1.5, 2.5, 3.5, 4.5, 5.5],
        "b": [2, 3, 4, 5, None],
        "c": [3, None, 5, 6, None],
        "d": [4, *[None] * 4],
    }
    assert read("a,b,note", "1,2,late", "3,4", "5,6,ok")["note"] == ["late", None, "ok"]
    assert read("a,b,c", '1,"x\ny"', "2,z", "3,w", "4,v,5")["b"] == ["x\ny", "z", "w", "v"]
    for broken in (
        ["1,2,3", "4,6", "7,8,9"],
        ["1,2,3", "4,5,6", "7,8"],
        ["1,x,3", "4,one", "two,6", "7,y,9"],
    ):
        with pytest.raises(bg.DataError, match=r"Line [34] has 2 cells"):
            read("a,b,c", *broken)


def test_r_names_no_column_of_row_numbers():
    assert bg.Dataset.from_file(write('"x" "y"', '"1" 5 1', '"2" 3 0', '"3" 8 1'), "y").feature_names == (
        "x",
    )


def test_an_xls_workbook_reads_as_its_csv():
    book = xlwt.Workbook()
    book.add_sheet("about").write(0, 0, "Synthetic")
    sheet, as_date = book.add_sheet("rows"), xlwt.easyxf(num_format_str="DD/MM/YY")
    rows = [
        ["Sales"],
        [],
        ["n", "x", "city", "day"],
        [1, 1.234, "Köln", dt.date(1955, 2, 1)],
        [2, "..", "Łódź"],
    ]
    for at, row in enumerate(rows):
        for place, cell in enumerate(row):
            sheet.write(at, place, cell, *[as_date] * (place == 3))
    book.save("t.xls")
    assert read_table("t.xls").equals(
        read_table(write("n,x,city,day", "1,1.234,Köln,1955-02-01", "2,,Łódź,"))
    )


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp1251", "Самара Омск Пермь"),
        ("cp1250", "Plzeň Český Třebíč"),
        ("gbk", "深圳 成都 杭州"),
        ("shift_jis", "東京 大阪 さっぽろ"),
        ("cp1252", "Zürich Köln Besançon"),
        ("utf-8", "東京 Köln Омск"),
    ],
)
@pytest.mark.parametrize("n_plain", [0, 9000])
def test_encodings(encoding, cities, n_plain):
    cells = ["Rome"] * n_plain + cities.split() * 3000
    path = write("city,n", *(f"{city},1" for city in cells), encoding=encoding)
    assert read_table(path)["city"].to_pylist() == cells


def test_a_model_settles_the_encoding_of_a_few_rows():
    like = bg.Dataset({"name": ["Crème", "Hélène", "Tromsø"], "n": [1, 2, 3]})
    found = bg.Dataset.from_file(write("name,n", "Crème,1", "Hélène,2", encoding="cp1252"), like=like)
    assert_array_equal(found.matrix.values, np.array([[0, 1], [1, 2]]))
