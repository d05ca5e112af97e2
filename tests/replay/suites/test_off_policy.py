import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.off_policy import simulate_quickly, synthetic
from boostgate import replay
from boostgate.errors import DataError, ParameterError
from boostgate.replay.config import load_config
from boostgate.replay.errors import OutputError
from boostgate.replay.sources.base import ModelInfo
from boostgate.replay.suites.choice import prepare_suite
from boostgate.replay.suites.off_policy import rewards
from boostgate.replay.suites.off_policy.log import BanditLog, LogColumns
from boostgate.replay.suites.off_policy.policies import PolicyReader
from tests.replay.scoring import judge, saved, source_of

COLOURS = np.array(["blue", "green", "red"])
WIDE_MARGIN = {"doubly_robust": {"worse_by": 0.9}}


def log_of(n=1200, seed=0, logging=(0.5, 0.3, 0.2)):
    """The reward is likely where the action is the row's x."""
    random = np.random.default_rng(seed)
    x, action = random.integers(3, size=n), random.choice(3, n, p=logging)
    reward = 1.0 * (random.random(n) < np.where(x == action, 0.9, 0.1))
    return {"x": x, "action": action, "propensity": np.take(logging, action), "reward": reward}


def run(folder, log, *outputs, **options):
    return judge(folder, log, *outputs, suite="off_policy", **options)


def uniform(log):
    return np.full((len(log["x"]), 3), 1 / 3)


def test_the_estimates_and_the_overlap_follow_their_definitions(tmp_path):
    log = log_of()
    policy = 0.7 * np.eye(3)[log["x"]] + 0.1
    result = run(tmp_path, log, policy, uniform(log))
    weights = policy[np.arange(1200), log["action"]] / log["propensity"]
    assert result.metrics["ips"] == pytest.approx(np.mean(weights * log["reward"]))
    assert result.metrics["snips"] == pytest.approx(np.average(log["reward"], weights=weights))
    assert result.metrics["doubly_robust"] == pytest.approx(0.8 * 0.9 + 0.2 * 0.1, abs=0.03)
    found = result.overlap[0]
    assert found.effective_rows == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert (found.untried, found.mean_weight) == (0, pytest.approx(weights.mean()))
    assert all(weight == pytest.approx(4) == weights[row] for row, weight in found.largest_weights)
    assert (result.verdict, result.evidence) == ("PASS", "interval")
    for report in (result.to_text(), result.to_markdown(), result.to_html()):
        assert f"{found.effective_rows:,.0f} (" in report
    assert result.to_dict()["overlap"][1]["role"] == "baseline"
    assert replay.decide(result.scores_path, {"criteria": {"snips": {"min": 0.9}}}).verdict == "FAIL"
    assert run(tmp_path, log, uniform(log), policy).verdict == "FAIL"


def test_doubly_robust_follows_its_definition_given_the_reward_model(tmp_path, monkeypatch):
    monkeypatch.setattr(rewards, "_fit", lambda *_: lambda rows: 0.2 * rows[:, 0] + 0.1 * rows[:, 2])
    log, random = log_of(), np.random.default_rng(1)
    policies = [random.dirichlet([1, 1, 1], 1200), np.eye(3)[random.integers(3, size=1200)]]
    result = run(tmp_path, log, *policies)
    expected, logged = 0.2 * np.arange(3) + 0.1 * log["x"][:, None], (np.arange(1200), log["action"])
    for policy, values in zip(policies, (result.metrics, result.baseline_metrics), strict=True):
        correction = np.average(log["reward"] - expected[logged], weights=policy[logged] / log["propensity"])
        assert values["doubly_robust"] == pytest.approx((policy * expected).sum(1).mean() + correction)


def test_no_row_is_predicted_by_a_model_that_saw_its_cluster(tmp_path):
    """The reward is a coin of the user's, whom x gives away."""
    users = np.arange(3000) // 30
    coins = np.random.default_rng(0).permutation(100)[users] % 2
    log = log_of(3000) | {"x": users, "user": [f"u{user}" for user in users], "reward": coins}

    def error(**options):
        expected = saved(run(tmp_path, log, uniform(log), uniform(log), **options))["expected_reward"]
        return np.mean((coins - expected) ** 2)

    assert error() < 0.1
    assert error(cluster="user") > 0.2


