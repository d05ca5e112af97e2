"""`boostgate compile`"""

from __future__ import annotations

import time

import click

from boostgate.errors import BoostgateError


@click.command("compile")
def command() -> None:
    """Compile all kernels that the package lacks for this CPU, so that no later run waits for them.

    They are kept in NUMBA_CACHE_DIR if that is set, else beside the package, else in the user's cache folder.
    """
    from boostgate.runtime.cache import BUILT, cache_folders, usable_levels
    from boostgate.runtime.precompile import compile_all

    start = time.perf_counter()
    compile_all()
    folders = [BUILT] * bool(usable_levels()) + cache_folders()
    filled = [folder for folder in folders if any(folder.glob("*.nbc"))]
    if not filled:
        raise BoostgateError(
            f"Can't write to {cache_folders()[-1]}. Set NUMBA_CACHE_DIR to a folder of yours."
        )
    click.echo(f"The kernels are in {' and '.join(map(str, filled))} ({time.perf_counter() - start:.0f} s).")
