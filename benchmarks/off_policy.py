"""The off_policy suite on logs whose truth is known.

    python -m benchmarks.off_policy simulated   # error, coverage and false passes on synthetic bandits
    python -m benchmarks.off_policy tables FILE.parquet ...   # the same, on classification tables
    python -m benchmarks.off_policy scale       # the whole command on 100,000 and 1M rows of 50 actions

A trial draws a log from a fixed population, so a policy's true value is an exact sum. Each margin is the
true difference. The reward model is fitted again every 100 trials, and poor overlap stops no PASS. With
--whole, each trial goes through the suite, the cross-fitting, the saved scores and the verdict.
"""

import argparse
import contextlib
import os
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit, softmax

from boostgate.replay.columns import Codes
from boostgate.replay.judge.intervals import of_difference
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.scores import ROLES
from boostgate.replay.suites.off_policy.log import LoggedRewards
from boostgate.replay.suites.off_policy.rewards import LoggedSample, RewardModel
from boostgate.replay.suites.off_policy.value import PolicyValue
from tests.replay.scoring import judge

ESTIMATORS = ("ips", "snips", "doubly_robust")
TRIALS_A_FIT = 100


@dataclass
class Bandit:
    """A population of contexts. The matrices are (contexts, actions)."""

    context: pd.DataFrame
    rewards: np.ndarray  # expected
    logging: np.ndarray
    candidate: np.ndarray
    baseline: np.ndarray
    is_binary: bool = True
    visits: int = 1  # rows that share a user, with its context, its action and its mood

    @property
    def difference(self):
        return float(((self.candidate - self.baseline) * self.rewards).sum(axis=1).mean())

    @property
    def value(self):
        return float((self.candidate * self.rewards).sum(axis=1).mean())

    def events(self, n_rows, random):
        """Each logged row's user, context, action and reward."""
        users = np.arange(n_rows) // self.visits
        rows = random.integers(len(self.context), size=users[-1] + 1)
        actions = sampled(self.logging[rows], random)[users]
        luck = np.where(random.random(n_rows) < 0.5, random.random(len(rows))[users], random.random(n_rows))
        rows = rows[users]
        expected = self.rewards[rows, actions]
        return users, rows, actions, 1.0 * (luck < expected) if self.is_binary else -expected * np.log(luck)

    def draw(self, n_rows, random):
        """A log, and both policies' outputs."""
        users, rows, actions, rewards = self.events(n_rows, random)
        log = self.context.iloc[rows].assign(
            action=actions, propensity=self.logging[rows, actions], reward=rewards
        )
        log = log.assign(user=users) if self.visits > 1 else log
        return pa.Table.from_pandas(log, preserve_index=False), self.candidate[rows], self.baseline[rows]


def sampled(probabilities, random):
    above = probabilities.cumsum(axis=1)[:, :-1] < random.random((len(probabilities), 1))
    return above.sum(axis=1)


def greedy(scores):
    return np.eye(scores.shape[1])[scores.argmax(axis=1)]


def synthetic(n_actions=10, sharpness=0.5, base=0.0, opposed=False, **options):
    """The logging policy is a softmax: the sharper, the heavier the weights."""
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 5))
    quality, *errors = (x @ random.normal(size=(5, n_actions)) / 5**0.5 for _ in range(4))
    rewards = expit(base + 1.5 * quality + x[:, :1])
    logging = softmax(sharpness * (errors[0] - opposed * quality), axis=1)
    candidate, baseline = greedy(quality + errors[1]), softmax(3 * (quality + 0.5 * errors[2]), axis=1)
    return Bandit(pd.DataFrame(x).add_prefix("x"), rewards, logging, candidate, baseline, **options)


SIMULATED = {
    "mild weights": synthetic,
    "heavy weights": partial(synthetic, sharpness=1.5),
    "very heavy weights": partial(synthetic, sharpness=3),
    "logger prefers bad actions": partial(synthetic, sharpness=1, opposed=True),
    "50 actions": partial(synthetic, n_actions=50),
    "rare clicks": partial(synthetic, base=-6),
    "rare clicks, heavy weights": partial(synthetic, base=-6, sharpness=1.5),
    "skewed revenue": partial(synthetic, is_binary=False, sharpness=1),
    "users of 10 rows": partial(synthetic, visits=10),
}


