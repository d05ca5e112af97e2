"""Real clusters of worker processes, on loopback, and frames that lie on chosen workers."""

import contextlib

import dask
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster


@contextlib.contextmanager
def local_client(n_workers):
    # Without stealing, a partition is read on the worker that a test has put it on.
    with (
        dask.config.set(
            {
                "distributed.scheduler.work-stealing": False,
                "distributed.worker.profile.enabled": False,
                # By default the cluster gives a killed worker up after 15 s, too soon on a busy machine.
                "distributed.deploy.lost-worker-timeout": "10 minutes",
            }
        ),
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def spread(client, frame, cuts=(0.3, 0.5, 0.9), n_workers=3, how="computed"):
    """Partitions that end at these shares of the rows, dealt to the workers in turn.

    They are "computed" there, "tied" to that worker, or "scattered" from the client.
    """
    workers = sorted(client.nthreads())[:n_workers]
    edges = (np.array([0, *cuts, 1]) * len(frame)).astype(int)
    futures = []
    for at in range(len(edges) - 1):
        part, worker = frame.iloc[edges[at] : edges[at + 1]], [workers[at % len(workers)]]
        if how != "scattered":
            futures.append(
                client.submit(part.copy, workers=worker, allow_other_workers=how != "tied", pure=False)
            )
        else:
            futures.append(client.scatter(part, workers=worker, hash=False))
    for future in futures:
        future.exception()
    return dd.from_delayed(futures, meta=frame.iloc[:0], verify_meta=False)


def workers_of(progress):
    """The addresses that hold a shard of a running fit, the coordinator's first."""
    return list(progress.trainer.core.rows._team._relays)
