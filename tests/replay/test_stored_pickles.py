"""What release 1 pickled loads whole. The fixture was written by that release: never write it again."""

import dataclasses
import pickle
from pathlib import Path

import pytest

from boostgate import replay
from tests.replay.scoring import judge

STORED = pickle.loads((Path(__file__).parent / "fixtures" / "release_1.pickle").read_bytes())


def holds(found, stored):
    """Later releases may add keys."""
    if isinstance(stored, dict):
        return all(holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return all(holds(*pair) for pair in zip(found, stored, strict=True))
    return found == stored


@pytest.mark.parametrize("name", STORED["results"])
def test_a_result_keeps_every_value_and_writes_its_reports(name):
    result, values = STORED["results"][name], STORED["dicts"][name]
    assert type(result) is replay.Result
    assert holds(result.to_dict(), values)
    assert (bool(result), result.verdict) == (values["passed"], replay.Verdict(values["verdict"]))
    for report in (result.to_text(), result.to_markdown(), result.to_html(), repr(result)):
        assert values["verdict"] in report
    assert pickle.loads(pickle.dumps(result)).to_dict() == dataclasses.replace(result).to_dict()


def test_verdicts_and_errors():
    assert all(a is b for a, b in zip(STORED["verdicts"], replay.Verdict, strict=True))
    error = STORED["error"]
    assert (type(error), error.exit_code, error.__notes__) == (replay.RunError, 4, ["In the model's process"])
    assert str(error) == "The candidate m v2 raised an error on row 3."


def test_a_suite_still_judges(tmp_path):
    class Exact(replay.Suite):
        def score(self, batch, outputs):
            return {"exact": [a == b for a, b in zip(batch["answer"].to_pylist(), outputs, strict=True)]}

    suite = Exact()
    assert type(STORED["suite"]) is replay.Suite
    vars(suite).update(vars(STORED["suite"]))
    result = judge(tmp_path, {"answer": ["a", "b"], "user": [1, 2]}, ["a", "x"], ["a", "b"], suite=suite)
    assert (result.suite, result.cluster, result.verdict, result.checks[0].limit) == (
        "exact",
        "user",
        "FAIL",
        -0.01,
    )
