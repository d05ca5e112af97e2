import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import zipfile

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boostgate import DataError, ParameterError
from boostgate.cli.csv_output import write_csv
from boostgate.data.io import ReadOptions, open_table, read_table
from boostgate.data.messages import DataWarning

CLEAN = (
    "age,income,city,joined\n31,1250.5,Zürich,2024-01-31\n,-7.25,São Paulo,2023-12-01\n58,0.5,,2024-02-29\n"
)
EXPECTED = {
    "age": [31, None, 58],
    "income": [1250.5, -7.25, 0.5],
    "city": ["Zürich", "São Paulo", None],
    "joined": [dt.datetime(2024, 1, 31), dt.datetime(2023, 12, 1), dt.datetime(2024, 2, 29)],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("data.csv", content)
    return buffer.getvalue()


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1250", "1.250"),
    "thousands spaces": GERMAN.replace("1250", "1\xa0250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "separator line": "sep=;\n" + GERMAN,
    "padding": CLEAN.replace(",", " , ").replace("Zürich ", '"Zürich"'),
    "Windows lines": CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "some trailing separators": CLEAN.replace("-31\n", "-31,, \n"),
    "title": "Customers, by city\n\n" + CLEAN,
    "padded title": "Customers,,,\nExported,2024-03-01,,\n,,,\n" + CLEAN,
    "group names": "Person,,Place,\n" + CLEAN,
    "other case": CLEAN.replace("age,income", " AGE,Income "),
    "markers": CLEAN.replace("\n,", "\n?,").replace(",,", ",NA,"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "UTF-8 mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN),
}

pytestmark = pytest.mark.filterwarnings("ignore::boostgate.data.messages.DataWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.csv"


@pytest.fixture
def read(path):
    def read(content, columns=None, kinds=None, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options), columns=columns, kinds=kinds).to_pydict()

    return read


@pytest.fixture
def column(read):
    def column(cells, separator=",", kind=None, **options):
        text = "".join(f'"{cell}"{separator}1\n' for cell in cells)
        return read(f"x{separator}y\n{text}", kinds=kind and {"x": kind}, **options)["x"]

    return column


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(read, variant):
    assert read(VARIANTS[variant], list(EXPECTED)) == EXPECTED
    assert list(read(VARIANTS[variant]).values()) == list(EXPECTED.values())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", " ", "?", "null", "-", "+2"], [1, None, None, None, None, None, 2]),
        (["1e3", "-inf", "−2", ".5"], [1000, -float("inf"), -2, 0.5]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["(29.28)", "1,000.5", "7.25-"], [-29.28, 1000.5, -7.25]),
        (["$(1,200.00)", "$3"], [-1200, 3]),
        (["1", "1-", "2-"], ["1", "1-", "2-"]),
        (["100", "1-"], [100, -1]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["12%", "0.5 %"], [0.12, 0.005]),
        (["TRUE", "false", ""], [True, False, None]),
        (["007", "450", "NA"], ["007", "450", None]),
        (["007", "450", "?"], ["007", "450", None]),
        (["01", "12"], [1, 12]),
        (["1.2.10", "2.3.11"], ["1.2.10", "2.3.11"]),
        (["NA", "DE", "US", ""], ["NA", "DE", "US", None]),
        (["NA", "red", "None", "?"], [None, "red", "None", None]),
        (["NA", "YES", "NO"], [None, "YES", "NO"]),
        (["31/01/2024", "1/2/24"], [dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1)]),
        (["1/31/2024 12:05 AM", "1/2/2024"], [dt.datetime(2024, 1, 31, 0, 5), dt.datetime(2024, 1, 2)]),
        (["01.02.2024"], [dt.datetime(2024, 2, 1)]),
        (["3 March 2024", "04-Dec-99"], [dt.datetime(2024, 3, 3), dt.datetime(1999, 12, 4)]),
        (["2024-01-01T01:00:00.25+02:00"], [dt.datetime(2023, 12, 31, 23, 0, 0, 250000)]),
        (["13:05", "1:05:09 pm"], [dt.time(13, 5), dt.time(13, 5, 9)]),
    ],
)
def test_how_cells_are_read(column, cells, expected):
    assert column(cells, header=True) == expected


@pytest.mark.parametrize(
    ("cells", "separator", "flag", "option", "expected"),
    [
        (["1,234"], ",", "--decimal", {"decimal": "."}, [1234]),
        (["1,234"], ";", "--decimal", {"decimal": ","}, [1.234]),
        (["1.234"], ";", "--decimal", {"decimal": ","}, [1234]),
        (["01/02/2024"], ",", "--date-order", {"date_order": "mdy"}, [dt.datetime(2024, 1, 2)]),
        (["1", "2", "ask", "4"], ",", "row 2 holds 'ask'.*--missing", {"missing": ["ask"]}, [1, 2, None, 4]),
    ],
)
def test_ambiguity_is_refused_with_the_flag_that_settles_it(column, cells, separator, flag, option, expected):
    with pytest.raises(DataError, match=f"data.csv: Column 'x'.*{flag}"):
        column(cells, separator)
    assert column(cells, separator, **option) == expected


