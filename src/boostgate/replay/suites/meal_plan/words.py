"""Finding a name as whole words inside other names, singular or plural."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

_UNSPACED = (
    "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese mark no words, so each character counts as one
)
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+|\d+")
_ACCENT = re.compile("[\u0300-\u036f\u00ad\u200b]")

# (singular, plural). An ending may be the whole word.
_ENDINGS = (
    ("", "s"),
    ("y", "ies"),
    ("f", "ves"),
    ("fe", "ves"),
    ("goose", "geese"),
    *((ending, ending + "es") for ending in ("s", "x", "z", "ch", "sh", "o", "i")),
)


def words_of(name: str) -> list[str]:
    """Lower-case words without accents."""
    if not name.isascii():
        name = _ACCENT.sub("", unicodedata.normalize("NFKD", name))
    return _WORD.findall(name.casefold())


def forms_of(word: str) -> set[str]:
    """The word, and what its singular or plural might be."""
    forms = {word}
    for one, many in _ENDINGS:
        for old, new in ((one, many), (many, one)):
            if word.endswith(old):
                forms.add(word.removesuffix(old) + new)
    return forms


class WordIndex:
    """Names, searchable by their words."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._places: dict[str, list[int]] = defaultdict(list)
        for at, name in enumerate(names):
            for word in words_of(name):
                self._places[word].append(at)

    def containing(self, phrase: str) -> list[int]:
        """The positions of the names in which the words of `phrase` follow one another."""
        wanted = [forms_of(word) for word in words_of(phrase)]
        if not wanted:
            return []
        places = ({at for form in forms for at in self._places.get(form, ())} for forms in wanted)
        found = sorted(set.intersection(*places))
        return (
            found if len(wanted) == 1 else [at for at in found if _has_run(words_of(self._names[at]), wanted)]
        )


def _has_run(words: list[str], wanted: list[set[str]]) -> bool:
    return any(
        all(word in forms for word, forms in zip(words[start:], wanted, strict=False))
        for start in range(len(words) - len(wanted) + 1)
    )