def test_the_batch_size_changes_nothing(tmp_path):
    log = log_of() | {"city": pa.array(["a", None, "b"] * 400).dictionary_encode(), "tags": [[1]] * 1200}
    whole, batched = (run(tmp_path, log, log["x"], uniform(log), batch_size=size) for size in (1200, 97))
    assert whole.comparisons == batched.comparisons


def test_a_slice_that_is_worse_fails(tmp_path):
    log = log_of(4000) | {"region": np.where(np.arange(4000) % 5, "north", "south")}
    result = run(tmp_path, log, (log["x"] + (log["region"] == "south")) % 3, uniform(log), slices="region")
    assert (result.verdict, result.checks[0].verdict) == ("FAIL", "PASS")
    assert [(each.value, each.status) for each in result.slices] == [("north", "ok"), ("south", "worse")]


def poor_overlaps():
    log = log_of()
    yield "3.33% of the candidate's choices", log, np.where(np.arange(1200) % 30, log["x"], 7), log["x"]
    yield "100% of the baseline's choices", log, log["x"], COLOURS[log["x"]]
    rare = log_of(logging=(0.96, 0.02, 0.02))
    yield "effective sample size is", rare, rare["x"], np.zeros(1200, int)
    fixed = log | {"action": log["x"], "propensity": np.ones(1200)}  # each action occurs, but not for each x
    yield "average 0.900", fixed, np.where(np.arange(1200) % 10, log["x"], log["x"] + 1) % 3, log["x"]
    yield "gives the logged action away", log, log["action"], log["x"]


@pytest.mark.parametrize("evidence", ["point", "interval"])
@pytest.mark.parametrize("case", list(poor_overlaps()), ids=lambda case: case[0])
def test_poor_overlap_neither_passes_nor_fails(tmp_path, case, evidence):
    criteria = {"ips": {"worse_by": 100}, "snips": {"min": 100}}
    result = run(tmp_path, *case[1:], evidence=evidence, criteria=criteria)
    assert {result.verdict, *(check.verdict for check in result.checks)} == {"INCONCLUSIVE"}
    assert case[0] in result.reasons[0]


def test_a_log_without_rewards_is_inconclusive(tmp_path):
    log = log_of() | {"reward": np.arange(1200) < 3}
    result = run(tmp_path, log, log["x"], uniform(log), criteria=WIDE_MARGIN)
    assert result.verdict == "INCONCLUSIVE"
    assert "rests on 3 rows" in result.reasons[0]


def test_a_disagreement_that_the_log_never_met_still_widens_the_interval(tmp_path):
    log = log_of()
    unmet = (np.arange(1200) < 60) & (log["action"] == 0)
    result = run(tmp_path, log, np.where(unmet, 1, log["x"]), np.where(unmet, 2, log["x"]))
    ips = next(each for each in result.comparisons if each.metric == "ips")
    assert ips.candidate == ips.baseline
    assert ips.interval[1] > 0.5 * unmet.mean()


def test_a_column_that_followed_the_action_is_caught(tmp_path):
    log = log_of(3000)
    log["seconds_on_page"] = 30 * log["reward"]
    outputs = uniform(log), log["x"]
    criteria = {"doubly_robust": {"worse_by": 0.05}}
    leaky = run(tmp_path, log, *outputs, criteria=criteria)
    assert leaky.verdict == "INCONCLUSIVE"
    assert "logged after the action" in leaky.reasons[0]
    assert run(tmp_path, log, *outputs, criteria=criteria, features="x").verdict == "FAIL"
    assert run(tmp_path, log, *outputs, criteria=criteria, infos=[{"columns": ["x"]}] * 2).verdict == "FAIL"


@pytest.mark.parametrize("value", [0, -0.1, 1.5, np.nan, np.inf, None, 1e-300])
def test_a_bad_propensity_is_refused_by_row(value):
    log = log_of()
    log["propensity"] = [value if row in (7, 1100) else 0.5 for row in range(1200)]
    with pytest.raises(DataError, match=r"propensity 'propensity' .* rows 7 and 1100"):
        prepare(log)


@pytest.mark.parametrize("name", ["action", "reward", "position"])
def test_a_missing_value_is_refused_by_row(name):
    log = log_of() | {name: [None if row == 900 else 1 for row in range(1200)]}
    with pytest.raises(DataError, match=f"'{name}' is missing.* row 900"):
        prepare(pa.Table.from_batches(pa.table(log).to_batches(500)))


