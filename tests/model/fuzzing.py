"""Mutate model files of every kind: each must be refused with a ModelFileError, or load and work.

A long run, with every index checked and under a cap on memory and on the time for each file:

    NUMBA_BOUNDSCHECK=1 python -m tests.model.fuzzing 100000
"""

import collections
import hashlib
import json
import pickle
import random
import re
import struct
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.errors import ModelFileError
from boostgate.importers import lightgbm, xgboost
from boostgate.model import storage
from boostgate.model.model import _from_bytes
from boostgate.tree.forest import Forest
from tests.model.samples import awkward_rows

FIXTURES = Path(__file__).parent / "fixtures"
INTEGERS = [
    0,
    1,
    -1,
    2,
    -2,
    3,
    4,
    7,
    31,
    32,
    255,
    256,
    65535,
    2**31 - 1,
    -(2**31),
    2**32,
    2**63 - 1,
    -(2**63),
]
NUMBERS = [*INTEGERS, 0.5, 1e-320, 1e39, -1e308, float("inf"), float("nan"), 10**400]
VALUES = [*NUMBERS, None, True, "", "x", "-1", "1e9", "\ud800", [], {}, [[]], [None], [1, [2]], {"a": 1}]
NUMBER = re.compile(rb"-?\d+(\.\d+)?([eE][-+]?\d+)?")


def mutate_bytes(content, rng):
    at, size = rng.randrange(len(content)), rng.choice([1, 1, 1, 2, 8, 40])
    source = rng.randrange(len(content))
    new = rng.choice([b"", rng.randbytes(size), bytes([content[at] ^ 1 << rng.randrange(8)]), b"\xff" * size])
    new = rng.choice([new, new, new, content[source : source + size]])
    end = rng.choice([*[at + len(new)] * 12, *[at + size] * 4, at, at, len(content)])
    return content[:at] + new + content[end:] or b"\0"


def mutate_number(content, rng):
    found = NUMBER.search(content, rng.randrange(len(content))) or NUMBER.search(content + b"0")
    return content[: found.start()] + str(rng.choice(NUMBERS)).encode() + content[found.end() :]


def mutate_document(document, rng):
    """Replace, drop or repeat a value somewhere, in place."""
    places, parents = [], [document]
    for parent in parents:
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            parents += [parent[key]] * isinstance(parent[key], dict | list)
    parent, key = rng.choice(places)
    if rng.random() < 0.15:
        del parent[key]
    elif isinstance(parent, list) and rng.random() < 0.15:
        parent.append(parent[key])
    else:
        parent[key] = rng.choice(VALUES)
    return document


def mutate_ours(content, rng):
    header, arrays = storage.unpack(content)
    choice = rng.random()
    if choice < 0.05:
        return mutate_bytes(content, rng)
    if choice < 0.35:
        body = mutate_bytes(content[:-32], rng).ljust(24)
        body = body[:16] + struct.pack("<Q", len(body) + 32) + body[24:]
        return body + hashlib.sha256(body).digest()
    if choice < 0.6:
        del header["arrays"]
        return storage.pack(mutate_document(header, rng), arrays)
    for name in rng.sample([name for name in arrays if arrays[name].size], rng.choice([1, 1, 2])):
        array = arrays[name] = arrays[name].copy()
        value = np.array(rng.choice(NUMBERS[:-1] if array.dtype.kind == "f" else INTEGERS))
        array.flat[rng.randrange(array.size)] = value.astype(array.dtype)
        arrays[name] = rng.choice([*[array] * 17, array[1:], array.reshape(1, -1), array.ravel()])
    return storage.pack(header, arrays)


def mutate_json(content, rng):
    if rng.random() < 0.5:
        return json.dumps(mutate_document(json.loads(content), rng)).encode()
    return rng.choice([mutate_bytes, mutate_number, mutate_number])(content, rng)


def mutate_text(content, rng):
    for _ in range(rng.choice([1, 1, 2])):
        content = rng.choice([mutate_bytes, mutate_number, mutate_number])(content, rng)
    return content


READERS = {
    ".bgm": (mutate_ours, lambda content, name: _from_bytes(content, None, name)),
    ".json": (mutate_json, xgboost.parse),
    ".ubj": (mutate_bytes, xgboost.parse),
    ".txt": (mutate_text, lightgbm.parse),
}
SEEDS = sorted(path for path in FIXTURES.iterdir() if path.suffix in READERS and "expected" not in path.name)


def exercise(model):
    """The vector predictor and the plain walk read the trees separately, so they check each other."""
    rows = awkward_rows(0, 16, len(model.feature_names))
    if model.core.derived:  # their tables are read by codes, which encoding keeps valid
        sizes = model.core.schema.n_categories
        rows = np.where((sizes < 0) | (np.isin(rows, [0, 1, 2, 40]) & (rows < sizes)), rows, np.nan)
    margins = model.core.margins(DenseMatrix(rows), None, 1)
    one = model.base_margin.copy()
    model.core.add_row_margins(rows[0], one)
    np.testing.assert_array_equal(one, margins[:, 0])
    assert np.array_equal(model.core.margins(DenseMatrix(rows[:4]), None, 1), margins[:, :4], equal_nan=True)
    assert len(model.objective.predictions_of_margins(margins)) == 16
    assert model.core.shap_values(DenseMatrix(rows[:2]), None, 1).shape == (2, len(one), rows.shape[1] + 1)
    if isinstance(model.core.ensemble, Forest):
        assert model.core.leaf_indices(DenseMatrix(rows[:2]), 1).min(initial=0) >= 0
    assert pickle.loads(pickle.dumps(model)).n_rounds == model.n_rounds


def fuzz(path, numbers, before_each=lambda: None):
    """Each mutation follows from the file's name and its number, so a failure can be replayed."""
    mutate, read = READERS[path.suffix]
    content, outcomes = path.read_bytes(), collections.Counter()
    for number in numbers:
        before_each()
        try:
            with np.errstate(all="ignore"):
                exercise(read(mutate(content, random.Random(f"{path.name} {number}")), path.name))
            outcomes["loaded"] += 1
        except BaseException as error:
            if not isinstance(error, ModelFileError) or "pickled" in str(error):
                error.add_note(f"Mutation {number} of {path.name}")
                raise
            outcomes["refused"] += 1
    return outcomes


def main(n_mutations, first=0):
    import resource
    import signal

    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", "This XGBoost model doesn't record")
    for path in SEEDS:  # compile before the caps apply
        exercise(READERS[path.suffix][1](path.read_bytes(), path.name))
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for path in SEEDS:
        start = time.process_time()
        outcomes = fuzz(path, range(first, first - (-n_mutations // len(SEEDS))), lambda: signal.alarm(20))
        print(f"{path.name}: {dict(outcomes)} in {time.process_time() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
