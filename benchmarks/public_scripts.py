"""How many public scripts' parameter sets run unchanged on the estimators.

    python -m benchmarks.public_scripts

public_scripts.json has the first set of parameters of each of 30 GitHub repositories, in the order that a
search for XGBoost and LightGBM parameters gave them. Long fractions are rounded. Each set is fitted for three
rounds to synthetic rows with an eval set.
"""

from __future__ import annotations

import contextlib
import io
import json
import warnings
from pathlib import Path

import numpy as np

import boostgate as bg
from boostgate.sklearn import BoostgateClassifier, BoostgateRegressor


def refusal(task: str, parameters: dict[str, object]) -> str | None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 5))
    signal = X[:, 0] + rng.normal(size=1000)
    y = {"regression": np.exp(signal), "binary": signal > 0, "multiclass": np.digitize(signal, [0, 1])}[task]
    kind = BoostgateRegressor if task == "regression" else BoostgateClassifier
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            kind(**parameters).fit(
                X[:800],
                y[:800],
                eval_set=[(X[800:], y[800:])],
                callbacks=[lambda progress: progress.round == 2],
            ).predict(X)
    except bg.ParameterError as error:
        return str(error)
    return None


def main() -> None:
    scripts = json.loads(Path(__file__).with_suffix(".json").read_text())
    refusals = {script["source"]: refusal(script["task"], script["parameters"]) for script in scripts}
    for source, reason in refusals.items():
        if reason:
            print(f"{source}\n    {reason}")
    print(f"{list(refusals.values()).count(None)} of {len(scripts)} run unchanged.")


if __name__ == "__main__":
    main()
