"""The `boostgate` command: one module for each subcommand, loaded only when it is used."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from boostgate.cli.group import run

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its code."""
    sys.exit(run(sys.argv[1:] if arguments is None else arguments))
