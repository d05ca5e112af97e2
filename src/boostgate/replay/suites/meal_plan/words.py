"""Text as words that match whatever their case, accents and number."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

Phrase = tuple[str, ...]

BREAK = ","  # stands for any punctuation that separates one food from the next

# Japanese and Chinese mark no words, so each character counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+|\d+|,")
_IGNORED = re.compile(
    "[\u0300-\u036f\u00ad\u200b®™]|['\u2019]s\\b"
)  # accents, invisible marks and possessives
_PUNCTUATION = re.compile(r"[,;:()\[\]/|+!?\n\u3001]|\.\s|\s[-\u2013\u2014]\s")

# A singular and its plural get the same stem, which need not be a word. The first ending that fits applies.
_ENDINGS = (
    (re.compile("geese$"), "goose"),
    (re.compile("(?<=..)(ies|ie|is|i)$"), "y"),  # anchovies, cookie, chilis
    (re.compile("(ves|ve|fe)$"), "f"),  # leaves, olive
    (re.compile("(?<=..)(s|x|z|ch|sh|o)es?$"), r"\1"),  # tomatoes, quiche
    (re.compile("(?<=..[^su])s$"), ""),
)


@lru_cache(1 << 16)
def stem(word: str) -> str:
    for ending, replacement in _ENDINGS:
        if ending.search(word):
            return ending.sub(replacement, word)
    return word


def spelt_words(text: str) -> list[str]:
    """Lower-case words without accents, and a `BREAK` for each punctuation mark."""
    text = _IGNORED.sub("", unicodedata.normalize("NFKD", _IGNORED.sub("", text)).casefold())
    return _WORD.findall(_PUNCTUATION.sub(BREAK, text.replace("&", " and ")))


def phrase_of(text: str) -> Phrase:
    """The stems of its words."""
    return tuple(stem(word) for word in spelt_words(text) if word != BREAK)


def starts_of(phrase: Phrase, words: Phrase) -> Iterator[int]:
    return (
        at for at, word in enumerate(words) if word == phrase[0] and words[at : at + len(phrase)] == phrase
    )


class Phrases:
    """A set of phrases, and where they stand in a text."""

    def __init__(self, phrases: Iterable[Phrase]) -> None:
        self._by_first_word: dict[str, list[Phrase]] = {}
        for phrase in sorted(set(phrases), key=lambda phrase: (-len(phrase), phrase)):
            self._by_first_word.setdefault(phrase[0], []).append(phrase)

    def at(self, words: Phrase, start: int) -> list[Phrase]:
        """Those that begin at this word, the longest first."""
        begun = self._by_first_word.get(words[start], ()) if start < len(words) else ()
        return [phrase for phrase in begun if words[start : start + len(phrase)] == phrase]

    def within(self, words: Phrase) -> list[tuple[int, Phrase]]:
        """Each one's start, from left to right. They may overlap."""
        starts = (start for start, word in enumerate(words) if word in self._by_first_word)
        return [(start, phrase) for start in starts for phrase in self.at(words, start)]


class WordIndex:
    """Names, searchable by their words."""

    def __init__(self, names: Sequence[str]) -> None:
        self._phrases = [phrase_of(name) for name in names]
        self._places: dict[str, list[int]] = defaultdict(list)
        for at, words in enumerate(self._phrases):
            for word in set(words):
                self._places[word].append(at)

    def containing(self, phrase: Phrase) -> list[int]:
        """The positions of the names in which these words follow one another."""
        if not phrase:
            return []
        places = min((self._places.get(word, []) for word in phrase), key=len)
        if len(phrase) == 1:
            return places
        return [at for at in places if next(starts_of(phrase, self._phrases[at]), None) is not None]
