"""Fit time on a local Dask cluster of one-thread workers, beside the peers' and our own threads.

    python -m benchmarks.distributed [--rows N] [--workers N] [--repeats N] [--only NAME]... [--transports]

The rows are on the workers before the clock starts. Reading and binning are timed; compilation is not.
"""

import argparse
import contextlib
import logging
import socket
import time
import timeit

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Actor, Client, LocalCluster, get_worker, wait

import boostgate as bg
import boostgate.dask
from benchmarks.workloads import Table, synthetic_dense
from boostgate.distributed.transport import links

LOOPBACK = "127.0.0.1"
ROUNDS = 100
TREES = bg.GBTree(
    learning_rate=0.1,
    max_leaves=63,
    min_samples_leaf=20,
    subsample=1.0,
    colsample_tree=1.0,
    colsample_node=1.0,
)


def on_dask(client, rows, local, rounds):
    return boostgate.dask.train(
        client, rows, "target", objective="logistic", booster=TREES, n_rounds=rounds
    ).predict


def on_threads(client, rows, local, rounds):
    n_threads = len(client.nthreads())
    return bg.train(
        bg.Dataset(*local), "logistic", booster=TREES, n_rounds=rounds, n_threads=n_threads
    ).predict


def xgboost_dask(client, rows, local, rounds):
    from xgboost import dask as dxgb
    from xgboost.collective import Config

    settings = {"objective": "binary:logistic", "eta": 0.1, "max_depth": 0, "max_leaves": 63, "nthread": 1}
    data = dxgb.DaskQuantileDMatrix(client, rows.drop(columns="target"), rows["target"])
    tracker = Config(tracker_host_ip=LOOPBACK)
    fit = dxgb.train(client, settings | {"grow_policy": "lossguide"}, data, rounds, coll_cfg=tracker)
    return fit["booster"].inplace_predict


def lightgbm_dask(client, rows, local, rounds):
    import lightgbm

    machines = ",".join(f"{LOOPBACK}:{port}" for port in _free_ports(len(client.nthreads())))
    model = lightgbm.DaskLGBMClassifier(
        client=client, n_estimators=rounds, num_leaves=63, tree_learner="data", machines=machines, verbose=-1
    )
    return model.fit(rows.drop(columns="target"), rows["target"]).booster_.predict


FITS = {"dask": on_dask, "threads": on_threads, "xgboost.dask": xgboost_dask, "lightgbm.dask": lightgbm_dask}


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _frame(X):
    return pd.DataFrame(X).add_prefix("x")


def _spread(client, X, y):
    """Two partitions on each worker."""
    frame, workers = _frame(X).assign(target=y), sorted(client.nthreads()) * 2
    edges = np.linspace(0, len(frame), len(workers) + 1).astype(int)
    parts = [
        client.scatter(frame[edges[at] : edges[at + 1]], workers=[worker])
        for at, worker in enumerate(workers)
    ]
    rows = dd.from_delayed(parts, meta=frame[:0]).persist()
    wait(rows)
    return rows


def count_traffic(client, rows):
    """Round trips and bytes for each tree, on one link between two workers."""

    def listen():
        from boostgate.distributed.transport import relay

        pass_up, relay.traffic = relay.Branch.pass_up, np.zeros(2)

        def counted(self, calls, merge):
            answer = pass_up(self, calls, merge)
            if calls[-1].method == "trees":
                relay.traffic += 1, getattr(answer, "nbytes", 0)
            return answer

        relay.Branch.pass_up = counted

    def totals():
        from boostgate.distributed.transport import relay

        return relay.traffic

    client.run(listen)
    on_dask(client, rows, None, ROUNDS)
    return np.max(list(client.run(totals).values()), axis=0) / ROUNDS


class Echo:
    async def handle(self, serial, message):
        return np.zeros(int(message), np.uint8)


def compare_transports(client, rows):
    """Our link between two workers beside Dask's public Actor calls: one round trip, and a whole fit."""

    def trip_times(address, key, n_bytes):
        link, actor = links.WorkerLink(address, key, get_worker()), Actor(Echo, address, key)
        ways = (
            lambda: links.receive(link.send(n_bytes), lambda: None),
            lambda: actor.handle(0, n_bytes).result(),
        )
        return np.median([[timeit.timeit(way, number=1) for way in ways] for _ in range(300)], axis=0) * 1e3

    def use_actors(wanted):
        async def exchange(self, serial, message):
            self.actor = vars(self).get("actor") or Actor(Echo, self._address, self._key)
            return {"status": "OK", "result": await self.actor.handle(serial, message)}

        own = vars(links).setdefault("own_exchange", links.WorkerLink._exchange)
        links.WorkerLink._exchange = exchange if wanted else own

    first, second, *_ = client.nthreads()
    echo = client.submit(Echo, actor=True, workers=[second]).result()
    client.run(lambda dask_worker: links.accept_links(dask_worker))
    for n_bytes in (100, 300_000):
        ours, public = client.submit(trip_times, second, echo.key, b"%d" % n_bytes, workers=[first]).result()
        print(f"a round trip of {n_bytes:,} bytes: our link {ours:.2f} ms, Actor {public:.2f} ms", flush=True)

    def fit_time(with_actors):
        client.run(use_actors, with_actors)
        return timeit.timeit(lambda: on_dask(client, rows, None, ROUNDS), number=1)

    ours, public = np.min([[fit_time(False), fit_time(True)] for _ in range(3)], axis=0)
    print(f"a fit: our link {ours:.2f} s, Actor {public:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", action="append", choices=FITS)
    parser.add_argument("--transports", action="store_true", help=compare_transports.__doc__)
    options = parser.parse_args()
    table, n_rows = synthetic_dense("binary", options.rows * 5 // 4, 28), options.rows
    local, test = (
        (table.X[:n_rows], table.y[:n_rows]),
        Table("binary", _frame(table.X[n_rows:]), table.y[n_rows:]),
    )
    cluster = LocalCluster(
        n_workers=options.workers,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        rows, few = _spread(client, *local), (local[0][:50_000], local[1][:50_000])
        if options.transports:
            compare_transports(client, rows)
            return
        for name in options.only or FITS:
            FITS[name](client, _spread(client, *few), few, 2)
            seconds = []
            for _ in range(options.repeats):
                start = time.perf_counter()
                predict = FITS[name](client, rows, local, ROUNDS)
                seconds.append(time.perf_counter() - start)
            print(
                f"{name:14} fit {min(seconds):6.2f} s  log loss {test.loss(predict(test.X)):.5f}", flush=True
            )
        if options.only:
            return
        trips, size = count_traffic(client, rows)
        print(f"a tree takes {trips:.1f} round trips, in which a worker sends {size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
