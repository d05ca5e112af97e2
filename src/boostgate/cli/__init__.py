"""The `boostgate` command: one module for each subcommand, loaded only when it is used."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence

from boostgate.cli.group import run

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its code."""
    code = run(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        gc.freeze()  # with MLflow loaded, the collector's passes at exit take a second
    sys.exit(code)
