"""Random numbers as hashes of (key, index), so that they don't depend on how work is divided."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from boostgate.runtime.jit import inline, kernel


def make_key(*parts: int | str) -> int:
    """A non-negative int64 for one use of randomness, such as (seed, round, output)."""
    text = "/".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little") >> 1


@inline
def derive_key(key: int, index: int) -> int:
    """SplitMix64's output at position `index` of the stream `key`, less one bit."""
    x = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inline
def uniform(key: int, index: int) -> float:
    """A number in [0, 1)."""
    return (derive_key(key, index) >> 10) * 2.0**-53


@inline
def quick_bits(key: int, indices: Any) -> Any:
    """32 random bits for each lane of a uint32 vector. Two multiplications mix well enough for sampling."""
    x = (indices + key) * 0x9E3779B1
    x = (x ^ (x >> 15)) * 0x85EBCA6B
    return x ^ (x >> 13)


@kernel
def mark_sample(key: int, first_index: int, share: float, chosen: np.ndarray) -> None:
    for i in range(len(chosen)):
        chosen[i] = uniform(key, first_index + i) < share
