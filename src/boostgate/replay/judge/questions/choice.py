"""The measure that a name in the criteria file stands for."""

from __future__ import annotations

from boostgate.errors import ParameterError
from boostgate.metrics.classification import CalibrationError, DecisionMetric
from boostgate.replay.config import Config, gap_parts
from boostgate.replay.judge.measures import Measure, measure_of
from boostgate.replay.judge.off_policy import policy_value
from boostgate.replay.judge.questions.calibration import CalibrationMeasure
from boostgate.replay.judge.questions.decisions import Cost, FlipRate, PositiveRate
from boostgate.replay.judge.questions.gaps import GroupGap
from boostgate.replay.judge.questions.running import Latency, ModelSize
from boostgate.replay.scores import ScoresFile

_OWN = {kind.name: kind for kind in (Cost, FlipRate, PositiveRate, Latency, ModelSize)}


def asked_measure(name: str, record: ScoresFile, config: Config) -> Measure:
    """For a canonical name."""
    if name in record.rubric.scores:
        return policy_value(name, record) or measure_of(name, record)
    if parts := gap_parts(name):
        return GroupGap(name, asked_measure(parts[0], record, config), parts[1])
    if name in _OWN:
        return _OWN[name](record, config)
    task = record.rubric.reading
    if task is not None and isinstance(metric := task.metric(name), CalibrationError):
        return CalibrationMeasure(metric, record, task)
    if config.threshold is None or task is None or "@" in name:
        return measure_of(name, record)
    if not isinstance(task.metric(name), DecisionMetric):
        return measure_of(name, record)
    if name == "multiclass_accuracy":
        raise ParameterError("A threshold decides between two classes. Remove it, or judge by accuracy.")
    measure = measure_of(f"{name}@{config.threshold!r}", record)
    measure.name = name
    return measure
