import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from boostgate.errors import ParameterError
from boostgate.replay import Suite
from boostgate.replay.config import Config
from boostgate.replay.errors import OutputError
from boostgate.replay.runner.replayer import same_scores
from boostgate.replay.sources.base import ModelInfo, ModelOutputs
from boostgate.replay.suites.choice import prepare_suite
from tests.replay.scoring import judge, source_of

TABLE = pa.table({"question": list("abcd"), "answer": list("wxyz")})


class ExactMatch(Suite):
    target = "answer"
    higher_is_better = {"exact": True, "length": False}  # noqa: RUF012

    def score(self, batch, outputs):
        answers = batch["answer"].to_pylist()
        exact = [output == answer for output, answer in zip(outputs, answers, strict=True)]
        return {"exact": exact, "length": [len(output) or None for output in outputs], "said": outputs}


def giving(values):
    return type("Fixed", (ExactMatch,), {"score": lambda *_: {"exact": values, "length": [1] * 4}})


def test_every_score_is_held_to_the_baseline_by_default(tmp_path):
    result = judge(
        tmp_path,
        TABLE,
        ["w", "x", "", "long"],
        pd.Series(["w", "?", "?", "z"]),
        suite=ExactMatch(),
        evidence="point",
    )
    assert result.metrics == {"exact": 0.5, "length": 2}
    assert [check.verdict for check in result.checks] == ["PASS", "FAIL"]
    assert (result.suite, result.regressions[0].candidate["said"]) == ("ExactMatch", "long")
    assert "long" in result.to_html()


def test_the_target_is_hidden_and_a_prepared_suite_travels():
    info, (batch,) = ModelInfo("m v1"), TABLE.to_batches()
    suite = cloudpickle.loads(
        cloudpickle.dumps(prepare_suite(ExactMatch, Config(), source_of(TABLE), info, info))
    )
    assert suite.inputs(batch, info).schema.names == ["question"]
    assert not same_scores(
        suite.score(batch, ModelOutputs(list("wxyz")), info),
        suite.score(batch, ModelOutputs(list("wxyy")), info),
    )


def test_a_suite_loads_from_a_file(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from boostgate.replay import Suite\n"
        "def size(text): return len(text)\n"
        "class Short(Suite):\n"
        "    higher_is_better = {'size': False}\n"
        "    criteria = {'size': {'max': 1}}\n"
        "    def score(self, batch, outputs): return {'size': [size(output) for output in outputs]}\n"
    )
    assert judge(tmp_path, TABLE, list("wxyz"), suite=f"{path}:Short", evidence="point").passed


@pytest.mark.parametrize(
    "values", [[1, 1, np.nan, 1], pd.Series([1, 1, np.nan, 1]), np.array([1, 1, np.inf, 1])]
)
def test_a_score_that_is_not_finite_fails(tmp_path, values):
    result = judge(tmp_path, TABLE, list("wxyz"), list("wxyz"), suite=giving(values))
    assert result.verdict == "FAIL"
    assert "row 2" in result.reasons[0]


@pytest.mark.parametrize(
    ("suite", "error", "message"),
    [
        (giving([1, 1]), OutputError, "gave 2 of 'exact' for 4 rows"),
        (giving(None), OutputError, "must give a number"),
        (giving(list("abcd")), OutputError, "must give a number"),
        (type("Broken", (ExactMatch,), {"score": lambda *_: 1 / 0}), OutputError, "raised ZeroDivisionError"),
        (type("Typo", (ExactMatch,), {"criteria": {"exakt": {"min": 1}}}), ParameterError, "'exakt'"),
        (Suite, ParameterError, "needs a `score` method"),
        ("tabluar", ParameterError, "Did you mean 'tabular'"),
        ("absent.py:Mine", ParameterError, "can't be loaded"),
        ("json:loads", ParameterError, "not a suite"),
    ],
)
def test_a_faulty_suite_is_named(tmp_path, suite, error, message):
    with pytest.raises(error, match=message):
        judge(tmp_path, TABLE, list("wxyz"), list("wxyz"), suite=suite)
