"""Histograms as they travel: a cell's two sums share one word wherever both fit, which loses nothing."""

from __future__ import annotations

import numpy as np

from boostgate.runtime.jit import bare_kernel

_UNPACKED = -1


class Shrinker:
    """It reuses its buffer, since Dask's workers hand freed memory back to the system at once."""

    def __init__(self) -> None:
        self._words = np.empty(0, np.int64)

    def shrink(self, histograms: np.ndarray) -> np.ndarray:
        if len(self._words) < histograms.size + len(histograms):
            self._words = np.empty(histograms.size + len(histograms), np.int64)
        return self._words[: _shrink(histograms, self._words)]


class HistogramSum:
    """The `Merge` of histograms. Those of another worker come as a `Shrinker` made them."""

    def __call__(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        _add_shrunk(ours, np.require(theirs, requirements=["A", "W"]))
        return ours


@bare_kernel
def _shrink(histograms: np.ndarray, words: np.ndarray) -> int:
    """Each histogram becomes the shift of its gradients, and then its words. Returns their number."""
    at = 0
    for cells in histograms:
        gradient_bits = other_bits = shift = 0
        for i in range(len(cells) >> 1):
            gradient_bits, other_bits = gradient_bits | abs(cells[2 * i]), other_bits | cells[2 * i + 1]
        while other_bits >> shift:  # never negative
            shift += 1
        out = words[at + 1 :]
        if shift < 63 and gradient_bits >> (63 - shift) == 0:
            for i in range(len(cells) >> 1):
                out[i] = cells[2 * i] << shift | cells[2 * i + 1]
            words[at], at = shift, at + 1 + (len(cells) >> 1)
        else:
            for i in range(len(cells)):
                out[i] = cells[i]
            words[at], at = _UNPACKED, at + 1 + len(cells)
    return at


@bare_kernel
def _add_shrunk(histograms: np.ndarray, words: np.ndarray) -> None:
    at = 0
    for cells in histograms:
        shift, theirs = words[at], words[at + 1 :]
        if shift == _UNPACKED:
            for i in range(len(cells)):
                cells[i] += theirs[i]
            at += 1 + len(cells)
        else:
            for i in range(len(cells) >> 1):
                cells[2 * i] += theirs[i] >> shift
                cells[2 * i + 1] += theirs[i] & ((1 << shift) - 1)
            at += 1 + (len(cells) >> 1)
