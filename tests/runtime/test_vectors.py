"""`make test-kernels` runs these for a CPU without AVX2 too, where several take another way."""

import pickle
from typing import NamedTuple

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from boostgate.runtime import vectors as v
from boostgate.runtime.pinned import pin


@numba.njit
def with_bytes(table, places, out):
    own = v.load(places, 0, 32)
    v.store(out[0], 0, v.look_up(v.load(table, 0, 16), own))
    v.store(out[1], 0, v.where(own + 200 > 100, own >> 3, 7))
    return v.mask_bits(own < 128)


@numba.njit
def with_numbers(whole, order, out):
    own = v.load(whole, 0, 8)
    v.store(out[0], 0, v.convert(v.convert(own, np.float64) / 4, np.int64))
    permuted = v.permute(v.convert(own, np.uint32), v.load(order, 0, 8))
    v.store(out[1], 0, v.convert(permuted, np.int64))
    return v.sum_of_lanes(own), v.greatest_lane(own >> 2)


@given(st.integers(0, 2**32))
def test_vectors_compute_what_numpy_does(seed):
    rng = np.random.default_rng(seed)
    (table, places), out = rng.integers(256, size=(2, 32), dtype=np.uint8), np.zeros((2, 32), np.uint8)
    assert with_bytes(table, places, out) == np.packbits(places < 128, bitorder="little").view("<u4")[0]
    np.testing.assert_array_equal(out[0], np.where(places < 128, table[places & 15], 0))
    np.testing.assert_array_equal(out[1], np.where(places + np.uint8(200) > 100, places >> 3, 7))

    whole, order = rng.integers(-(2**50), 2**50, 8), rng.integers(8, size=8, dtype=np.uint32)
    out = np.zeros((2, 8), np.int64)
    assert with_numbers(whole, order, out) == (whole.sum(), whole.max() >> 2)
    np.testing.assert_array_equal(out, [np.trunc(whole / 4), whole.astype(np.uint32)[order]])


class Inner(NamedTuple):
    number: int
    records: np.ndarray


class Outer(NamedTuple):
    cube: np.ndarray
    inner: Inner
    out: np.ndarray


@numba.njit
def read_members(outer):
    outer.out[0] = outer.cube[1, 2, 3] + outer.inner.records[1].weight * outer.inner.number


def test_a_kernel_reads_and_writes_a_pinned_tuple_and_its_copy():
    records = np.array([(1, 0.25), (2, 0.5)], [("count", "i8"), ("weight", "f8")])
    pinned = pin(Outer(np.arange(40, dtype=np.int16).reshape(2, 4, 5), pin(Inner(6, records)), np.zeros(1)))
    copy = pickle.loads(pickle.dumps(pinned))
    copy.cube[:] = 0
    read_members(pinned)
    read_members(copy)
    assert (pinned.out[0], copy.out[0], len(read_members.signatures)) == (36, 3, 1)
