"""Which of the spellings in training data are one value.

Texts that differ only in their spaces are always one. Those that differ in case are one unless the data shows
otherwise: "de" among many "DE" is a slip, but the genotypes "Aa" and "AA" are both common. A category that is
kept apart needlessly has rows enough to be learnt. A class that is kept apart needlessly changes the task, so
among labels even a common "Yes" is "yes".
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from boostgate.data.values import Plain, gist, spaced

_ENOUGH_ROWS = 30  # to learn a category from, however common its twin is
_RARER = 4  # a slip has at most a quarter of the rows of the usual spelling
_ANSWERS = frozenset(["y", "n", "t", "f", "no", "ok", "ja", "si"])  # short, but no codes


def other_spellings(counts: Mapping[Plain, int], are_labels: bool = False) -> set[Plain]:
    """The values that stand for another one, which `Lookup` finds if it folds. The commonest stays."""
    texts = [value for value in counts if isinstance(value, str)]
    gists = list(map(gist, texts))
    n_distinct = len(set(gists))
    if n_distinct == len(texts):
        return set()
    groups = defaultdict(list)
    for text, key in zip(texts, gists, strict=True):
        groups[key].append(text)
    others: set[Plain] = set()
    for key, group in groups.items():
        if len(group) == 1:
            continue
        group.sort(key=lambda text: (-counts[text], text != spaced(text), text))
        rows, kept = Counter[str](), dict[str, str]()
        for text in group:
            rows[kept.setdefault(spaced(text), text)] += counts[text]
        (usual, most), *rest = rows.most_common()
        are_slips = all(n_rows < _ENOUGH_ROWS and _RARER * n_rows <= most for _, n_rows in rest)
        is_word = (len(key) > 2 and all(map(_is_cased_as_word, rows))) or (
            key in _ANSWERS and n_distinct <= 3
        )
        is_one = are_slips or (are_labels and is_word and n_distinct > 1)
        others.update(set(group) - ({usual} if is_one else set(rows)))
    return others


def in_miniature(counts: Mapping[Plain, int]) -> list[Plain]:
    """A few labels in which the same spellings stand for others as in all that are counted."""
    others = other_spellings(counts, are_labels=True)
    kept = [label for label in counts if label not in others]
    return kept * (_ENOUGH_ROWS if others else 1) + [label for label in counts if label in others]


def _is_cased_as_word(text: str) -> bool:
    return text in (text.lower(), text.upper(), text.title(), text.capitalize())
