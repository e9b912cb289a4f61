"""Where a job's CPU time goes: the method, files, start-up, and the rest, which is Dask and zarr.

python -m benchmarks.overhead IMAGES
"""

import collections
import functools
import importlib
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.measuring import print_table
from llc_dask.cluster.connection import cluster_for
from llc_dask.commands.preloading import TASK_MODULES

TIMED = {
    "llc_dask.partitioned.reader": {"read_pictures": "the method"},
    "llc_dask.method.descriptors.sift": {"Sift.pack": "the method", "Sift.unpack": "the method"},
    "llc_dask.method.encoder": {"ChannelEncoder.encode": "the method"},
    "llc_dask.stages.codebook": {"draw": "the method"},
    "sklearn.metrics._pairwise_distances_reduction": {"ArgKmin.compute": "the method"},
    "llc_dask.method.normaliser": {"Normaliser.write": "the method"},
    "llc_dask.svm.stream": {"DualSVM.partial_fit": "the method"},
    "llc_dask.svm.head": {"Head.scores": "the method"},
    "llc_dask.storage.local": {
        "read": "reading and writing files",
        "write": "reading and writing files",
    },
}
THREADED = ("partial_fit",)


def start_clocks() -> None:
    """In a worker: add up the CPU time of the `TIMED` functions, none of which calls another."""
    spent = sys.modules["llc_dask"].spent = collections.Counter()

    def timed(function, account, clock):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            started = clock()
            try:
                return function(*arguments, **keywords)
            finally:
                spent[account] += clock() - started

        return wrapper

    for module, functions in TIMED.items():
        for path, account in functions.items():
            *owners, name = path.split(".")
            owner = functools.reduce(getattr, owners, importlib.import_module(module))
            clock = time.process_time if name in THREADED else time.thread_time
            setattr(owner, name, timed(getattr(owner, name), account, clock))


def cpu_so_far() -> float:
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in family)


def main(folder: Path) -> None:
    with (
        cluster_for(None, None, preload=TASK_MODULES) as connect,
        tempfile.TemporaryDirectory(dir=".") as out,
    ):
        import llc_dask.commands.run

        cluster = connect()
        cluster.client.wait_for_workers(cluster.size)
        cluster.client.run(start_clocks)
        spent = collections.Counter({"start-up": cpu_so_far()})
        llc_dask.run(
            folder, out, client=cluster.client, preset="llc", train_per_class=30, quiet=True
        )
        total = cpu_so_far()
        for clocks in cluster.client.run(lambda: sys.modules["llc_dask"].spent).values():
            spent.update(clocks)
    spent["Dask, zarr, listing and the report"] = total - spent.total()
    rows = [
        (account, seconds, f"{seconds / total:.0%}") for account, seconds in spent.most_common()
    ]
    print_table(["CPU time", "seconds", "share"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
