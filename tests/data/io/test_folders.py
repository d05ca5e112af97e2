"""Folders, globs and object stores, as their writers mean them."""

import datetime as dt
import gzip
import json
import pickle
import socket
import subprocess
import sys
import time
from pathlib import Path

import dask.dataframe as dd
import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import boostgate as bg
from boostgate.cli.group import run
from boostgate.data.io import read_table
from boostgate.data.schema import Conventions
from boostgate.replay.runner.dataset import content_hash, locate, open_data

pytestmark = pytest.mark.filterwarnings("ignore::boostgate.data.messages.DataWarning")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), name)


def read(path, **options):
    return read_table(path, **options).to_pydict()


def test_a_folder_is_its_parts_in_natural_order():
    parts = ["000000_0", "part.2.parquet", "part.10.snappy.parquet", "sub/part-0.c000"]
    litter = ["_temporary/0/part-0.parquet", ".staging/a.parquet", "_old.parquet", "part.2.parquet.bak"]
    for at, name in enumerate(parts + litter):
        write(f"_jobs/t/{name}", y=[at])
    for name in ("_SUCCESS", "README", "schema.json", "notes.md"):
        Path("_jobs/t", name).write_text("y\n9\n")
    assert read("_jobs/t") == {"y": [0, 1, 2, 3]}
    assert read("_jobs/*/part.*.parquet") == {"y": [1, 2]}
    assert read("_jobs/t/**/part-0*") == {"y": [3]}
    Path("_jobs/t/000001_0").write_bytes(Path("_jobs/t/000000_0").read_bytes()[:-9])
    with pytest.raises(bg.DataError, match=r"000001_0.*cut short"):
        read("_jobs/t")
    with pytest.raises(bg.DataError, match="No such file"):
        read("_jobs/t/*.tsv")


def test_every_file_of_data_is_a_part_or_an_error():
    for at, name in enumerate(["t/000000_0", "t/000000_0_copy_1", "t/_k=1/sales.txt", "t/sales.csv"]):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"y\n{at}\n")
    assert read("t") == {"y": [0, 1, 2, 3], "_k": [None, None, 1, None]}
    for name, content, message in [
        ("sales.csv.gz", gzip.compress(b"y\n3\n"), "may hold the same rows"),
        ("late.parquet", pd.DataFrame({"y": [4]}).to_parquet(), "is text, but late.parquet is parquet"),
        ("late.json", b'{"y": 4}', "late.json: It is JSON"),
    ]:
        Path("t", name).write_bytes(content)
        with pytest.raises(bg.DataError, match=message):
            read("t")
        Path("t", name).unlink()


def test_only_what_spark_committed_is_read():
    for at in range(3):
        write(f"stream/k=a b/part-{at}.parquet", y=[at])
        write(f"job/part-0-tid-{at}-x.parquet", y=[at])
    Path("stream/_spark_metadata").mkdir()
    for log, at in (("9.compact", 0), ("10", 2), (".11.tmp", 1)):
        entry = {"path": f"hdfs://old/place/k=a%20b/part-{at}.parquet", "action": "add"}
        Path("stream/_spark_metadata", log).write_text(f"v1\n{json.dumps(entry)}")
    assert read("stream")["y"] == read("stream/*/*.parquet")["y"] == [0, 2]
    Path("job/_started_2").touch()
    Path("job/_committed_1").write_text('{"added": [], "removed": ["part-0-tid-0-x.parquet"]}')
    assert read("job") == {"y": [1]}


def test_partitions_that_only_look_like_one_number_stay_categories():
    for version in ("1.1", "1.10"):
        write(f"t/version={version}/0.parquet", y=[1])
    for stream in (False, True):
        assert bg.Dataset.from_file("t", "y", stream=stream).matrix.values.tolist() == [[0], [1]]


def test_a_name_with_brackets_is_no_glob():
    write("rows [1].parquet", y=[1])
    assert read("rows [1].parquet") == {"y": [1]}


