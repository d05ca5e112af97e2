"""A run over a growing log: replay it as one holdout, and judge it as a whole and window by window.

It keeps no state. Each look judges the whole log anew, and judge/sequential.py makes that safe.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from boostgate.data.drift import DRIFTED
from boostgate.data.messages import listed
from boostgate.data.names import match_columns
from boostgate.replay.columns import to_matrix
from boostgate.replay.config import Criterion
from boostgate.replay.deciding import judge_of
from boostgate.replay.judge.criteria import Rule
from boostgate.replay.judge.sequential import Timeline, confidence_at, interval_of, share_of
from boostgate.replay.judge.unlabelled import PartlyLabelledJudge
from boostgate.replay.judge.verdict import Judge
from boostgate.replay.outcome import Comparison, RunInfo, json_value
from boostgate.replay.report import monitor as report
from boostgate.replay.report.monitor import Window
from boostgate.replay.result import Result
from boostgate.replay.runner.dataset import DatasetLocation
from boostgate.replay.runner.plan import ReplayPlan
from boostgate.replay.runner.request import ReplayRequest
from boostgate.replay.runner.steps import SCORES_FILE, keep_scores, planned_replays
from boostgate.replay.runner.window_drift import drift_by_window
from boostgate.replay.runner.windows import Windows, cut_into_windows
from boostgate.replay.scores import BASELINE, ScoresFile
from boostgate.replay.sources.base import ModelSource
from boostgate.replay.suites.parts import assessor_of, report_parts_of

if TYPE_CHECKING:
    from boostgate.replay.store.runs import RunRecord

# "No worse" could never be shown of an equal model, however long the log.
_DEFAULT_MARGIN = Criterion(worse_by_percent=1)
_MOST_DRIFT_COLUMNS = 200  # of the inputs, and of a model's outputs


@dataclass(frozen=True, repr=False, kw_only=True)
class MonitorResult(Result):
    """The result of `monitor`. Its metrics are those of the whole log."""

    timeline: tuple[Window, ...]

    @property
    def windows(self) -> pd.DataFrame:
        """A row for each window: its `start`, `n_rows` and `n_labelled`, each metric, and the drift.

        A metric has the columns `NAME`, `baseline_NAME`, and `NAME_low` and `NAME_high` for the interval of
        their difference. `input_drift` is that of the column `most_drifted`.
        """
        return pd.DataFrame([_as_row(each) for each in self.timeline])

    @property
    def summary(self) -> str:
        """The verdict, and since when."""
        return report.headline(self, report_parts_of(self))

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON values, with the rows of `windows`."""
        values = super().to_dict() | {"windows": json_value([_as_row(each) for each in self.timeline])}
        del values["timeline"]
        return values

    def to_text(self) -> str:
        """What the command prints."""
        return report.as_text(self, report_parts_of(self), self.timeline)

    def to_markdown(self) -> str:
        """A summary for a chat or a ticket."""
        return report.as_markdown(self, report_parts_of(self), self.timeline)

    def to_html(self) -> str:
        """One page, with each metric and the drift over time."""
        return report.as_html(self, report_parts_of(self), self.timeline)


def _as_row(window: Window) -> dict[str, Any]:
    row = {"start": window.start, "n_rows": window.n_rows, "n_labelled": window.n_labelled}
    for name, each in window.comparisons.items():
        low, high = each.interval or (np.nan, np.nan)
        row[name] = each.candidate
        if each.baseline is not None:
            row |= {f"baseline_{name}": each.baseline, f"{name}_low": low, f"{name}_high": high}
    return row | {
        "prediction_drift": window.prediction_drift.get("candidate", np.nan),
        "baseline_prediction_drift": window.prediction_drift.get(BASELINE, np.nan),
        "input_drift": max(window.input_drift.values(), default=np.nan),
        "most_drifted": window.most_drifted,
    }