def numbers_of(table):
    return table.apply(lambda c: c if c.dtype.kind in "iuf" else pd.factorize(c)[0]).to_numpy(float)


def from_table(path, exploration):
    """The reward is 1 for a row's class. Three models learn from a part of the table that is then dropped."""
    from sklearn.ensemble import RandomForestClassifier

    table = pd.read_parquet(path).sample(frac=1, random_state=0)
    labels, classes = pd.factorize(table.pop("target"), sort=True)
    numbers = numbers_of(table)
    n_fit = len(table) // 4

    def scores(seed, **settings):
        model = RandomForestClassifier(20, random_state=seed, **settings).fit(numbers[:n_fit], labels[:n_fit])
        result = np.zeros((len(table) - n_fit, len(classes)))
        result[:, model.classes_] = model.predict_proba(numbers[n_fit:])
        return result

    logging = (1 - exploration) * greedy(scores(0, max_depth=3)) + exploration / len(classes)
    rewards = np.eye(len(classes))[labels[n_fit:]]
    return Bandit(table[n_fit:], rewards, logging, greedy(scores(1, max_depth=6)), greedy(scores(2)))


def trial(bandit, n_rows, seed, folder):
    """For each estimator: its errors in the candidate's value and in the difference, and its verdict."""
    truth, value = bandit.difference, bandit.value
    random = np.random.default_rng([1, seed])
    settings = {"cluster": "user"} if bandit.visits > 1 else {}
    criteria = {name: {"worse_by": -truth} for name in ESTIMATORS}
    result = judge(folder, *bandit.draw(n_rows, random), suite="off_policy", criteria=criteria, **settings)
    for check in result.checks:
        yield {
            "estimator": check.metric,
            **errors(result.metrics[check.metric] - value, check.estimate, check.interval, truth),
            "passes": check.verdict == "PASS",
            "fails": check.verdict == "FAIL",
            "undecidable": "must be" not in (check.reason or "must be"),
            "effective rows": min(each.effective_rows for each in result.overlap),
            "largest weight": max(weight for each in result.overlap for _, weight in each.largest_weights),
        }


def quick_trials(bandit, n_rows, seed, n_trials):
    """Only the estimates and their intervals, with one reward model that another log of the size gave."""
    random = np.random.default_rng([2, seed])
    policies = {"candidate": bandit.candidate, "baseline": bandit.baseline}
    expected = reward_model(bandit, n_rows, random)
    direct = {role: (policy * expected).sum(axis=1) for role, policy in policies.items()}
    disagreement = np.abs(bandit.candidate - bandit.baseline).sum(axis=1) / 2
    truth, value = bandit.difference, bandit.value
    for _ in range(n_trials):
        users, rows, actions, rewards = bandit.events(n_rows, random)
        fitted = expected[rows, actions]
        columns = {"reward": rewards, "expected_reward": fitted, "disagreement": disagreement[rows]}
        for role, policy in policies.items():
            weights = policy[rows, actions] / bandit.logging[rows, actions]
            terms = {"weight": weights, "untried": 0 * weights, "direct": direct[role][rows]}
            terms["ips"] = weights * rewards
            columns |= {f"{role}_{name}": values for name, values in terms.items()}
        batch = pa.record_batch(columns)
        record = SimpleNamespace(roles=ROLES, chunks=lambda _, batch=batch: [batch])
        summed = LoggedRewards(mean=rewards.mean(), low=rewards.min(), high=rewards.max())
        grouping = Grouping(None, Codes([pa.array(users)]) if bandit.visits > 1 else None)
        for name in ESTIMATORS:
            (estimate,) = PolicyValue(name, record, summed).estimates(grouping)
            evidence = of_difference(estimate)
            interval = evidence and evidence.interval(0.95)
            found = errors(
                estimate.candidate - value, estimate.candidate - estimate.baseline, interval, truth
            )
            yield {"estimator": name, **found, "passes": bool(interval) and interval[0] >= truth}


