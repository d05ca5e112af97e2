"""What holds for every metric."""

import pickle

import numpy as np
import pytest

from boostgate import metrics
from boostgate.errors import DataError, ParameterError
from boostgate.metrics.names import NAMES
from boostgate.predictions import PredictionKind, Predictions
from tests.metrics.references import CASES, SURVIVAL_CASES, sample


class Example:
    def __init__(self, case, n=120, seed=0):
        rng = np.random.default_rng(seed)
        self.case, self.metric = case, metrics.get(case.name)
        output, self.targets = sample(case.task, n, rng)
        self.output = output.astype(float)
        self.weights = rng.gamma(1, size=n) + 0.01
        self.groups = rng.permutation(np.arange(n) // 5) if case.task == "grades" else None

    def arguments(self, rows=slice(None), weighted=True):
        groups = None if self.groups is None else self.groups[rows]
        weights = self.weights[rows] if weighted else None
        return Predictions(self.case.kind, self.output[rows]), self.targets[rows], weights, groups

    def value(self, rows=slice(None)):
        return self.metric.compute(*self.arguments(rows))


@pytest.fixture(params=CASES + SURVIVAL_CASES, ids=str)
def example(request):
    return Example(request.param)


def test_every_metric_has_a_case():
    assert set(NAMES) <= {case.name for case in CASES + SURVIVAL_CASES}


@pytest.mark.parametrize("weighted", [False, True])
def test_matches_the_reference(example, weighted):
    _, targets, weights, groups = arguments = example.arguments(weighted=weighted)
    extra = {} if groups is None else {"groups": groups}
    value = example.metric.compute(*arguments)
    assert type(value) is float
    assert value == pytest.approx(
        example.case.reference(targets, example.output, sample_weight=weights, **extra), 1e-12
    )


def test_row_order_memory_layout_and_scale_of_weights_do_not_matter(example):
    expected = pytest.approx(example.value(), 1e-12)
    assert example.value(np.random.default_rng(1).permutation(120)) == expected
    example.output, example.targets = np.asfortranarray(example.output), np.asfortranarray(example.targets)
    for scale in (1e-9, 1e21):
        example.weights *= scale
        assert example.value() == expected


def test_weight_zero_drops_the_row(example):
    example.weights[:20] = 0
    example.output[:20] = np.nan
    assert example.value() == example.value(slice(20, None))


def test_a_nan_prediction_gives_nan_and_a_warning(example):
    example.output[7] = np.nan
    with pytest.warns(RuntimeWarning, match="is NaN"):
        assert np.isnan(example.value())


def test_other_kinds_are_refused(example):
    predictions, *rest = example.arguments()
    for kind in set(PredictionKind) - set(example.metric.accepted_kinds):
        with pytest.raises(ParameterError, match=f"not {kind.name}"):
            example.metric.compute(Predictions(kind, predictions.output), *rest)


def test_parts_merge_to_the_whole(example):
    shard = (np.arange(120) if example.groups is None else example.groups) % 7 // 3
    parts = [example.metric.shard_part(*example.arguments(shard == index)) for index in (3, 0, 1, 2)]
    assert example.metric.merge_shard_parts(pickle.loads(pickle.dumps(parts))) == pytest.approx(
        example.value(), 1e-12
    )


def test_threads_do_not_change_a_bit(example):
    example = Example(example.case, n=110_000)
    predictions, *truth = example.arguments()
    score = example.metric.bind_targets(*truth)
    assert score(predictions, 1) == score(predictions, 3) == example.value()


def test_mismatched_and_empty_input_is_refused(example):
    predictions, targets, weights, groups = example.arguments()
    with pytest.raises(DataError, match="119 predictions for 120 targets"):
        example.metric.compute(
            Predictions(predictions.kind, predictions.output[1:]), targets, weights, groups
        )
    with pytest.raises(DataError, match="Give one per row"):
        example.metric.compute(predictions, targets, weights[1:], groups)
    with pytest.raises(DataError, match="no rows"):
        example.value(slice(0))


def test_bad_targets_and_weights_name_the_row(example):
    example.weights[5] = -1
    with pytest.raises(DataError, match="Row 5"):
        example.value()
    example.weights[:6] = 0
    example.targets = example.targets.astype(float)
    example.targets[9] = np.nan
    with pytest.raises(DataError, match="row 9"):
        example.value()


def test_input_is_left_alone(example):
    before = pickle.dumps(example.arguments())
    example.value()
    assert pickle.dumps(example.arguments()) == before
    assert example.output.flags.writeable


def test_survives_pickling_and_its_own_name(example):
    assert (
        pickle.loads(pickle.dumps(example.metric)) == example.metric == metrics.get(example.metric.full_name)
    )