def monitor_log(
    time: str,
    window: Any,
    request: ReplayRequest,
    sources: Sequence[ModelSource],
    locations: Sequence[DatasetLocation],
    scratch: Path,
    run: RunInfo,
    record: RunRecord | None,
) -> Result:
    """After the time column and the windows' length, it takes what `replay_and_judge` does."""
    (replay,) = planned_replays(request, sources, locations, scratch, record)
    windows = cut_into_windows(replay.plan.data, time, window)
    plan = replay.save_scores(run)
    with (
        contextlib.ExitStack() as stack,
        np.errstate(all="ignore"),
    ):  # what is not finite is dealt with by name
        scores = stack.enter_context(contextlib.closing(ScoresFile(replay.folder / SCORES_FILE)))
        judge, timeline = _sequential_judge(scores, windows, stack)
        outcome = judge.outcome()
        found = _described(windows, timeline, judge, list(outcome.metrics), _input_drift(plan, time, windows))
    keep_scores([replay], scratch)
    run = outcome.run.extended({"time": time, "n_windows": len(found)}, _notes(found, scores))
    values: dict[str, Any] = vars(outcome) | {"run": run, "confidence": scores.config.confidence}
    return MonitorResult(**values, timeline=found)


def _sequential_judge(
    scores: ScoresFile, windows: Windows, stack: contextlib.ExitStack
) -> tuple[Judge, Timeline]:
    """The usual judge on intervals, at the confidence that makes them a confidence sequence."""
    defaults = {
        name: _DEFAULT_MARGIN if rule == Criterion(worse_by=0) else rule
        for name, rule in scores.description.criteria.items()
    }
    description, asked = scores.description.model_copy(update={"criteria": defaults}), scores.config
    # A gain that is yet to show is no alarm, so `must_improve` is left to the gate.
    config = asked.model_copy(
        update={"evidence": "interval", "must_improve": (), "metrics": (*asked.metrics, *asked.must_improve)}
    )
    counting = Judge(scores, assessor_of(description, config))
    n_rules = sum(
        rule.is_relative + (rule.min is not None) + (rule.max is not None)
        for rule in counting.criteria.values()
    )
    # Half for the whole log, and half for its recent parts. The slices together count as one more rule.
    error_rate = (1 - asked.confidence) / 2 / max(1, n_rules + bool(asked.slices))
    one_sided = max(
        confidence_at(n_rows, error_rate) for n_rows in (scores.n_rows, len(windows.of_rows)) if n_rows
    )
    config = config.model_copy(update={"confidence": 2 * one_sided - 1})
    of_rows = _whole_queries(windows.of_rows, scores, counting.assessor.settled_settings().get("group"))
    timeline = Timeline(of_rows, windows.names, error_rate)
    judge = judge_of(scores, assessor_of(description, config), stack)
    judge.further_checks = timeline.recent_checks
    if isinstance(judge, PartlyLabelledJudge):
        judge.periods = windows.of_rows
    return judge, timeline


def _whole_queries(of_rows: np.ndarray, scores: ScoresFile, group: str | None) -> np.ndarray:
    """A query is scored whole, so all its rows go to its first window."""
    if group is None:
        return of_rows
    everything = scores.with_unlabelled()
    rows = everything.matrix("row")[:, 0].astype(np.intp)
    with contextlib.closing(everything.codes(scores.context_column(group, "group"))) as codes:
        queries = codes.whole()
    moved = np.empty_like(of_rows)
    moved[rows] = pd.Series(of_rows[rows]).groupby(queries).transform("min")
    return moved