def reward_model(bandit, n_rows, random):
    """Its predictions for every context and action."""
    context, (n_contexts, n_actions) = numbers_of(bandit.context), bandit.rewards.shape

    def features(rows, actions):
        shares = bandit.candidate[rows, actions], bandit.baseline[rows, actions]
        return np.column_stack([actions, context[rows], *shares]).astype(np.float32)

    users, rows, actions, rewards = bandit.events(n_rows, random)
    sample = LoggedSample(features(rows, actions), rewards, bandit.logging[rows, actions], users)
    rows, actions = np.divmod(np.arange(n_contexts * n_actions), n_actions)
    predictions = RewardModel(sample, 1).predict(lambda at: features(rows[at], actions[at]), rows)
    return predictions.reshape(n_contexts, n_actions)


def errors(value_error, difference, interval, truth):
    low, high = interval or (np.nan, np.nan)
    return {
        "value RMSE": value_error**2,
        "difference RMSE": (difference - truth) ** 2,
        "half width": (high - low) / 2,
        "covers": low <= truth <= high if interval else np.nan,
    }


def simulate_quickly(bandit, n_rows, n_trials):
    counts = [min(TRIALS_A_FIT, n_trials - start) for start in range(0, n_trials, TRIALS_A_FIT)]
    return summary([row for seed, n in enumerate(counts) for row in quick_trials(bandit, n_rows, seed, n)])


def simulate(bandit, n_rows, n_trials):
    with tempfile.TemporaryDirectory() as folder:
        return summary([row for seed in range(n_trials) for row in trial(bandit, n_rows, seed, Path(folder))])


def summary(rows):
    means = pd.DataFrame(rows).set_index("estimator").astype(float).groupby(level=0).mean()
    means[["value RMSE", "difference RMSE"]] **= 0.5
    return means.loc[list(ESTIMATORS)]


def report(bandits, arguments):
    run = simulate if arguments.whole else simulate_quickly
    for name, make in bandits.items():
        table = run(make(), arguments.rows, arguments.trials).rename_axis(None)
        print(f"\n{name}\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)


def scale(n_actions=50, n_features=10):
    import mlflow

    from benchmarks.replay import measure, replay

    random = np.random.default_rng(0)
    quality, *errors = random.normal(size=(4, n_features, n_actions)) / n_features**0.5

    class Policy(mlflow.pyfunc.PythonModel):
        def __init__(self, weights):
            self.weights = weights

        def predict(self, context, model_input, params=None):
            return softmax(model_input.to_numpy() @ self.weights, axis=1)

    for weights in (quality + errors[0], quality + errors[1] / 2):
        with mlflow.start_run():
            mlflow.pyfunc.log_model(
                name="model",
                python_model=Policy(weights),
                registered_model_name="policy",
                pip_requirements=[],
            )
    seconds = []
    for n_rows in (20_000, 100_000, 1_000_000):  # the first fills the compile cache
        x = random.normal(size=(n_rows, n_features))
        logging = softmax(x @ errors[2] / 2, axis=1)
        actions = sampled(logging, random)
        clicks = random.random(n_rows) < expit((x * quality.T[actions]).sum(axis=1))
        columns = {"action": actions, "propensity": logging[np.arange(n_rows), actions], "reward": clicks}
        pq.write_table(pa.table({f"x{at}": column for at, column in enumerate(x.T)} | columns), "log.parquet")
        del logging
        Path("criteria.toml").write_text('suite = "off_policy"\n[criteria.doubly_robust]\nworse_by = 0.02\n')
        seconds.append(measure(f"{n_rows:,} rows", replay("policy", "log.parquet", "--config=criteria.toml")))
    print(f"ten times the rows take {seconds[2] / seconds[1]:.1f}x the time")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("which", choices=["simulated", "tables", "scale"])
    parser.add_argument("names", nargs="*", help="some of the bandits; or tables, with the class in `target`")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--whole", action="store_true")
    arguments = parser.parse_args()
    if arguments.which == "scale":
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            os.environ |= {
                "MLFLOW_DISABLE_TELEMETRY": "true",
                "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
                "MLFLOW_REGISTRY_URI": f"sqlite:///{folder}/mlflow.db",
                "BOOSTGATE_DB": f"{folder}/results.db",
            }
            scale()
    elif arguments.which == "simulated":
        report({name: SIMULATED[name] for name in arguments.names or SIMULATED}, arguments)
    else:
        bandits = {
            f"{Path(path).stem}, {exploration:.0%} exploration": partial(from_table, path, exploration)
            for path in arguments.names
            for exploration in (0.5, 0.1)
        }
        report(bandits, arguments)


if __name__ == "__main__":
    main()