def test_other_columns_settle_an_ambiguous_one(read):
    assert read("a;b;c;d\n1.234;0,5;01/02/2024;31/01/2024\n")["a"] == [1234]
    assert read("c,d\n01/02/2024,31/01/2024\n")["c"] == [dt.datetime(2024, 2, 1)]


@given(st.integers(11, 60), st.integers(1, 60))
def test_a_word_in_a_quantity_is_refused(tmp_path_factory, n_numbers, n_words):
    path = tmp_path_factory.mktemp("stray") / "data.csv"
    path.write_text("x,y\n" + "".join(f"{n}.5,1\n" for n in range(n_numbers)) + "ask,1\n" * n_words)
    with pytest.raises(DataError, match="'ask'"):
        read_table(path, ReadOptions(header=True))


def test_a_known_kind_decides(column):
    assert column(["007", "7", "NA", ""], kind="text") == ["007", "7", "NA", None]
    assert column(["007", "450"], kind="number") == [7, 450]
    assert column(["1.0", "2", "?"], kind="category") == [1, 2, None]
    assert column(["NA", "red"], missing=[""]) == ["NA", "red"]
    assert column(["-999", "5"], missing=[-999]) == [None, 5]
    with pytest.raises(DataError, match="row 0 holds 'red', which is not a number"):
        column(["red", "blue"], kind="number")
    with pytest.raises(DataError, match="'2023-02-30' is not a day"):
        column(["2023-02-30"])


