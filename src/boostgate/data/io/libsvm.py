"""The libsvm format: a line for each row, `label [qid:query] index:value ...`.

In training, an index is the feature's position as it stands, as in XGBoost and LightGBM: a file that counts
from 1 has an empty feature 0. The model records that, and `shift_for` settles how a later file counts.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data import limits
from boostgate.data.conventions import Conventions
from boostgate.data.io import files
from boostgate.data.io.options import ReadOptions
from boostgate.data.io.parts import find_parts
from boostgate.data.matrix import SparseMatrix
from boostgate.data.messages import refusing, shown, warn
from boostgate.errors import DataError

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity|nan)"
_PAIR = rf"\d{{1,18}}:{_NUMBER}"
_QUERY = r"qid:\d{1,18}"
_LINE = rf"(?i)^{_NUMBER}(?:\s+{_QUERY})?(?:\s+{_PAIR})*$"


class SparseRows(NamedTuple):
    matrix: SparseMatrix
    labels: np.ndarray
    weights: np.ndarray | None
    queries: np.ndarray | None

    @classmethod
    def joined(cls, blocks: Iterable[SparseRows]) -> SparseRows:
        matrices, *vectors = zip(*blocks, strict=True)
        starts = np.cumsum(np.concatenate([[0], *(np.diff(matrix.row_starts) for matrix in matrices)]))
        features, values = (
            np.concatenate([getattr(m, name) for m in matrices]) for name in ("features", "values")
        )
        matrix = SparseMatrix(starts, features, values, max(matrix.n_features for matrix in matrices))
        return cls._make(
            [matrix, *(None if parts[0] is None else np.concatenate(parts) for parts in vectors)]
        )


def looks_like_libsvm(head: bytes) -> bool:
    lines = (
        line.partition(b"#")[0].split()[:3]
        for line in head.translate(None, b"\0\xef\xbb\xbf\xfe\xff").splitlines()[:50]
    )
    first = next((b" ".join(words) for words in lines if len(words) > 1), b"")
    return bool(re.fullmatch(rf"(?i){_NUMBER}(,\d+)* ({_QUERY}|{_PAIR})( .*:.*)?".encode(), first))


class LibsvmFile:
    def __init__(self, file: files.DataFile, place: files.DataFile, options: ReadOptions) -> None:
        self.path, self._file, self._encoding = place.name, file, options.encoding or file.encoding()
        given = options.query_file and find_parts(files.locate(os.fspath(options.query_file)))[0]
        self._sizes = _numbers_in(given or _beside(place, ".query") or _beside(place, ".group"))
        self._weights = _numbers_in(_beside(place, ".weight"))
        self.first_index = options.first_index

    def blocks(self) -> Iterator[SparseRows]:
        """Rows with the queries and weights of the files beside them. Each block is as wide as it needs."""
        sizes, weights, n_rows = self._sizes, self._weights, 0
        if sizes is not None and not ((sizes >= 0) & (sizes < 2**40) & (sizes == np.floor(sizes))).all():
            raise DataError("Its query file must hold one whole number for each query: its number of rows.")
        for rows in self._parsed():
            span = np.arange(n_rows, n_rows := n_rows + len(rows.labels))
            queries = rows.queries if sizes is None else np.searchsorted(np.cumsum(sizes), span, side="right")
            if weights is None or n_rows <= len(weights):
                yield rows._replace(weights=None if weights is None else weights[span], queries=queries)
        if sizes is not None and sizes.sum() != n_rows:
            raise DataError(f"It has {n_rows:,} rows, but its query file counts {int(sizes.sum()):,}.")
        if weights is not None and len(weights) != n_rows:
            raise DataError(f"It has {n_rows:,} rows, but its weight file has {len(weights):,} weights.")
        if not n_rows:
            raise DataError("It is empty.")

    def _parsed(self) -> Iterator[SparseRows]:
        first_line, has_queries = 1, set()
        with self._file.text(self._encoding) as file:
            while block := files.read_lines(file, files.BLOCK_CHARACTERS):
                if len((rows := parse(block, first_line)).labels):
                    has_queries.add(rows.queries is not None)
                    if len(has_queries) > 1:
                        raise DataError(f"Only some lines have a qid: see those after line {first_line}.")
                    yield rows
                first_line += block.count("\n")


def _beside(place: files.DataFile, suffix: str) -> files.DataFile | None:
    paths = [stem + suffix for stem in (place.path, re.sub(r"\.(gz|bz2|xz|zst|zip)$", "", place.path))]
    found = (info.path for info in place.filesystem.get_file_info(paths) if info.is_file)
    return next((files.DataFile(path, path, place.filesystem) for path in found), None)


def _numbers_in(file: files.DataFile | None) -> np.ndarray | None:
    if file is None:
        return None
    with refusing(f"{file.name} must hold nothing but one number on each line"), file.open() as source:
        return np.array(source.read().decode("utf-8-sig").split(), np.float64)


def parse(text: str, first_line: int = 1) -> SparseRows:
    lines = pa.array([line.partition("#")[0].strip() for line in text.split("\n")], pa.large_string())
    filled = pc.not_equal(lines, "")
    numbers = np.flatnonzero(filled.to_numpy(zero_copy_only=False)) + first_line
    lines = lines.filter(filled)
    if (at := pc.index(pc.match_substring_regex(lines, _LINE), False).as_py()) >= 0:
        raise DataError(f"Line {numbers[at]}: {_fault(lines[at].as_py())}")
    # A label is one word, and everything else two, so the words of the row split evenly.
    words = pc.ascii_split_whitespace(pc.replace_substring(lines, ":", " "))
    starts, flat = words.offsets.to_numpy().astype(np.int64), words.flatten()
    is_label = np.zeros(len(flat), bool)
    is_label[starts[:-1]] = True
    pairs = np.flatnonzero(~is_label)[::2]
    rows = np.repeat(np.arange(len(lines)), np.diff(starts) // 2)
    is_query = pc.equal(pc.ascii_lower(flat.take(pairs)), "qid").to_numpy(zero_copy_only=False)
    queries = None
    if is_query.any():
        if is_query.sum() < len(lines):
            at = np.setdiff1d(np.arange(len(lines)), rows[is_query])[0]
            raise DataError(f"Line {numbers[at]} has no qid, but other lines have one.")
        queries = flat.take(pairs[is_query] + 1).cast(pa.int64()).to_numpy()
        pairs, rows = pairs[~is_query], rows[~is_query]
    features = flat.take(pairs).cast(pa.int64()).to_numpy()
    values = flat.take(pairs + 1).cast(pa.float64()).to_numpy()
    labels = flat.take(starts[:-1]).cast(pa.float64()).to_numpy()
    return SparseRows(_compressed(rows, features, values, numbers), labels, None, queries)


def shift_for(
    known: Conventions, n_features: int, stated: int | None, matrices: Iterable[SparseMatrix]
) -> int:
    """The index that a model's first feature has in a file, whose blocks are read only as far as needed."""
    if stated is not None:
        return 0 if known.indices == "from 1" else stated
    if known.indices == "shifted":
        return 1
    has_zero, highest = False, -1
    for matrix in matrices:
        has_zero, highest = (matrix.features == 0).any(), max(highest, matrix.features.max(initial=-1))
        if has_zero:
            break
    never_saw_libsvm = known.revision > 1 and not known.indices
    if has_zero and known.indices == "from 1":
        raise DataError(
            "It has the index 0, which the training file hadn't. If it counts from 0 and that one from 1, "
            "renumber it; if they count alike, say so with first_index=0 (--first-index)."
        )
    if has_zero or known.indices == "from 1":
        return 0
    if never_saw_libsvm and highest == n_features:
        return 1
    if highest == n_features or (never_saw_libsvm and highest >= 0):
        raise DataError(
            "No row has the index 0, so its indices may count from 0 or from 1. Say which index the model's "
            "first feature has, with first_index=0 or 1 (--first-index)."
        )
    return 0


