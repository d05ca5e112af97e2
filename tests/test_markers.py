"""Markers are planted in every kind of column. After every command and export, no output holds one."""

import re
import sqlite3
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import boostgate as bg
import boostgate.mlflow
import boostgate.onnx
from boostgate.cli.group import run
from boostgate.sklearn import BoostgateClassifier
from tests.replay.conftest import registry, shared_registry  # noqa: F401
from tests.replay.scoring import RECIPES, meal_row, plan

# A split on the phone number lies between two of them.
MARKER = re.compile(rb"qzx|7731905\d{3}(?!\.5)", re.IGNORECASE)
REPORTS = "--report {0}.html --markdown {0}.md --junit {0}.xml"


def customers(first, n_rows=900):
    """Three visits each."""
    rng, at = np.random.default_rng(first), np.arange(first, first + n_rows)
    rows = pd.DataFrame(
        {
            "x": rng.normal(size=n_rows),
            "email": [f"qzx{row}@example.org" for row in at],
            "customer": [f"QZX-{row // 3}" for row in at],
            "surname": [f"Qzx{row // 3}son" for row in at],
            "phone": 7731905000 + at // 3,
            "town": [f"Qzxville {row}" if row % 50 == 0 else "abc"[row % 3] + "-town" for row in at],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(at, "h"),
        }
    )
    mood = rng.choice(["angry", "happy"], n_rows)
    rows["note"] = [
        f"Call from qzx{row}name who is {word} about it, again" for row, word in zip(at, mood, strict=True)
    ]
    rows["y"] = (rows.x + (mood == "angry") + (rows.town == "a-town") + rng.normal(size=n_rows) > 1) * 1
    return rows


def contents(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).to_csv().encode() + path.read_bytes()
    if path.suffix == ".db":
        return "\n".join(sqlite3.connect(path).iterdump()).encode()
    return path.read_bytes()


def with_markers(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".whl"]
    assert files
    return [str(path) for path in files if MARKER.search(contents(path))]


@pytest.fixture
def outputs(registry, tmp_path, monkeypatch, capfd):  # noqa: F811
    """The working folder, with the inputs beside it. Whatever is printed or warned of must be clean too."""
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield tmp_path / "out"
    said = [*"".join(capfd.readouterr()).splitlines(), *(str(each.message) for each in caught)]
    assert [line for line in said if MARKER.search(line.encode())] == []


def test_tables(outputs, registry):  # noqa: F811
    rows, name = customers(0), registry.new_name()
    rows.to_csv("../train.csv", index=False)
    customers(900).to_parquet("../holdout.parquet")
    Path("../criteria.toml").write_text('cluster = "customer"\nslices = ["town", "surname", "auto"]')
    train = "train ../train.csv --target y --entity customer --n-threads 1"
    gate = "--dataset ../holdout.parquet --config ../criteria.toml"
    for line in (
        f"{train} --n-rounds 2 --out old.bgm --register {name} --held-out held.csv",
        f"{train} --out new.bgm --register {name} --history history.csv --json",
        f"{train} --n-rounds 3 --booster linear --out linear.bgm",
        f"{train} --n-rounds 3 --init-model old.bgm --stream --out warm.bgm",
        f"{train} --n-rounds 3 --cv 2",
        "evaluate new.bgm ../holdout.parquet",
        "predict new.bgm ../holdout.parquet --out predictions.csv",
        f"register linear.bgm --name {name}",
        f"compare new.bgm linear.bgm {gate} --training-data ../train.csv --json",
        "compare new.bgm old.bgm --dataset ../train.csv --training-data ../train.csv",
        f"replay --model_name {name} --model_version 2 --baseline_version 1 {gate} "
        f"{REPORTS.format('replay')}",
        f"compare old.bgm new.bgm {gate} --scores scores.parquet {REPORTS.format('compare')} --db results.db",
        f"decide scores.parquet {REPORTS.format('decide')}",
        f"promote --model_name {name} --model_version 2 --override checked",
        f"monitor new.bgm old.bgm {gate} --time day --window 10d --report monitor.html",
        "history --json",
        "history --promotions",
    ):
        assert run(line.split()) in (0, 1, 3), line
    model = bg.load("new.bgm")
    Path("new.onnx").write_bytes(boostgate.onnx.export(model).SerializeToString())
    plain = bg.train(bg.Dataset(rows, "y", drop=["note", "day"], entity="customer"), n_rounds=3)
    bg.to_lightgbm(plain, "plain.txt")
    boostgate.mlflow.save_model(model, "flavour", input_example=rows[:3], pip_requirements=[])
    X = rows.drop(columns=["y", "customer"])
    pd.to_pickle(BoostgateClassifier(n_estimators=3).fit(X, rows.y, entity=rows.customer), "estimator.pkl")
    stored = Path(registry.client.get_model_version_download_uri(name, "2").removeprefix("file://"))
    tags = [registry.client.get_model_version(name, version).tags for version in "12"]
    assert not MARKER.search(repr(tags).encode())
    assert with_markers(outputs) + with_markers(stored) == []


def test_a_kept_id_is_in_the_saved_scores_alone(outputs):
    rows = customers(0, 300).assign(new=0.4, old=0.5)
    settings = {"keep": "email", "slices": "email", "target": "y"}
    result = bg.replay.compare(
        "column:new", "column:old", rows, config=settings, scores="../s.parquet", report="r.html"
    )
    print(result.to_json())
    assert with_markers(outputs) == []
    assert pd.read_parquet("../s.parquet").by_email.tolist() == rows.email.tolist()


def test_meal_plans(outputs):
    rows = [
        meal_row(
            household=f"qzx{at // 2}@example.org", excluded_ingredients=["no peanuts", f"what qzx{at} hates"]
        )
        | {"metadata": {"event_id": f"qzx{at // 2}-week"}}
        for at in range(40)
    ]
    for at, row in enumerate(rows):
        row["input"]["household"]["allergies"] = ["salicylates"]
        row["input"]["household"]["restrictions"] = [f"the qzx{at} diet"] * (at == 7)
    pd.DataFrame(rows).to_parquet("../rows.parquet")
    pd.DataFrame(RECIPES).to_parquet("../recipes.parquet")

    def echoing(frame):
        return [
            plan("satay") if at % 3 else {"to": household} for at, household in enumerate(frame.household)
        ]

    def steady(frame):
        return [plan("congee")] * len(frame)

    files = {"report": "r.html", "markdown": "r.md", "junit": "r.xml", "scores": "s.parquet", "db": "r.db"}
    result = bg.replay.compare(echoing, steady, "../rows.parquet", **files)
    print(result.to_text(), result.to_json())
    assert with_markers(outputs) == []
    assert pd.read_parquet("s.parquet")["by_input.household.id"][5] == "(as in row 4)"
    for word in ("peanut", "salicylates"):
        assert word in result.to_text()
        assert word not in Path("r.md").read_text() + Path("r.xml").read_text()
    shown = bg.replay.compare(echoing, steady, "../rows.parquet", config={"show_ids": True})
    assert shown.regressions[0].context["input.household.id"] == "qzx0@example.org"