def _described(
    windows: Windows, timeline: Timeline, judge: Judge, metrics: Sequence[str], inputs: dict[str, np.ndarray]
) -> tuple[Window, ...]:
    comparisons: list[dict[str, Comparison]] = [{} for _ in windows.starts]
    limits: list[dict[str, float]] = [{} for _ in windows.starts]
    has_baseline = BASELINE in judge.record.roles
    for name, measure in judge.measures().items():
        if name not in metrics or not measure.is_of_rows:
            continue
        rule = next((rule for rule in judge.rules(measure) if rule.kind == "baseline"), None)
        difference = rule or Rule("baseline", "", measure.higher_is_better)
        for at, estimate in timeline.by_window(measure, judge.grouping_of(name)).items():
            confidence = confidence_at(estimate.n_rows, timeline.error_rate * share_of(at))
            interval = interval_of(difference, estimate, confidence) if has_baseline else None
            baseline = estimate.baseline if has_baseline else None
            comparisons[at][name] = Comparison(
                name, measure.higher_is_better, estimate.candidate, baseline, interval
            )
            limits[at] |= {} if rule is None else {name: rule.limit(estimate)}
    n_rows = np.bincount(windows.of_rows)
    labelled = windows.of_rows[judge.record.matrix("row")[:, 0].astype(np.intp)]
    n_labelled = np.bincount(labelled, minlength=len(n_rows))
    predictions = _prediction_drift(judge.record.with_unlabelled(), windows)
    return tuple(
        Window(
            start,
            windows.names[at],
            int(n_rows[at]),
            int(n_labelled[at]),
            comparisons[at],
            limits[at],
            {role: float(indices[at]) for role, indices in predictions.items()},
            {name: float(indices[at]) for name, indices in inputs.items()},
        )
        for at, start in enumerate(windows.starts)
    )


def _prediction_drift(scores: ScoresFile, windows: Windows) -> dict[str, np.ndarray]:
    """By role, that of the output which moved most. Only the tabular suite saves predictions."""

    def of_role(column: str) -> np.ndarray:
        def scan() -> Iterator[tuple[np.ndarray, dict[str, pa.Array]]]:
            for chunk in scores.chunks(["row", column]):
                outputs = to_matrix(chunk[column]).T[:_MOST_DRIFT_COLUMNS]
                yield np.asarray(chunk["row"]), {str(at): pa.array(each) for at, each in enumerate(outputs)}

        return np.max(list(drift_by_window(scan, windows.of_rows).values()), axis=0)

    saved = scores.roles if scores.description.suite == "tabular" and not scores.description.is_own else ()
    return {role: of_role(f"{role}_prediction") for role in saved}


def _input_drift(plan: ReplayPlan, time: str, windows: Windows) -> dict[str, np.ndarray]:
    """Of the columns that the candidate gets. Of logged predictions, all that it may have got."""
    data, candidate = plan.data, plan.models[0]
    names, withheld = data.schema.names, candidate.info.withheld
    is_logged = candidate.source.logged_columns(data.schema)
    seen = names if is_logged else plan.inputs(plan.sample(1), candidate).schema.names
    left_out = match_columns([time, *plan.suite.hidden, *(withheld if is_logged else ())], names)
    columns = [names[at] for at in match_columns(seen, names) if at is not None and at not in left_out]
    columns = [name for name in columns if not pa.types.is_nested(data.schema.field(name).type)]

    def scan() -> Iterator[tuple[np.ndarray, dict[str, pa.Array]]]:
        start = 0
        for batch in data.scan(columns[:_MOST_DRIFT_COLUMNS]):
            yield np.arange(start, start + len(batch)), dict(zip(columns, batch.columns, strict=False))
            start += len(batch)

    return drift_by_window(scan, windows.of_rows) if columns else {}


def _notes(windows: Sequence[Window], scores: ScoresFile) -> list[str]:
    latest, notes = windows[-1], []
    drift = latest.input_drift | {
        f"the {role}'s predictions": at for role, at in latest.prediction_drift.items()
    }
    moved = [
        f"{name} ({drift[name]:.2f})"
        for name in sorted(drift, key=lambda n: -drift[n])
        if drift[name] > DRIFTED
    ]
    if moved:
        notes.append(
            f"In the latest window these have drifted, by the population stability index: {listed(moved)}."
        )
    last_labelled = next((each for each in reversed(windows) if each.n_labelled), latest)
    if last_labelled is not latest:
        notes.append(
            f"The latest window with labels is {last_labelled.name}. A decay after it can't show yet."
        )
    if scores.config.must_improve:
        notes.append("must_improve is a question for the gate, and is not monitored.")
    return notes