def prepare(log, info=None, **options):
    config = load_config({"suite": "off_policy"} | options)
    return prepare_suite(None, config, source_of(pa.table(log)), *[info or ModelInfo("m v4")] * 2)


@pytest.mark.parametrize("name", ["action", "propensity", "reward"])
def test_models_never_see_the_log(name):
    log = log_of()
    assert prepare(log).inputs(pa.record_batch(log), ModelInfo("m")).schema.names == ["x"]
    for options in ({"info": ModelInfo("m v4", ["x", name.upper()])}, {"features": ["x", name]}):
        with pytest.raises(DataError, match="models never see"):
            prepare(log, **options)
    with pytest.raises(ParameterError, match="depends on the action"):
        prepare(log, slices=name)


def test_naming_the_action_chooses_the_suite():
    log = pd.DataFrame(log_of()).rename(columns={"action": "item"})
    assert prepare(log, suite=None, action="item").name == "off_policy"
    with pytest.raises(ParameterError, match='Add action = "'):
        prepare(log)


@pytest.mark.parametrize(
    "outputs",
    [np.full((1200, 34), 1 / 34), np.arange(1200) % 34, np.full(1200, 14), COLOURS[np.arange(1200) % 3]],
    ids=["probabilities", "ids", "one id", "names"],
)
@pytest.mark.parametrize("options", [{}, {"criteria": {"accuracy": {"worse_by": 0}}}])
def test_the_tabular_suite_points_here(tmp_path, outputs, options):
    with pytest.raises(DataError, match="off_policy"):
        judge(tmp_path, log_of(), outputs, outputs, target="reward", **options)


def test_three_classes_of_which_a_holdout_lacks_one_are_no_policy(tmp_path):
    log = log_of()
    outputs = uniform(log), uniform(log)
    with pytest.raises(DataError, match="off_policy"):
        judge(tmp_path, log, *outputs, target="reward")
    assert judge(tmp_path, log, *outputs, target="reward", task="multiclass").passed
    unsaid = judge(tmp_path, {"target": log["reward"]}, *outputs)
    assert (unsaid.verdict, "Otherwise, set `task`" in unsaid.reasons[0]) == ("INCONCLUSIVE", True)
    assert judge(tmp_path, {"target": log["reward"]}, *outputs, task="multiclass").passed


def test_logged_choices_are_compared_with_a_function():
    log = pd.DataFrame(log_of()).assign(choice=lambda rows: rows["x"])

    def coin(rows):
        assert list(rows) == ["x"]
        return uniform(rows)

    result = replay.compare("column:choice", coin, log, suite="off_policy")
    assert result.passed
    assert "The reward model reads 'x'." in result.warnings[0]


def read(outputs, actions=COLOURS, positions=None, kind=None, classes=None):
    """The probabilities of two rows at the last two positions, and then their share of untried actions."""
    pairs = [(position, action) for position in positions or [0] for action in actions]
    table = pa.table({"action": [a for _, a in pairs], "position": [p for p, _ in pairs]})
    table = table.append_column("p", [[0.5] * len(pairs)]).append_column("r", [[0] * len(pairs)])
    log = BanditLog(LogColumns("action", "p", "r", "position" if positions else None), source_of(table))
    codes = np.arange(len(positions))[-2:] if positions else np.zeros(2, int)
    tried, untried = PolicyReader(log, codes, kind, classes).read(outputs)
    return np.column_stack([tried.toarray(), untried])


SHARES = np.array([[0.2, 0.8, 0], [0.5, 0.25, 0.25]])
BY_POSITION = np.stack([np.roll(SHARES, 1, axis=1), SHARES[[0, 0]], SHARES[[1, 1]]], axis=2)


@pytest.mark.parametrize(
    ("outputs", "options"),
    [
        (SHARES, {}),
        (SHARES.tolist(), {"actions": [1, 2, 3]}),
        (pd.DataFrame(SHARES), {"actions": [1, 2, 3]}),
        (pd.DataFrame({"p": list(SHARES)}), {}),
        (pd.DataFrame(SHARES[:, ::-1], columns=["3", "2", "1"]), {"actions": [1, 2, 3]}),
        (pd.DataFrame(SHARES[:, ::-1], columns=COLOURS[::-1]).add_prefix("p_"), {}),
        ([{"green": 0.8, "blue": 0.2}, {"red": 0.25, "blue": 0.5, "green": 0.25}], {}),
        (pd.DataFrame(SHARES).add_prefix("p"), {"actions": [1, 2, 3], "classes": [1, 2, 3]}),
        (SHARES[:, ::-1], {"classes": COLOURS[::-1].tolist()}),
        (np.insert(SHARES, 1, 0, axis=1), {"actions": [0, 2, 3]}),
        (BY_POSITION, {"positions": [1, 2, 3]}),
        (BY_POSITION, {"positions": [2, 3]}),
        (BY_POSITION.swapaxes(1, 2), {"positions": [0, 1, 2]}),
    ],
)
def test_every_form_of_probabilities(outputs, options):
    assert read(outputs, **options) == pytest.approx(np.column_stack([SHARES, [0, 0]]))


