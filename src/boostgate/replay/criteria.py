"""Which rules apply: a suite's defaults, the criteria file, and whether there is a baseline."""

from __future__ import annotations

from boostgate import metrics
from boostgate.errors import ParameterError, suggest
from boostgate.replay.config import Config, Criterion
from boostgate.replay.rubric import Rubric


def canonical_name(name: str, rubric: Rubric) -> str:
    """The suite's own spelling of a metric. An unknown one is an error."""
    if not rubric.scores:
        return metrics.get(name).name
    spellings = {score.casefold(): score for score in rubric.scores} | {
        score: score for score in rubric.scores
    }
    if (score := spellings.get(name, spellings.get(name.strip().casefold()))) is None:
        raise ParameterError(
            f"The {rubric.suite} suite has no score {name!r}. {suggest(name, rubric.scores)}"
        )
    return score


def applied_criteria(rubric: Rubric, config: Config, has_baseline: bool) -> dict[str, Criterion]:
    """The rules by metric. Listed ones replace a tabular default, and override other suites' by name."""
    for name in config.metrics:
        canonical_name(name, rubric)
    listed: dict[str, Criterion] = {}
    for name, criterion in (config.criteria or {}).items():
        if (name := canonical_name(name, rubric)) in listed:
            raise ParameterError(f"The criteria list {name!r} twice. Put its rules under one name.")
        if criterion.skip and name == rubric.perfect:
            raise ParameterError(f"{name!r} can't be skipped: zero violations is always required.")
        listed[name] = criterion
    criteria = {**rubric.criteria, **listed} if rubric.scores else listed or rubric.criteria
    criteria = {name: rule for name, rule in criteria.items() if rule.is_absolute or rule.is_relative}
    if not has_baseline:
        criteria = {name: Criterion(min=c.min, max=c.max) for name, c in criteria.items() if c.is_absolute}
    if not criteria and rubric.perfect is None:
        cause = "Every criterion is skipped" if has_baseline else "Without a baseline only min and max apply"
        raise ParameterError(f"{cause}, so there is no rule to decide by. Add one to the criteria file.")
    if config.slices and has_baseline and not any(rule.is_relative for rule in criteria.values()):
        raise ParameterError(
            "Slices are judged against the baseline. Add worse_by or worse_by_percent to a metric."
        )
    return criteria
