"""Fuzz the libsvm reader: each mutated file is refused, or read exactly as a naive parser reads it.

python -m benchmarks.fuzz_libsvm [MUTATIONS [SEED]]
"""

from __future__ import annotations

import random
import resource
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from boostgate.data.io.libsvm import LibsvmFile, SparseRows
from boostgate.data.io.opening import open_file
from boostgate.data.io.options import ReadOptions
from boostgate.errors import DataError

SEEDS = [
    b"1 1:0.5 3:-2e-3 10:7\n0 2:1\n-1\n+1 0:4 5:nan # note\n",
    b"# ranks\n2 qid:1 1:0.74 6:0.87\n0 qid:1 2:1\r\n1 qid:7 9:.5 4:inf\n",
]
PIECES = [b":", b" ", b"\n", b"\r", b"\t", b"#", b"-", b".", b"e", b"0", b"7", b"qid:", b"nan", b"1e999"]
PIECES += [
    b"4294967296",
    b"9" * 30,
    b"\0",
    b"\x0b",
    b"\x0c",
    b"\xff",
    b"\xc2\xa0",
    b"\xef\xbc\x91",
    b"\xc5\xbf",
]


def mutate(content: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        inserted = rng.choice([b"", rng.choice(PIECES), rng.randbytes(1), content[other : other + 8]])
        content = content[:at] + inserted + content[at + rng.choice([0, 0, 1, 1, 4]) :]
    return content


def check(rows: SparseRows, text: str) -> None:
    lines = [words for line in text.split("\n") if (words := line.partition("#")[0].split())]
    np.testing.assert_array_equal(rows.labels, [float(words[0]) for words in lines])
    matrix = rows.matrix
    assert matrix.row_starts[-1] == len(matrix.features) == len(matrix.values)
    assert ((matrix.features >= 0) & (matrix.features < matrix.n_features)).all()
    for at, words in enumerate(lines):
        pairs = dict(word.lower().split(":") for word in words[1:])
        assert (None if rows.queries is None else rows.queries[at]) == (
            int(pairs.pop("qid")) if "qid" in pairs else None
        )
        span = slice(*matrix.row_starts[at : at + 2])
        found = list(zip(matrix.features[span].tolist(), matrix.values[span].tolist(), strict=True))
        assert repr(found) == repr(sorted((int(index), float(value)) for index, value in pairs.items()))


def fuzz(n_mutations: int = 100_000, seed: int = 1) -> Counter[str]:
    rng, outcomes = random.Random(seed), Counter[str]()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = Path(folder, "data.svm")
        for _ in range(n_mutations):
            path.unlink(missing_ok=True)  # writing over a file makes some file systems flush it
            path.write_bytes(content := mutate(rng.choice(SEEDS), rng))
            started = time.process_time()
            try:
                file = open_file(path, ReadOptions(format="libsvm"))
                assert isinstance(file, LibsvmFile)
                check(SparseRows.joined(file.blocks()), path.read_text(file._encoding).removeprefix("\ufeff"))
                outcomes["read"] += 1
            except DataError:
                outcomes["refused"] += 1
            except Exception as error:
                error.add_note(f"The file: {content!r}")
                raise
            outcomes["over a second"] += time.process_time() - started > 1
    return outcomes


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    print(dict(fuzz(*map(int, sys.argv[1:]))))
