"""`boostgate compile`"""

from __future__ import annotations

import importlib.util
import time

import click

from boostgate.errors import BoostgateError


@click.command("compile")
def command() -> None:
    """Compile all kernels for this CPU now, so that no later run waits for them. For container images.

    They are kept in NUMBA_CACHE_DIR if that is set, else beside the package, else in the user's cache folder.
    """
    from boostgate.replay.judge import curves
    from boostgate.runtime.cache import cache_folders
    from boostgate.training.warm_up import warm_up

    start = time.perf_counter()
    warm_up()
    curves.warm_up()
    if importlib.util.find_spec("distributed"):
        from boostgate.distributed.warm_up import warm_up as warm_up_workers

        warm_up_workers()
    filled = [folder for folder in cache_folders() if any(folder.glob("*.nbc"))]
    if not filled:
        raise BoostgateError(
            f"Can't write to {cache_folders()[-1]}. Set NUMBA_CACHE_DIR to a folder of yours."
        )
    click.echo(f"The kernels are in {' and '.join(map(str, filled))} ({time.perf_counter() - start:.0f} s).")