@pytest.mark.parametrize(
    ("outputs", "options"),
    [
        (["red", "pink"], {}),
        (pd.Series(["red", "pink"], dtype="category"), {}),
        ([{"item": "red"}, {"item": "pink"}], {}),
        (np.array([[30.0], [40.0]]), {"actions": ["10", "20", "30"]}),
        ([0, 3], {"kind": "class_index", "classes": ["red", "green", "blue", "pink"]}),
        ([["red", "blue"], ["blue", "pink"]], {"positions": [1, 2]}),
        ([["red", "blue", "green"], ["blue", "pink", "red"]], {"positions": [1, 2]}),
        ([[2, 0, 1], [0, 3, 1]], {"actions": [0, 1, 2], "positions": [1, 2], "kind": "label"}),
    ],
)
def test_every_form_of_actions(outputs, options):
    assert read(outputs, **options).tolist() == [[0, 0, 1, 0], [0, 0, 0, 1]]


def test_a_binary_classifier_gives_the_probability_of_its_second_class():
    found = read([0.25, 1.0], actions=["no", "yes"], kind="probability", classes=["yes", "no"])
    assert found.tolist() == [[0.25, 0.75, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("outputs", "message", "row"),
    [
        (["red", None], "missing", 1),
        ([1.0, 0.37], "never a score", 1),
        ([[0.2, 0.8, 0], [1, 1, 0]], "their sum 2", 1),
        ([[0.2, 0.8, 0], [-1, 1, 1]], "the least is -1", 1),
        ([[0.2, 0.8, 0], [np.nan, 1, 0]], "not probabilities", 1),
        (np.full((2, 4), 0.25), "4 probabilities a row", 0),
        (pd.DataFrame(SHARES, columns=["a", "b", "c"]), "name none of the log's actions", 0),
        (BY_POSITION, "the log has none", 0),
        ([[0.5, 0.5], [1.0]], "differ in length", None),
    ],
)
def test_an_output_that_is_no_policy_is_refused(outputs, message, row):
    with pytest.raises(OutputError, match=message) as raised:
        read(outputs)
    assert raised.value.row == row


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.permutations(range(4)), st.integers(0, 1000))
def test_named_columns_may_come_in_any_order(order, seed):
    shares = np.random.default_rng(seed).dirichlet([0.3] * 4, 2)
    assert read(pd.DataFrame(shares, columns=[*COLOURS, "pink"]).iloc[:, order]) == pytest.approx(shares)


def test_intervals_cover_under_heavy_weights():
    found = simulate_quickly(synthetic(sharpness=2.5), 2000, 100)
    assert (found["covers"] >= 0.93).all()
    assert (found["passes"] <= 0.05).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"criteria": {"snips": {"min": 0}}, "must_improve": "ips"},
        {"criteria": {"snips_gap@half": {"worse_by": 1}}},
    ],
)
def test_no_kind_of_rule_passes_on_poor_overlap(tmp_path, settings):
    log = log_of() | {"half": np.arange(1200) % 2}
    result = run(tmp_path, log, log["x"], np.where(log["x"] == 0, 7, 1), **settings)
    assert (result.verdict, result.reasons[0][:12]) == ("INCONCLUSIVE", "Poor overlap")
    assert "better" not in result.summary


def test_the_segment_that_a_policy_serves_worse_is_named(tmp_path):
    log = log_of(6000) | {"age": np.arange(6000) % 80}
    candidate = np.where(log["age"] > 69, (log["x"] + 1) % 3, log["x"])
    result = run(
        tmp_path, log, candidate, log["x"], slices="auto", criteria={"doubly_robust": {"worse_by": 0.3}}
    )
    assert [each.value for each in result.slices if each.status == "worse"] == ["age > 69"]
