"""The libsvm format: a line for each row, `label [qid:query] index:value ...`.

An index is the feature's position as it stands, as in XGBoost and LightGBM: a file that counts from 1 has an
empty feature 0.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data import limits
from boostgate.data.files.base import about_file
from boostgate.data.files.encodings import open_text, read_block
from boostgate.data.files.options import ReadOptions
from boostgate.data.files.unpacking import PlainFile, unreadable
from boostgate.data.matrix import SparseMatrix
from boostgate.data.messages import shown, warn
from boostgate.errors import DataError

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity|nan)"
_PAIR = rf"\d{{1,18}}:{_NUMBER}"
_QUERY = r"qid:\d{1,18}"
_LINE = rf"(?i)^{_NUMBER}(?:\s+{_QUERY})?(?:\s+{_PAIR})*$"


@dataclass(frozen=True)
class SparseRows:
    matrix: SparseMatrix
    labels: np.ndarray
    queries: np.ndarray | None
    weights: np.ndarray | None = None


def looks_like_libsvm(text: str) -> bool:
    lines = [words for line in text.split("\n")[:50] if len(words := line.partition("#")[0].split()[:3]) > 1]
    return (
        bool(lines)
        and re.fullmatch(rf"(?i){_NUMBER}(,\d+)* ({_QUERY}|{_PAIR})( .*:.*)?", " ".join(lines[0])) is not None
    )


class LibsvmFile:
    def __init__(self, path: str, file: PlainFile, encoding: str, options: ReadOptions) -> None:
        self.path, self._file, self._encoding, self._options = path, file, encoding, options

    def blocks(self) -> Iterator[SparseRows]:
        """Rows with the queries and weights of the files beside them. Each block is as wide as it needs."""
        with about_file(self.path):
            sizes = self._beside((".query", ".group"), self._options.query_file)
            weights = self._beside((".weight",), None)
            if sizes is not None and not ((sizes >= 0) & (sizes < 2**40) & (sizes == np.floor(sizes))).all():
                raise DataError(
                    "Its query file must hold one whole number for each query: its number of rows."
                )
            ends = None if sizes is None else np.cumsum(sizes)
            n_rows = 0
            for rows in self._parsed():
                span = np.arange(n_rows, n_rows := n_rows + len(rows.labels))
                if weights is not None and n_rows > len(weights):
                    break
                queries = rows.queries if ends is None else np.searchsorted(ends, span, side="right")
                yield SparseRows(
                    rows.matrix, rows.labels, queries, None if weights is None else weights[span]
                )
            if sizes is not None and sizes.sum() != n_rows:
                raise DataError(f"It has {n_rows:,} rows, but its query file counts {int(sizes.sum()):,}.")
            if weights is not None and len(weights) != n_rows:
                raise DataError(
                    f"Its weight file has {len(weights):,} weights, which is not one for each row."
                )
            if not n_rows:
                raise DataError("It is empty.")

    def read(self) -> SparseRows:
        blocks = list(self.blocks())
        lengths = np.concatenate([[0], *(np.diff(block.matrix.row_starts) for block in blocks)])
        matrix = SparseMatrix(
            np.cumsum(lengths),
            np.concatenate([block.matrix.features for block in blocks]),
            np.concatenate([block.matrix.values for block in blocks]),
            max(block.matrix.n_features for block in blocks),
        )

        def joined(name: str) -> np.ndarray | None:
            parts = [getattr(block, name) for block in blocks]
            return None if parts[0] is None else np.concatenate(parts)

        return SparseRows(
            matrix, np.concatenate([b.labels for b in blocks]), joined("queries"), joined("weights")
        )

    def _parsed(self) -> Iterator[SparseRows]:
        first_line, has_queries = 1, None
        with open_text(self._file.path, self._encoding) as file:
            while block := read_block(file):
                rows = parse(block, first_line)
                if len(rows.labels):
                    if has_queries is not None and has_queries != (rows.queries is not None):
                        raise DataError(f"Only some lines have a qid: see those after line {first_line}.")
                    has_queries = rows.queries is not None
                    yield rows
                first_line += block.count("\n")

    def _beside(self, suffixes: tuple[str, ...], given: object) -> np.ndarray | None:
        stems = dict.fromkeys([self.path, re.sub(r"\.(gz|bz2|xz|zst|zip)$", "", self.path)])
        nearby = (Path(stem + suffix) for stem in stems for suffix in suffixes)
        path = Path(str(given)) if given is not None else next((p for p in nearby if p.is_file()), None)
        if path is None:
            return None
        try:
            return np.array(path.read_text("utf-8-sig").split(), np.float64)
        except OSError as error:
            raise DataError(f"{path}: {unreadable(path, error)}") from None
        except ValueError:
            raise DataError(f"{path} must hold nothing but one number on each line.") from None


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
    return SparseRows(_compressed(rows, features, values, numbers), labels, queries)


def resized(matrix: SparseMatrix, n_features: int) -> SparseMatrix:
    """The matrix at a model's width, which the format does not record."""
    kept = matrix.features < n_features
    if not kept.all():
        warn(
            f"The libsvm data has indices beyond the model's last, {n_features - 1}, which are ignored. "
            "If the file counts from 1 and the model from 0, every feature is shifted: renumber the file."
        )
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
