"""How a text is split into words, and how those are found in a list of known ones.

ONNX can split at given characters and look strings up, and no more. So that is all that happens to a text:
in place of lowering its case, the list holds each word in its three usual spellings.

Chinese, Japanese and Thai put no spaces between words. Short runs of characters stand in for them, as in
search engines: that needs no dictionary, and the regression finds the runs that matter. ONNX can't do this.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.data.schema import Schema

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SEPARATORS = ' \t\n\r\xa0,.;:!?()[]"/|_-\u3001\u3002\uff0c'
_TO_SPACES = str.maketrans(dict.fromkeys(SEPARATORS, " "))
# Kana and Han, in which a word has about two characters; and Thai, Lao, Burmese and Khmer, with about five.
_UNSPACED = re.compile(
    "([\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f]+)|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+"
)
_UNSPACED_SHARE = 0.05  # of a column's texts. For fewer, its export to ONNX isn't given up


@dataclass(frozen=True, eq=False)
class Vocabulary:
    words: tuple[str, ...]
    has_ngrams: bool = False  # whether text without spaces is cut into runs of characters

    @cached_property
    def spellings(self) -> dict[str, int]:
        """The place of each word, as it is, Capitalised and in CAPITALS."""
        forms = ((form, at) for at, w in enumerate(self.words) for form in (w, w.capitalize(), w.upper()))
        return {form: at for form, at in forms if lowered(form) == self.words[at]}

    def find(self, text: str) -> tuple[int, list[int]]:
        """One text's number of words, and the places of the known ones."""
        text = _as_ngrams(text) if self.has_ngrams else text
        words = list(filter(None, text.translate(_TO_SPACES).split(" ")))
        return len(words), [place for place in map(self.spellings.get, words) if place is not None]

    def count(self, spellings: Sequence[str], counts: csr_array) -> tuple[np.ndarray, csr_array]:
        """From what `split_texts` gives: each text's number of words, and how often it has each known one."""
        from scipy.sparse import csr_array

        places = np.array([self.spellings.get(spelling, -1) for spelling in spellings], np.int64)
        known = np.flatnonzero(places >= 0)
        is_word = csr_array((np.ones_like(known), (known, places[known])), (len(places), len(self.words)))
        return counts.sum(axis=1), counts @ is_word


def n_words(text: str) -> float:
    """Roughly, in any script."""
    unspaced = sum(len(run[0]) / (2 if run[1] else 5) for run in _UNSPACED.finditer(text))
    return len(_UNSPACED.sub(" ", text).split()) + unspaced


def need_ngrams(texts: Sequence[str]) -> bool:
    return sum(not text.isascii() and bool(_UNSPACED.search(text)) for text in texts) > _UNSPACED_SHARE * len(
        texts
    )


def _as_ngrams(text: str) -> str:
    def spaced_out(run: re.Match[str]) -> str:
        letters, sizes = run[0], (1, 2) if run[1] else (2, 3)
        ngrams = (letters[at : at + size] for size in sizes for at in range(len(letters) - size + 1))
        return f" {' '.join(ngrams)} "

    return _UNSPACED.sub(spaced_out, text)


def split_texts(texts: Sequence[str], has_ngrams: bool = False) -> tuple[list[str], csr_array]:
    """The words as they are spelled, and how often each text has each."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from scipy.sparse import csr_array

    texts = list(map(_as_ngrams, texts)) if has_ngrams else texts
    # As bytes, since Arrow's strings refuse the half characters that Python's may hold.
    encoded = [text.translate(_TO_SPACES).encode(errors="surrogatepass") for text in texts]
    pieces = pc.split_pattern(pa.array(encoded, pa.large_binary()), " ")
    words = pieces.values.dictionary_encode()
    spellings = [word.decode(errors="surrogatepass") for word in words.dictionary.to_pylist()]
    is_word = np.sign(pc.binary_length(pieces.values).to_numpy())  # a piece may be empty
    entries = is_word, words.indices.to_numpy(), pieces.offsets.to_numpy()
    counts = csr_array(entries, (len(texts), len(spellings)), np.int64, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return spellings, counts


def lowered(word: str) -> str:
    """In lower case if it is Capitalised or in CAPITALS. "iPhone" stays as it is."""
    lower = word.lower()
    return lower if word in (lower.capitalize(), lower.upper()) else word


def distinct_texts(matrix: DenseMatrix, schema: Schema, column: int) -> tuple[np.ndarray, list[str]]:
    """Each row's place in a list of the texts that these rows have. A missing one is empty.

    The texts are in the order of their first rows, so sums over them don't depend on how the rows were read.
    """
    values = schema.features[column].decode(matrix.values[:, column], matrix.unseen.get(column))
    used, first_rows, places = np.unique(values.codes, return_index=True, return_inverse=True)
    order, ranks = np.argsort(first_rows), dict[str, int]()
    texts = ("" if code < 0 else str(values.levels[code]) for code in used[order].tolist())
    used[order] = [ranks.setdefault(text, len(ranks)) for text in texts]
    return used[places], list(ranks)