def shifted(matrix: SparseMatrix, shift: int) -> SparseMatrix:
    """The matrix with each index lowered by so much."""
    if not shift:
        return matrix
    if (matrix.features < shift).any():
        raise DataError("It has the index 0, but its indices were to count from 1. Give first_index=0.")
    features = matrix.features - shift
    return SparseMatrix(matrix.row_starts, features, matrix.values, max(1, matrix.n_features - shift))


def resized(matrix: SparseMatrix, n_features: int) -> SparseMatrix:
    """The matrix at a model's width, which the format does not record."""
    kept = matrix.features < n_features
    if not kept.all():
        warn(f"The libsvm data has features beyond the model's {n_features:,}, which are ignored.")
    return matrix.filtered(kept, n_features)


def _compressed(
    rows: np.ndarray, features: np.ndarray, values: np.ndarray, numbers: np.ndarray
) -> SparseMatrix:
    n_features = int(features.max(initial=0)) + 1
    if n_features > limits.MAX_FEATURES:
        raise DataError(
            f"Line {numbers[rows[features.argmax()]]} has the index {n_features - 1:,}, and the limit is "
            f"{limits.MAX_FEATURES:,} features. Renumber the features that are used."
        )
    keys = rows * n_features + features
    if (np.diff(keys) <= 0).any():
        order = np.argsort(keys, kind="stable")
        features, values = features[order], values[order]
        if (repeats := np.flatnonzero(np.diff(keys[order]) == 0)).size:
            raise DataError(f"Line {numbers[rows[repeats[0]]]} has the index {features[repeats[0]]} twice.")
    return SparseMatrix(np.searchsorted(rows, np.arange(len(numbers) + 1)), features, values, n_features)


def _fault(line: str) -> str:
    label, *words = re.split(r"[ \t]+", line)
    if not re.fullmatch(f"(?ai){_NUMBER}", label):
        return f"{shown(label)} is not a label. Each line of libsvm starts with one number."
    if words and re.fullmatch(f"(?ai){_QUERY}", words[0]):
        words = words[1:]
    word = next((word for word in words if not re.fullmatch(f"(?ai){_PAIR}", word)), line)
    return f"{shown(word)} is not index:value. If the file is not libsvm, give format= (--format)."
