"""One synthetic table, saved in random combinations of the ways in which people save files, and read back.

python -m benchmarks.saved_files [N_FILES]
"""

from __future__ import annotations

import csv
import io
import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import boostgate as bg

CITIES = {
    "utf-8": ["Zürich", "Москва", "東京, 港区"],
    "utf-8-sig": ["Zürich", "Łódź", 'The "Hub"'],
    "utf-16": ["Zürich", "Москва", "New\nYork"],
    "cp1252": ["Zürich", "São Paulo", "Köln"],
    "cp1251": ["Москва", "Самара", "Нижний Новгород"],
    "gbk": ["北京", "上海", "深圳"],
}
WAYS = {
    "rows": [30, 400],
    "encoding": list(CITIES),
    "separator": [",", ";", "\t", "|"],
    "decimal": [".", ","],
    "thousands": [False, True],
    "unit": ["{}", "{} kg", "${}", "{} EUR"],
    "dates": ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%b %d, %Y", "%Y-%m-%d 00:00:00"],
    "missing": ["", "NA", "..", "***", "unknown", "-"],
    "quoting": [csv.QUOTE_MINIMAL, csv.QUOTE_ALL],
    "line end": ["\n", "\r\n"],
    "names": [("2019", "2020"), ("count", "score")],
    "index": [None, "", "id"],
    "above": [
        [],
        [["Sales by city"], []],
        [["Data Source", "Tills"], [], ["Last Updated", "2024-06-28"], []],
    ],
    "below": [[], [[], ["Source: the tills"]], [["(rows are synthetic)"]]],
    "totals": [None, "Total", "Grand Total", ""],
    "row ends": ["full", "short", "one more"],
}


def make_table(way: dict, rng: np.random.Generator) -> pd.DataFrame:
    n_rows, (count, score) = way["rows"], way["names"]
    return pd.DataFrame(
        {
            "city": rng.choice(CITIES[way["encoding"]], n_rows),
            "born": pd.to_datetime(rng.integers(-9000, 12000, n_rows), unit="D"),
            "amount": rng.uniform(1, 9000, n_rows).round(2),
            count: rng.integers(0, 500, n_rows),
            score: np.where(rng.random(n_rows) < 0.4, np.nan, rng.normal(size=n_rows).round(2)),
        }
    )


def as_saved(table: pd.DataFrame, way: dict) -> bytes:
    def number(value: float) -> str:
        text = f"{value:,.2f}" if way["thousands"] else f"{value:.2f}"
        text = text.translate(str.maketrans(".,", ",.")) if way["decimal"] == "," else text
        return way["missing"] if np.isnan(value) else text

    def cells(city: str, born: str, amount: float, count: int, score: float) -> list[str]:
        return [city, born, way["unit"].format(number(amount)), str(int(count)), number(score)]

    dated = table.assign(born=table.born.dt.strftime(way["dates"]))
    rows = [list(table), *(cells(*row) for row in dated.itertuples(index=False))]
    if way["totals"] is not None:
        rows.append(cells(way["totals"], "", *table.iloc[:, 2:].sum()))
    if way["index"] is not None:
        rows = [
            [str(at) if 0 < at <= len(table) else "" if at else way["index"], *r] for at, r in enumerate(rows)
        ]
    if way["row ends"] == "short":
        rows = [row if row[-1] else row[:-1] for row in rows]
    elif way["row ends"] == "one more":
        rows = [[*row, ""] for row in rows]
    file = io.StringIO()
    writer = csv.writer(
        file, delimiter=way["separator"], quoting=way["quoting"], lineterminator=way["line end"]
    )
    writer.writerows([*way["above"], *rows, *way["below"]])
    return file.getvalue().encode(way["encoding"])


def outcome(seed: int, path: Path) -> str:
    choose = random.Random(seed).choice
    way = {name: choose(choices) for name, choices in WAYS.items()}
    table = make_table(way, np.random.default_rng(seed))
    path.write_bytes(as_saved(table, way))
    expected = bg.Dataset(table)
    try:
        found = bg.Dataset.from_file(path)
    except bg.DataError as error:
        print(f"refused {seed}: {error} {way}")
        return "refused"
    if found.schema == expected.schema and np.array_equal(found.matrix.values, expected.matrix.values, True):
        return "right"
    print(f"misread {seed}: {found} {way}")
    return "misread"


def sweep(n_files: int) -> Counter[str]:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        return Counter(outcome(seed, Path(folder, "table.csv")) for seed in range(n_files))


if __name__ == "__main__":
    print(dict(sweep(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)))
