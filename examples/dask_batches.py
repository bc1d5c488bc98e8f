"""Spread batches over Dask's workers: `python examples/dask_batches.py MODEL BATCHES.npy RESULTS.npy`.

BATCHES.npy is a stack of inputs for a model with one input, and RESULTS.npy gets the stack of its first outputs.
Two workers start on this machine, unless --scheduler names a cluster's, which may have a worker on each board.
"""

import argparse
import contextlib

import numpy as np
from distributed import Client, LocalCluster, WorkerPlugin, get_worker

import armnn_cl


def local_cluster() -> LocalCluster:
    """Two processes that only this machine can reach, without dashboards."""
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=quiet
    )


class Model(WorkerPlugin):
    """Goes to each worker once, also to one that joins later.

    An executor pickles as its model and options, and unpickling loads it. As a task's argument it would be loaded again
    for every task.
    """

    def __init__(self, executor: armnn_cl.Executor) -> None:
        self.executor = executor


def first_output(batch: np.ndarray) -> np.ndarray:
    """Runs on a worker, with that worker's own executor and device."""
    return next(iter(get_worker().plugins["model"].executor.run(batch).values()))


def spread(client: Client, executor: armnn_cl.Executor, batches: np.ndarray) -> np.ndarray:
    """The first output for each batch, in order."""
    client.register_plugin(Model(executor), name="model")
    return np.stack(client.gather(client.map(first_output, list(batches), pure=False)))


if __name__ == "__main__":  # the workers import this file
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("batches")
    parser.add_argument("results")
    parser.add_argument("--scheduler", help="as in tcp://HOST:8786")
    arguments = parser.parse_args()
    place = contextlib.nullcontext(arguments.scheduler) if arguments.scheduler else local_cluster()
    with place as cluster, Client(cluster) as client, armnn_cl.Executor(arguments.model) as executor:
        np.save(arguments.results, spread(client, executor, np.load(arguments.batches)))
