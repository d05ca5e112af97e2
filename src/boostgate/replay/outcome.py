"""What a replay found, as plain values."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, TypeVar

Interval = tuple[float, float]
AnyOutcome = TypeVar("AnyOutcome", bound="Outcome")

# Guarded evidence rules out a miss by more than this share of the baseline: less than a retraining moves it.
TOLERANCE = 0.01


class Verdict(StrEnum):
    """`PASS`, `FAIL` or `INCONCLUSIVE`, for which the commands exit with 0, 1 and 3."""

    PASS = "PASS"
    FAIL = "FAIL"
    INCONCLUSIVE = "INCONCLUSIVE"


EXIT_CODES = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 3}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """No verdicts at all prove nothing."""
    given = set(verdicts)
    if Verdict.FAIL in given:
        return Verdict.FAIL
    return Verdict.PASS if given == {Verdict.PASS} else Verdict.INCONCLUSIVE


@dataclass(frozen=True)
class RunInfo:
    """What was replayed. `doubts` are reasons that rule out a PASS, whatever the scores."""

    model_name: str
    model_version: str
    dataset: str
    baseline_model_name: str | None = None
    baseline_version: str | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    action: str | None = None

    def __post_init__(self) -> None:
        for name in ("model_version", "baseline_version", "dataset"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(value))

    def extended(
        self,
        provenance: Mapping[str, Any] | None = None,
        warnings: Iterable[str] = (),
        doubts: Iterable[str] = (),
    ) -> RunInfo:
        warnings = tuple(dict.fromkeys([*self.warnings, *warnings]))
        return dataclasses.replace(
            self,
            provenance={**self.provenance, **(provenance or {})},
            warnings=warnings,
            doubts=(*self.doubts, *doubts),
        )


@dataclass(frozen=True)
class Comparison:
    """One metric of both models. The interval is for the candidate minus the baseline."""

    metric: str
    higher_is_better: bool
    candidate: float
    baseline: float | None
    interval: Interval | None
    candidate_rows: int | None = None  # that were really scored
    baseline_rows: int | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Check:
    """One rule. For "baseline" and "must_improve", `estimate`, `interval` and `limit` are differences.

    `bound` is the worst that guarded evidence leaves possible, if the rule was met and then put to that test.
    """

    metric: str
    kind: Literal["baseline", "min", "max", "zero_violations", "must_improve"]
    rule: str
    verdict: Verdict
    estimate: float
    limit: float
    interval: Interval | None = None
    rows_needed: int | None = None
    reason: str | None = None
    bound: float | None = None


@dataclass(frozen=True, kw_only=True)
class RecentCheck(Check):
    """A rule on the windows of a log from `since` on."""

    since: str
    comparison: Comparison  # of those windows


@dataclass(frozen=True)
class Slice:
    """One metric on the rows that share a value. `p_value` has Holm's correction; the interval has none."""

    column: str
    value: str
    metric: str
    n_rows: int
    candidate: float
    baseline: float
    limit: float
    status: Literal["ok", "worse", "too_small", "undefined"]
    interval: Interval | None = None
    p_value: float | None = None
    is_condition: bool = False  # the value is one, such as "age > 70"
    is_better: bool = False  # significantly, than the baseline
    share: float | None = None  # of the rows

    @property
    def is_segment(self) -> bool:
        """Found by the search, and measured on the rows that it didn't see."""
        return self.column == "auto" and self.is_condition


@dataclass(frozen=True)
class Violations:
    """The rows that break one kind of constraint. `examples` are the candidate's first, as (row, what)."""

    kind: str
    candidate: int
    baseline: int | None
    examples: tuple[tuple[int, str], ...]


@dataclass(frozen=True)
class PolicyOverlap:
    """How much a log can say of one policy. `largest_weights` are (row, weight)."""

    role: str
    effective_rows: float
    untried: float  # the share of its choices that the log never has
    mean_weight: float  # 1 but for chance, if the log covers the policy
    mean_weight_error: float
    largest_weights: tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class CalibrationBin:
    """The rows to which a model gave about the same probability, and how often it came true."""

    role: str
    predicted: float
    observed: float
    n_rows: int


@dataclass(frozen=True)
class Example:
    """One row: what is known of it, and what each model made of it."""

    row: int
    context: dict[str, Any]
    candidate: dict[str, Any]
    baseline: dict[str, Any] | None


@dataclass(frozen=True, repr=False, kw_only=True)
class Outcome:
    """The values of a result."""

    verdict: Verdict
    reasons: tuple[str, ...]
    run: RunInfo
    suite: str
    n_rows: int
    evidence: str
    confidence: float
    tolerance: float | None = None  # that guarded evidence allows; results of earlier releases have none
    cluster: str | None
    n_clusters: int | None
    comparisons: tuple[Comparison, ...]
    checks: tuple[Check, ...]
    slices: tuple[Slice, ...]
    violations: tuple[Violations, ...] = ()
    counts: dict[str, float]
    overlap: tuple[PolicyOverlap, ...] = ()
    calibration: tuple[CalibrationBin, ...] = ()
    regressions: tuple[Example, ...]
    task: dict[str, Any] | None = None
    scores_path: str

    @property
    def passed(self) -> bool:
        """Whether the verdict is PASS."""
        return self.verdict is Verdict.PASS

    @property
    def exit_code(self) -> int:
        """That of the command."""
        return EXIT_CODES[self.verdict]

    @property
    def warnings(self) -> tuple[str, ...]:
        """What to know of the run. They don't change the verdict."""
        return self.run.warnings

    @property
    def metrics(self) -> dict[str, float]:
        """The candidate's value of each metric."""
        return {each.metric: each.candidate for each in self.comparisons}

    @property
    def baseline_metrics(self) -> dict[str, float]:
        """The baseline's. Empty without a baseline."""
        return {each.metric: each.baseline for each in self.comparisons if each.baseline is not None}

    def __bool__(self) -> bool:
        """So that `if run(...):` never takes a FAIL for success."""
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON values: a number that is not finite is None."""
        fields = dataclasses.asdict(self)
        run = fields.pop("run")
        del run["doubts"]  # they are among the reasons
        head = {"verdict": self.verdict, "passed": self.passed, "reasons": self.reasons}
        return json_value(
            head | run | {"metrics": self.metrics, "baseline_metrics": self.baseline_metrics} | fields
        )

    def to_json(self) -> str:
        """What the command prints with `--json`."""
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        values = ", ".join(f"{name} {value:.4g}" for name, value in self.metrics.items())
        model = self.run.model_name + (self.run.model_version and f" v{self.run.model_version}")
        return f"<{self.verdict}: {model} on {self.n_rows:,} rows; {values}>"


def n_tries(run: RunInfo) -> int:
    """How many candidates these rows have judged against this baseline, the present one included."""
    return int(run.provenance.get("n_tries", 1))


def confidence_to_pass(confidence: float, run: RunInfo) -> float:
    """The k-th try gets 1 / k² of the error rate, so that all tries together get under 1.65 times it."""
    return confidence if n_tries(run) == 1 else 1 - (1 - confidence) / n_tries(run) ** 2


def with_run(result: AnyOutcome, action: str | None = None, warnings: Iterable[str] = ()) -> AnyOutcome:
    """The same verdict, with what was done about it and more to know of the run."""
    run = dataclasses.replace(result.run.extended(warnings=warnings), action=action or result.run.action)
    return dataclasses.replace(result, run=run)


def json_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)
