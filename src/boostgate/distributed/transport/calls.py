"""What is asked of all shards at once, and how their answers become one."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

# Joins two answers, and may overwrite the first.
Merge = Callable[[Any, Any], Any]

# Adds arrays and joins lists.
add: Merge = operator.iadd


class Call(NamedTuple):
    method: str  # of the target, or of one of its attributes: "branch.spread"
    arguments: tuple[Any, ...]

    def on(self, target: object) -> Any:
        return operator.attrgetter(self.method)(target)(*self.arguments)


class Shards(Protocol):
    def ask(self, method: str, *arguments: Any, merge: Merge | None = None) -> Any:
        """One round trip: every shard runs the method, and the answers are merged."""

    def tell(self, method: str, *arguments: Any) -> None:
        """No round trip: every shard runs the method just before the next one that is asked."""