@pytest.mark.parametrize(
    ("spelt", "values"),
    [
        (["2", "10", "__HIVE_DEFAULT_PARTITION__"], [2, 10, None]),
        (["0.5", "1.250"], [0.5, 1.25]),
        (["1.1", "1.2", "1.10"], ["1.1", "1.2", "1.10"]),
        (["false", "true"], [False, True]),
        (
            ["2024-01-31", "2024-02-01 10%3A30%3A00"],
            [dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1, 10, 30)],
        ),
        (["007", "450"], ["007", "450"]),
        (["1", "2", "3", "NA", "a%2Fb"], ["1", "2", "3", "NA", "a/b"]),
        (["01-02-2024", "01-03-2024"], ["01-02-2024", "01-03-2024"]),
    ],
)
def test_the_values_of_partitions_have_their_types(spelt, values):
    for text in spelt:
        write(f"t/key={text}/0.parquet", y=[1])
    assert read("t")["key"] == values


def test_a_partition_that_a_model_learnt_as_a_category_stays_one():
    write("t/day=2024-01-02/0.parquet", y=[1])
    training = bg.Dataset({"day": ["2024-01-01", "2024-01-02"]}, categorical="day")
    assert bg.Dataset.from_file("t", like=training).matrix.values.tolist() == [[1]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([1], "int8"), pa.array([2**40])),
        (pa.array([16_777_217]), pa.array([0.5], "float32")),
        (pa.nulls(1), pa.array(["a"])),
        (pa.nulls(1, "float64"), pa.array(["a"])),
        (pa.nulls(1, "float64"), pa.array([dt.datetime(2024, 1, 1)])),
        (pa.array([], "string"), pa.array([1])),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], "large_string")),
        (
            pa.array([dt.datetime(2024, 1, 1)], pa.timestamp("ms")),
            pa.array([dt.datetime(2024, 1, 1, 0, 0, 0, 5)]),
        ),
    ],
)
def test_types_widen_between_parts(first, second):
    write("t/0.parquet", x=first)
    write("t/1.parquet", x=second)
    assert read("t")["x"] == first.to_pylist() + second.to_pylist()


def test_widening_never_rounds():
    write("t/0.parquet", x=[2**60 + 1])
    write("t/1.parquet", x=[0.5])
    with pytest.raises(bg.DataError, match=r"0\.parquet: Column 'x' can't become double"):
        read("t")


def test_only_an_unnamed_index_is_dropped():
    Path("t").mkdir()
    pd.DataFrame({"y": [1, 2, 3]}).to_parquet("t/0.parquet")
    pd.DataFrame({"y": [1, 2, 3]}, index=[5, 1, 2]).to_parquet("t/1.parquet")
    pd.DataFrame({"y": [1, 2, 3]}, index=pd.Index([5, 1, 2], name="key")).to_parquet("named.parquet")
    assert (list(read("t")), list(read("named.parquet"))) == (["y"], ["y", "key"])


def test_parts_of_text_are_surveyed_as_one():
    Path("t/k=1").mkdir(parents=True)
    Path("t/k=2").mkdir()
    Path("t/k=1/part-0.csv").write_text("x;y\n1.200;5\n")
    Path("t/k=1/part-1.csv").touch()
    Path("t/k=2/part-0.csv.gz").write_bytes(gzip.compress(b"y;x\n6;0,5\n"))
    assert read("t") == {"x": [1200, 0.5], "y": [5, 6], "k": [1, 2]}
    Path("t/k=2/part-1.csv").write_text("y;z\n6;1\n")
    with pytest.raises(bg.DataError, match="has the column 'x'"):
        read("t")


def test_dasks_parts_of_text_lose_their_index():
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5], "y": list("abab")})
    dd.from_pandas(frame, 2).to_csv("t")
    assert read("t") == frame.to_dict("list")
    Path("t/2.part").write_text(";x;y\n4;1.200;a\n")
    with pytest.raises(bg.DataError, match="different separators"):
        read("t")


