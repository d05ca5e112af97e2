import json

import pyarrow as pa
import pytest

from boostgate.errors import BoostgateError, ParameterError
from boostgate.replay.config import load_config
from boostgate.replay.sources.base import ModelInfo
from boostgate.replay.suites.choice import prepare_suite
from tests.replay.scoring import source_of

TOML = 'evidence = "interval"\nslices = ["no"]\n[criteria."ndcg@10"]\nworse_by = 1e-3\n'
YAML = "criteria:\n  ndcg@10: {worse_by: 1e-3}\nslices: no\nevidence: Interval\n"


def load(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return load_config(folder / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("c.toml", TOML), ("c.YML", YAML), ("c", TOML), ("c.txt", YAML)])
def test_every_syntax_and_encoding_gives_the_same_settings(tmp_path, name, text, encoding):
    config = load(tmp_path, name, text.replace("\n", "\r\n"), encoding)
    expected = {"evidence": "interval", "slices": ["no"], "criteria": {"ndcg@10": {"worse_by": 0.001}}}
    assert config.as_dict() == expected
    assert config.digest() == load_config(expected).digest() != load_config(None).digest()


def test_json_may_have_tabs_and_escapes(tmp_path):
    settings = {"slices": ["🙂"], "criteria": {"auc": {"min": 0.5}}}
    assert load(tmp_path, "c.json", json.dumps(settings, indent="\t")).as_dict() == settings


def test_no_break_spaces_from_a_web_page_are_spaces(tmp_path):
    assert load(tmp_path, "c.toml", 'cluster\xa0=\xa0"a\xa0b"').cluster == "a\xa0b"


def test_the_catalogue_is_relative_to_the_file(tmp_path):
    assert load(tmp_path, "c.toml", 'recipes = "r.parquet"').recipes == str(tmp_path / "r.parquet")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.toml", "confidense = 0.9", "unknown key 'confidense'. Did you mean 'confidence'"),
        ("c.toml", "[criteria.rmse]\nworse = 1", "'criteria.rmse.worse'. Did you mean 'worse_by'"),
        ("c.toml", "[criteria.rmse]\nmax = 1\nslices = ['a']", "belongs at the top"),
        ("c.toml", "max = 1", "belongs under a metric"),
        ("c.toml", "[criteria.rmse]", "'criteria.rmse': it has no rule"),
        ("c.toml", "[criteria]", "'criteria' is empty"),
        ("c.toml", "metrics = ['rmse']", "lists metrics but no rule"),
        ("c.toml", "# nothing", "sets nothing"),
        ("c.toml", "[criteria]\nrmse = 0.1", "must be a table of rules"),
        ("c.toml", "[criteria.rmse]\nmax = nan", "finite"),
        ("c.toml", "[criteria.rmse]\nmax = true", "valid number"),
        ("c.toml", "[criteria.rmse]\nworse_by_percent = '5%'", "'criteria.rmse.worse_by_percent' is '5%'"),
        ("c.toml", "[criteria.rmse]\nworse_by = 1\nworse_by_percent = 1", "Keep one"),
        ("c.toml", "[criteria.rmse]\nmin = 2\nmax = 1", "nothing can pass"),
        ("c.toml", "confidence = 95", "'confidence' is 95. It should be less than 1"),
        ("c.toml", "evidence = 'intervals'", "'point' or 'interval'"),
        ("c.toml", "[criteria.ndcg@10]\nmin = 0", "Quote a name"),
        ("c.yaml", "criteria:\n  rmse:\n", "must be a table of rules"),
        ("c.yaml", "criteria:\n", "'criteria' is empty"),
        ("c.yaml", "criteria:\n  rmse: {max: 1}\n  rmse: {max: 9}", r"'rmse' is given twice \(at line 3\)"),
        ("c.yaml", "criteria:\n  rmse: {max: 0,5}", "unknown key|string"),
        ("c.yaml", "criteria:\n  rmse: {max: 1:30}", "valid number"),
        ("c.json", '{"confidence": 0.9, "confidence": 0.5}', "'confidence' is given twice"),
        ("c.yaml", "- rmse", "must hold keys"),
    ],
)
def test_a_bad_file_is_refused_in_one_line(tmp_path, name, text, message):
    with pytest.raises(ParameterError, match=message) as refusal:
        load(tmp_path, name, text)
    assert name in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(ParameterError, match="can't be read"):
        load_config(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    ("settings", "has_baseline", "message"),
    [
        ({"criteria": {"rsme": {"max": 1}}}, True, "Did you mean 'rmse'"),
        ({"criteria": {"rmse": {"max": 1}, "RMSE": {"max": 2}}}, True, "twice"),
        ({"criteria": {"rmse": {"skip": True}}}, True, "no rule to decide by"),
        ({"criteria": {"rmse": {"max": 1}}, "slices": "region"}, True, "Add worse_by"),
        ({"cluster": "regoin"}, True, "Did you mean 'region'"),
        ({"cluster": "tags"}, True, "lists or structs"),
        ({"slices": "id"}, True, "over 1,000 values"),
        ({"target": "targt"}, True, "Did you mean 'target'"),
        ({}, False, "Without a baseline only min and max apply"),
    ],
)
def test_settings_that_do_not_fit_are_refused_before_any_model_runs(settings, has_baseline, message):
    source = source_of(
        pa.table(
            {
                "target": range(1001),
                "id": [*map(str, range(1001))],
                "region": ["a"] * 1001,
                "tags": [[1]] * 1001,
            }
        )
    )
    with pytest.raises(BoostgateError, match=message):
        prepare_suite(None, load_config(settings), source, *[ModelInfo("a")] * (1 + has_baseline))
