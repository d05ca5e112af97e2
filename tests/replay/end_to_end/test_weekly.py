"""What a version's past does to its promotion and its tags, on a real registry."""

import numpy as np
import pandas as pd
import pytest

from boostgate import replay
from boostgate.cli.group import run as command
from tests.replay.registries import history


@pytest.fixture
def name(registry):
    """Version 1, the champion, serves the column `old`, and version 2 `new`."""
    name = registry.versions(lambda frame: frame["old"], lambda frame: frame["new"])
    registry.client.set_registered_model_alias(name, "champion", "1")
    return name


def sample(seed, new_error):
    rng = np.random.default_rng(seed)
    y = rng.normal(0, 3, 300)
    return pd.DataFrame({"y": y, "old": rng.normal(y, 1), "new": rng.normal(y, new_error)})


def promote(name, *flags):
    return command(["promote", f"--model_name={name}", "--model_version=2", *flags])


def tags(registry, name):
    found = registry.client.get_model_version(name, "2").tags
    return {key.removeprefix("boostgate_"): value for key, value in found.items()}


def test_a_clear_fail_stands_in_the_store_and_the_tags_until_it_is_overridden(registry, name, capsys):
    failed = replay.run(name, 2, [sample(0, 0.5), sample(1, 2)], "champion", target="y")
    run_id = failed.run.provenance["run_id"]
    assert [each.verdict for each in replay.decide(run_id).holdouts] == ["PASS", "FAIL"]
    later = replay.run(name, 2, sample(2, 0.5), "champion", target="y", policy="pricing")
    assert (later.passed, "will refuse" in later.run.action, history(capsys, "--by_policy")) == (
        True,
        True,
        [],
    )
    found = tags(registry, name)
    assert (found["verdict"], found["run_id"], "stage" in found) == ("FAIL", run_id, False)
    assert "clear FAIL on <frame 2>" in found["blocked"]
    assert promote(name) == 1
    assert found["blocked"] in capsys.readouterr().err

    assert promote(name, "--override", "The hard cases are mislabelled") == 0
    found = tags(registry, name)
    assert ("mislabelled" in found["override"], "blocked" in found) == (True, False)
    assert command(["history", "--promotions"]) == 0
    assert "mislabelled" in capsys.readouterr().out


def test_a_rollback_is_not_undone_by_the_same_rows_in_another_file(registry, name):
    rows = sample(0, 0.5)
    assert replay.run(name, 2, rows, "champion", target="y").passed
    assert (promote(name), command(["rollback", f"--model_name={name}"])) == (0, 0)
    rows[:0:-1].to_csv("reversed.csv", index=False)
    assert replay.run(name, 2, "reversed.csv", "champion", target="y").passed
    found = tags(registry, name)
    assert (promote(name), found["verdict"], "stage" in found) == (1, "ROLLED_BACK", False)
    assert replay.run(name, 2, sample(1, 0.5), "champion", target="y").passed
    found = tags(registry, name)
    assert (promote(name), found["verdict"], found["stage"], "blocked" in found) == (
        0,
        "PASS",
        "candidate",
        False,
    )
