"""What keeps people out of a run's results.

Ids and rare texts give way to pseudonyms. A pseudonym is the number of the first row that has the value. So
there is no key to keep and no hash to try guesses on, it is the same in every run on the dataset, and whoever
has the dataset can look the row up.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.messages import shown

COMMON = 10  # a value that so many rows or households share points to none of them

_PSEUDONYM = "(as in row "
_SENSITIVE = re.compile("“[^”\n]*(”|$)", re.MULTILINE)


class CodedColumn(NamedTuple):
    codes: np.ndarray  # each row's, given in order of first appearance
    values: pa.Array

    def first_rows(self) -> np.ndarray:
        return np.flatnonzero(np.diff(np.maximum.accumulate(self.codes), prepend=-1))

    def is_common(self, clusters: CodedColumn | None) -> np.ndarray:
        """By value. One cluster's own is not, however many rows have it."""
        is_common = np.bincount(self.codes) >= COMMON
        if clusters is not None:
            is_of_another = clusters.codes != clusters.codes[self.first_rows()][self.codes]
            is_common &= np.bincount(self.codes, is_of_another) > 0
        return is_common

    def with_pseudonyms(self, is_shown: np.ndarray | None = None) -> CodedColumn:
        """For all values but those that a mask shows. A missing value stays missing."""
        names = pc.binary_join_element_wise(
            _PSEUDONYM, pa.array(self.first_rows()).cast(pa.string()), ")", ""
        )
        if is_shown is not None:
            names = pc.if_else(is_shown, self.values.cast(pa.string()), names)
        return CodedColumn(self.codes, pc.if_else(self.values.is_valid(), names, None))


def is_pseudonym(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_PSEUDONYM)


def sensitive(text: str) -> str:
    """Quote what tells of someone's health or habits, in marks that `without_sensitive` finds."""
    return f"“{shown(re.sub('[“”]', '', text))[1:-1]}”"


def without_sensitive(text: str) -> str:
    """For what is posted on a pull request, where more people read it than may see the data."""
    return _SENSITIVE.sub("(withheld)", text)
