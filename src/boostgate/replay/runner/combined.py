"""One verdict from several holdouts: all must pass."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from boostgate.replay.outcome import RunInfo, worst
from boostgate.replay.report import holdouts as report
from boostgate.replay.result import Result
from boostgate.replay.suites.parts import report_parts_of

_HASHES = ("dataset_sha256", "config_sha256")


@dataclass(frozen=True, repr=False, kw_only=True)
class CombinedResult(Result):
    """The result of a run on several holdouts.

    Its reasons, warnings, checks, slices and violations are those of all of them, and `n_rows` is their sum.
    Figures can't be pooled, so its metrics and all else are those of the first.

    Attributes:
        holdouts (tuple[Result, ...]): The result on each, in the order given.
    """

    holdouts: tuple[Result, ...]

    @property
    def summary(self) -> str:
        """How many passed, and what was found on the one that decides."""
        return report.headline(self, _sections(self.holdouts))

    @property
    def warnings(self) -> tuple[str, ...]:
        """Each holdout's, with its name, and then those of the whole run."""
        return (*_named(self.holdouts, [each.warnings for each in self.holdouts]), *self.run.warnings)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON values. Each of `holdouts` has the keys of a single result."""
        own = {"warnings": list(self.warnings), "holdouts": [each.to_dict() for each in self.holdouts]}
        return super().to_dict() | own

    def to_text(self) -> str:
        """What the command prints."""
        return report.as_text(self, _sections(self.holdouts))

    def to_markdown(self) -> str:
        """A summary for a pull request."""
        return report.as_markdown(self, _sections(self.holdouts))

    def to_html(self) -> str:
        """One page that needs no network and no script."""
        return report.as_html(self, _sections(self.holdouts))

    def to_junit(self) -> str:
        """XML with a test suite for each holdout."""
        return report.as_junit(self, _sections(self.holdouts))


def joined_names(datasets: Iterable[str]) -> str:
    return ", ".join(datasets)


def combine(results: Sequence[Result]) -> Result:
    """The result of a single holdout stays as it is."""
    first = results[0]
    if len(results) == 1:
        return first
    values = {field.name: getattr(first, field.name) for field in dataclasses.fields(Result)}
    for name in ("checks", "slices", "violations"):
        values[name] = tuple(item for each in results for item in getattr(each, name))
    values |= {
        "verdict": worst(each.verdict for each in results),
        "reasons": _named(results, [each.reasons for each in results]),
        "run": _whole_run([each.run for each in results]),
        "n_rows": sum(each.n_rows for each in results),
    }
    return CombinedResult(**values, holdouts=tuple(results))


def _sections(results: Sequence[Result]) -> list[report.Section]:
    return list(map(report.Section, report.names(results), results, map(report_parts_of, results)))


def _named(results: Sequence[Result], sentences: Sequence[Sequence[str]]) -> tuple[str, ...]:
    pairs = zip(report.names(results), sentences, strict=True)
    return tuple(f"On {name}: {sentence}" for name, own in pairs for sentence in own)


def _whole_run(runs: Sequence[RunInfo]) -> RunInfo:
    """It has the provenance that they share. A hash that differs becomes the hash of all of them."""
    facts = {
        name: value
        for name, value in runs[0].provenance.items()
        if all(run.provenance.get(name) == value for run in runs)
    }
    for name in _HASHES:
        each = " ".join(str(run.provenance.get(name)) for run in runs)
        facts.setdefault(name, hashlib.sha256(each.encode()).hexdigest())
    dataset = joined_names(run.dataset for run in runs)
    return dataclasses.replace(runs[0], dataset=dataset, provenance=facts, warnings=(), doubts=())