def test_spark_times_reach_beyond_nanoseconds():
    times = [dt.datetime(1600, 1, 1), dt.datetime(9999, 12, 31)]
    pq.write_table(pa.table({"t": times}), "t", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read("t") == {"t": times}


def test_a_delta_table_has_its_current_rows(monkeypatch):
    def add(mode, **columns):
        deltalake.write_deltalake("t", pa.table(columns), mode=mode, partition_by="k", schema_mode="merge")

    add("append", y=[0], k=["gone"])
    add("overwrite", y=[1, 2], k=["007", "007"])
    add("append", y=[3], k=["a b/%"], late=[0.5])
    deltalake.DeltaTable("t").delete("y = 1")
    assert read("t") == {"y": [3, 2], "k": ["a b/%", "007"], "late": [0.5, None]}
    for part in ("t/k=gone", "t/*/*.parquet", "."):
        with pytest.raises(bg.DataError, match="from the Delta table"):
            read(part)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(bg.BoostgateError, match=r"A Delta table needs deltalake.*'delta' extra"):
        read("t")


def test_column_mapping_is_refused_whatever_deltalake_makes_of_it():
    deltalake.write_deltalake("t", pa.table({"y": [1]}))
    (log,) = Path("t/_delta_log").glob("*.json")
    log.write_text(
        log.read_text().replace('"configuration":{}', '"configuration":{"delta.columnMapping.mode":"name"}')
    )
    with pytest.raises(bg.DataError, match="has column mapping"):
        read("t")


@pytest.mark.parametrize(("log", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")])
def test_other_tables_with_a_log_are_refused(log, name):
    write("t/data/0.parquet", y=[1])
    write(f"t/{log}", y=[1])
    with pytest.raises(bg.DataError, match=name):
        read("t")


def test_the_gate_never_joins_rows_of_training_to_others():
    write("t/train.parquet", y=[1])
    write("t/test.parquet", y=[2])
    with pytest.raises(bg.DataError, match="parts of one table"):
        locate("t")


def test_the_gates_hash_tells_partitions_apart():
    write("a/k=1/0.parquet", y=[1])
    write("b/k=2/0.parquet", y=[1])
    assert content_hash(locate("a").files) != content_hash(locate("b").files)


@pytest.fixture
def store(monkeypatch):
    """A real S3 server on loopback. The keys are dummies, and nothing else is contacted."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"EC2_METADATA_DISABLED": "true", "ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy"}
    settings |= {"REGION": "us-east-1", "ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert server.poll() is None
                time.sleep(0.1)
            query = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{port}"
            yield lambda path, key="sesame": f"s3://dummy:{key}@bucket/{path}?{query}"
        finally:
            server.kill()


def test_an_object_store_is_read_like_a_disk_and_its_password_goes_nowhere(store, capsys, tmp_path):
    frame = pd.DataFrame({"x": np.arange(60) % 7, "k": np.repeat([1, 2], 30)}).eval("y = x + k / 2")
    Path("all").mkdir()
    frame.to_parquet("all/hive", partition_cols=["k"], index=False)
    frame.to_csv("all/rows.csv.gz", index=False)
    frame.to_parquet("all/März + 5% more", partition_cols=["k"], index=False)
    deltalake.write_deltalake("all/my delta", frame)
    for rows in (frame[:9], frame):
        deltalake.write_deltalake("all/delta", rows, mode="overwrite")
    system, _ = pyarrow.fs.FileSystem.from_uri(store("") + "&allow_bucket_creation=true")
    system.create_dir("bucket")
    pyarrow.fs.copy_files(str(tmp_path / "all"), "bucket", destination_filesystem=system, use_threads=False)
    for path in ("hive", "hive/k=*/*.parquet", "rows.csv.gz", "delta", "März + 5% more", "my delta"):
        streamed = bg.Dataset.from_file(store(path), "y", stream=True)
        assert streamed.matrix.values.tolist() == frame[["x", "k"]].to_numpy().tolist()
        location = locate(store(path))
        rows = open_data(location, tmp_path, {}, None, Conventions())
        assert pa.Table.from_batches(rows.scan())["y"].to_pylist() == frame.y.tolist()
        assert content_hash(location.files) == content_hash(locate(f"all/{path}").files)
        assert "sesame" not in repr(location) + rows.name + str(pickle.dumps(streamed))
    commands = [
        (
            0,
            [
                "train",
                store("hive"),
                "--valid",
                store("hive"),
                "--valid",
                store("rows.csv.gz"),
                "--out=m.bgm",
            ],
        ),
        (0, ["evaluate", "m.bgm", store("delta"), "--json"]),
        (2, ["evaluate", "m.bgm", store("hive"), "--weight=absent"]),
        (2, ["predict", "m.bgm", store("absent.csv"), "--debug"]),
        (2, ["predict", store("m.bgm"), store("hive")]),
        (2, ["predict", "m.bgm", store("hive"), store("extra")]),
        (2, ["predict", "m.bgm", store("hive", key="open/sesame")]),
    ]
    for code, line in commands:
        assert run(line + ["--target=y", "--n-rounds=2", "--json"] * (line[0] == "train")) == code
    assert "sesame" not in "".join(capsys.readouterr()) + str(Path("m.bgm").read_bytes())
