import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import boostgate as bg


def reference(scores, grades, truncation, pairs):
    """One query's derivatives, from the full table of pairs."""
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    gains, discounts = 2.0**grades - 1, 1 / np.log2(2 + ranks)
    ideal = (np.sort(gains)[::-1] / np.log2(2 + np.arange(len(gains))))[:truncation].sum() or 1
    lead = scores[:, None] - scores
    counted = (gains[:, None] > gains) & (np.minimum(ranks[:, None], ranks) < truncation)
    change = counted * (gains[:, None] - gains) * abs(discounts[:, None] - discounts) / ideal
    if np.ptp(scores):
        change /= 0.01 + abs(lead)
    change = change if pairs == "ndcg" else 1.0 * counted
    pull, curvature = change * expit(-lead), change * expit(lead) * expit(-lead)
    scale = np.log2(1 + 2 * pull.sum()) / (2 * pull.sum()) if pull.any() else 1
    return scale * (pull.sum(0) - pull.sum(1)), scale * (curvature.sum(0) + curvature.sum(1))


@given(
    sizes=st.lists(st.sampled_from([1, 2, 7, 8, 9, 33, 450]), min_size=1, max_size=4),
    truncation=st.sampled_from([1, 5, 30]),
    spread=st.sampled_from([0, 1, 30]),
    top_grade=st.integers(0, 4),
    pairs=st.sampled_from(["ndcg", "equal"]),
)
def test_gradients_match_all_pairs_for_scattered_queries_with_ties(
    sizes, truncation, spread, top_grade, pairs
):
    generator = np.random.default_rng(sum(sizes))
    groups = generator.permutation(np.repeat(np.arange(len(sizes)), sizes))
    scores = generator.integers(-spread, spread + 1, len(groups)) / 8
    grades = generator.integers(0, top_grade + 1, len(groups))
    found = np.hstack(bg.objectives.LambdaRank(truncation, pairs).compute_gradients(scores, grades, groups))
    for query in range(len(sizes)):
        rows = groups == query
        expected = np.column_stack(reference(scores[rows], grades[rows], truncation, pairs))
        np.testing.assert_allclose(found[rows], expected, rtol=1e-3, atol=1e-6)


def test_ranking_without_groups_is_refused():
    with pytest.raises(bg.DataError, match="no groups"):
        bg.train(bg.Dataset(np.eye(3), [0, 1, 2]), "lambdarank")