def test_headers(read):
    with pytest.warns(DataWarning, match="no header"):
        assert read("1, a\n2, b\n") == {"column_1": [1, 2], "column_2": ["a", "b"]}
    assert read("  1  2.5\n 10 -3\n") == {"column_1": [1, 10], "column_2": [2.5, -3]}
    assert list(read("p,x\ne,x\np,b\n")) == ["column_1", "column_2"]
    assert list(read("kind,cap\ne,x\np,b\n")) == ["kind", "cap"]
    assert list(read("0,1,2\n5,6,7\n")) == ["0", "1", "2"]
    assert list(read(",a\n0,6\n")) == ["column_1", "a"]
    assert read("u,,\nv,1,2\nu,3,4\n")["column_1"] == ["u", "v", "u"]
    assert read("x\n1,5\n2,5\n", ["x"]) == {"x": [1.5, 2.5]}
    assert read("name\nNew York\nRome 2\n") == {"name": ["New York", "Rome 2"]}
    years = "id,2019,2020\n1,5,6\n2,7,8\n"
    with pytest.raises(DataError, match="--header"):
        read(years.replace("20", "7"))
    assert read(years)["2020"] == read(years, ["id", "2020"])["2020"] == [6, 8]
    assert read("a,b\nc,d\n1,2\n", skip_rows=1) == {"c": [1], "d": [2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "It is empty"),
        ("a,b\n1,2\n3\n4,5\n", "Line 3 has 1 cells"),
        ("a,b\n1,2\n\n3,4,5\n4,5\n", "Line 4 has 3 cells"),
        ("a,b,\n" + "1,2,\n" * 400 + "1,2,3\n", "Line 402 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 opens a quotation"),
        ('a,b\n1,x\n2,"y\n', "Line 3 opens a quotation"),
        ('a,b\n1,"5 inch\n2,x\n3,"7 inch\n', "Line 2 opens a quotation"),
        ("a,b,c\n-,,-\n1,x,2\n3,y,4\n", "may be a row of units"),
        ("a,a\n1,2\n", "More than one column is named 'a'"),
        (("a,b\n" + "1,é\n" * 9000).encode() + b"2,\xe9\n", "--encoding"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (b"PAR1\x15\x04 and no more", "cut short"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "not a readable workbook"),
        ('{"a": 1, "b": 2}\n', "It is JSON"),
        (bytes(range(256)), "not text"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_a_first_row_of_dashes_counts_once_that_is_settled(read):
    assert read("a,b\n-,-\n1,2\n3,4\n", missing=["-"]) == {"a": [None, 1, 3], "b": [None, 2, 4]}
    assert read("a,b\n-,-\nx,y\n", header=True) == {"a": ["-", "x"], "b": ["-", "y"]}


def test_utf_16_without_a_mark_may_hold_any_signs(read):
    assert read("n\n$5\n$84\n$93\n$29\n$87\n".encode("utf-16-le")) == {"n": [5, 84, 93, 29, 87]}


@pytest.mark.parametrize(
    ("content", "advice", "option", "expected"),
    [
        ('a,b\n1,"5 inch\n2,x\n', "--quote ''", {"quote": ""}, ['"5 inch', "x"]),
        ("a:b\n1:x,y\n2:z\n3:w\n4:u,v\n5:s,t\n6:q,r\n", "--separator", {"separator": ":"}, None),
        ("a,b\n1,1\n2,2\n3,XL\n4,4\n", "--missing.*as Parquet", {"missing": "XL"}, [1, 2, None, 4]),
    ],
)
def test_the_advice_of_an_error_works(read, content, advice, option, expected):
    with pytest.raises(DataError, match=advice):
        read(content)
    assert read(content, **option)["b"] == (expected or ["x,y", "z", "w", "u,v", "s,t", "q,r"])


def test_limits(read, monkeypatch):
    monkeypatch.setattr("boostgate.data.limits.FREE_DECOMPRESSED_BYTES", 1000)
    monkeypatch.setattr("boostgate.data.limits.MAX_FILE_COLUMNS", 10)
    monkeypatch.setattr("boostgate.data.limits.MAX_LINE_BYTES", 100)
    for content in (gzip.compress(b"1,2\n" * 10**6), "1," * 11, "a" * 200):
        with pytest.raises(DataError, match="limit"):
            read(content)


@pytest.mark.parametrize("option", [{"sep": ";"}, {"separator": ";;"}, {"encoding": "hex"}, {"header": 0}])
def test_bad_options(option):
    with pytest.raises(ParameterError, match=next(iter(option))):
        ReadOptions.from_keywords(option)


def test_batches_have_the_types_of_the_whole_file(path, monkeypatch):
    path.write_text("n,c,late\n" + "1,007,\n" * 50 + '2.5,"a\nb",2024-01-01\n' * 20 + "3,cde,\n" * 50)
    whole = read_table(path)
    monkeypatch.setattr("boostgate.data.io.files.BLOCK_CHARACTERS", 37)
    batches = list((table := open_table(path)).select(table.requests(), 4))
    assert max(batch.num_rows for batch in batches) == 4
    assert pa.concat_tables(batches).equals(whole)
    assert whole.schema.types == [pa.float64(), pa.string(), pa.timestamp("us")]


@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False), st.text("ab,;\"\n\t' é", max_size=6)), min_size=1, max_size=9
    ),
    st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("written") / "data.csv"
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("x", "t"), *((x, f"<{t}>") for x, t in rows)])
    table = read_table(path, ReadOptions(decimal="."))
    assert table.to_pydict() == {"x": [x for x, _ in rows], "t": [f"<{t}>" for _, t in rows]}


@pytest.mark.parametrize(
    "cells", [["0.5", "1.234"], ["1.200", "3"], ["007", "450"], ["1.0", ""], ["12", "7"]]
)
@pytest.mark.parametrize("neighbour", ["0.5", "7"])
def test_a_column_of_a_wide_file_reads_as_that_of_a_narrow_one(read, cells, neighbour):
    def column(n_others):
        header = ",".join(f"c{at}" for at in range(n_others + 1))
        return repr(read(header + "".join(f"\n{cell}{f',{neighbour}' * n_others}" for cell in cells))["c0"])

    assert column(60) == column(1)


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def test_workbooks(path):
    rows = [list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]
    save_workbook(path, notes=[["Read me"]], data=[[None, "Customers"], [], *([None, *row] for row in rows)])
    assert read_table(path).to_pydict() == EXPECTED
    save_workbook(path, old=[["a", "b"], [1, 2]], new=rows)
    with pytest.raises(DataError, match="--sheet"):
        read_table(path)
    assert read_table(path, ReadOptions(sheet="new")).to_pydict() == EXPECTED
    save_workbook(path, data=[["a", "b"], [1, "=A2*2"]])
    with pytest.raises(DataError, match="formulas without stored results"):
        read_table(path)


def test_written_text_stays_text_in_a_spreadsheet():
    texts = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", " =1", "-2.5", 'a;=b,"c"', "007"]
    safe = ["'=1+1", "'@SUM(A1)", "'+cmd", "'-2+3", "' =1", "-2.5", 'a;=b,"c"', "007"]
    write_csv(pa.table({"=name": texts, "n": [-0.1] * 8}), file := io.BytesIO())
    rows = list(csv.reader(io.StringIO(file.getvalue().decode())))
    assert rows == [["'=name", "n"], *([text, "-0.1"] for text in safe)]
