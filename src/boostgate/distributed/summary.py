"""The statistics that objectives ask of the targets, from shards. They equal those of one machine."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from boostgate.distributed.calls import Shards, add
from boostgate.distributed.selection import find_quantiles
from boostgate.objectives.targets import Terms


@dataclass(frozen=True)
class ShardedTargets:
    shards: Shards
    has_offsets: bool

    def mean(self, terms: Terms) -> np.ndarray:
        parts = self.shards.ask("totals", terms, merge=add)
        for part in parts:
            if isinstance(part, int):
                return np.full(part, np.nan)
        weight, *sums = map(sum, zip(*parts, strict=True))
        return np.array([float(total / weight) for total in sums])

    def quantiles(self, terms: Terms, levels: np.ndarray) -> np.ndarray:
        self.shards.tell("offer_terms", terms, len(levels))
        return find_quantiles(self.shards, levels).values
