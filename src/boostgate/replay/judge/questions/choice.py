"""The measure that a name in the criteria file stands for."""

from __future__ import annotations

from boostgate.errors import ParameterError
from boostgate.metrics import Metric
from boostgate.metrics.classification import CalibrationError, DecisionMetric
from boostgate.metrics.ranking import RankingMetric
from boostgate.metrics.summed import SummedMetric
from boostgate.predictions import PredictionKind
from boostgate.replay.config import Config, gap_parts
from boostgate.replay.judge.measures import CurveMeasure, Measure, RankingMeasure, SuiteScore, SummedMeasure
from boostgate.replay.judge.off_policy import PolicyValue
from boostgate.replay.judge.questions.calibration import CalibrationMeasure
from boostgate.replay.judge.questions.decisions import Cost, FlipRate, PositiveRate, ScoresAtThreshold
from boostgate.replay.judge.questions.gaps import GroupGap
from boostgate.replay.judge.questions.running import Latency, ModelSize
from boostgate.replay.scores import ScoresFile, TabularTask

_OWN = {kind.name: kind for kind in (Cost, FlipRate, PositiveRate, Latency, ModelSize)}


def measure_of(name: str, record: ScoresFile, config: Config) -> Measure:
    """For a canonical name."""
    rubric = record.rubric
    if name in rubric.scores:
        return (
            SuiteScore(name, record) if rubric.rewards is None else PolicyValue(name, record, rubric.rewards)
        )
    if parts := gap_parts(name):
        return GroupGap(name, measure_of(parts[0], record, config), parts[1])
    if name in _OWN:
        return _OWN[name](record, config)
    assert rubric.reading is not None
    metric = rubric.reading.metric(name)
    if config.threshold is None or "@" in name or not isinstance(metric, DecisionMetric):
        return _of_metric(metric, record, rubric.reading)
    if name == "multiclass_accuracy":
        raise ParameterError("A threshold decides between two classes. Remove it, or judge by accuracy.")
    if rubric.reading.task == "binary" and set(rubric.reading.kinds.values()) == {PredictionKind.RANK_SCORE}:
        return ScoresAtThreshold(metric, record, rubric.reading, config.threshold)
    measure = _of_metric(rubric.reading.metric(f"{name}@{config.threshold!r}"), record, rubric.reading)
    measure.name = name
    return measure


def _of_metric(metric: Metric, record: ScoresFile, task: TabularTask) -> Measure:
    match metric:
        case CalibrationError():
            return CalibrationMeasure(metric, record, task)
        case SummedMetric():
            return SummedMeasure(metric, record, task)
        case RankingMetric():
            return RankingMeasure(metric, record, task)
        case _:
            return CurveMeasure(metric, record, task)
