"""How a text is split into words, and how those are found in a list of known ones.

ONNX can split at given characters and look strings up, and no more. So that is all that happens to a text:
in place of lowering its case, the list holds each word in its three usual spellings.
"""

from __future__ import annotations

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


@dataclass(frozen=True, eq=False)
class Vocabulary:
    words: tuple[str, ...]

    @cached_property
    def spellings(self) -> dict[str, int]:
        """The place of each word, as it is, Capitalised and in CAPITALS."""
        forms = ((form, at) for at, w in enumerate(self.words) for form in (w, w.capitalize(), w.upper()))
        return {form: at for form, at in forms if lowered(form) == self.words[at]}

    def find(self, text: str) -> tuple[int, list[int]]:
        """One text's number of words, and the places of the known ones."""
        words = list(filter(None, text.translate(_TO_SPACES).split(" ")))
        return len(words), [place for place in map(self.spellings.get, words) if place is not None]

    def count(self, spellings: Sequence[str], counts: csr_array) -> tuple[np.ndarray, csr_array]:
        """From what `split_texts` gives: each text's number of words, and how often it has each known one."""
        from scipy.sparse import csr_array

        places = np.array([self.spellings.get(spelling, -1) for spelling in spellings], np.int64)
        known = np.flatnonzero(places >= 0)
        is_word = csr_array((np.ones_like(known), (known, places[known])), (len(places), len(self.words)))
        return counts.sum(axis=1), counts @ is_word


def split_texts(texts: Sequence[str]) -> tuple[list[str], csr_array]:
    """The words as they are spelled, and how often each text has each."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from scipy.sparse import csr_array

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
