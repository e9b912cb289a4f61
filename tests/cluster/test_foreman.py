"""The local cluster, started as on Windows and macOS, and losing its foreman."""

import os
from contextlib import ExitStack

import psutil
import pytest

import llc_dask
from llc_dask.cluster import foreman
from llc_dask.cluster.connection import Cluster, _local_client, cluster_for
from llc_dask.cluster.on_cluster import ClusterWorkers, open_workers
from llc_dask.errors import JobError
from llc_dask.progress import Progress
from tests.cluster.stagehand import wait_for
from tests.support import SMALL_DEFAULT_JOB


def test_workers_that_are_not_forked_predict_the_same(reference, tmp_path, monkeypatch):
    monkeypatch.setattr(foreman, "_START_METHOD", "spawn")
    with cluster_for(workers=1, scheduler=None) as connect:
        client = connect().client
        llc_dask.run(
            reference.images, tmp_path / "out", client=client, quiet=True, **SMALL_DEFAULT_JOB
        )
        worker = psutil.Process(client.submit(os.getpid).result())
        assert "spawn_main" in " ".join(worker.cmdline())
        assert client.submit(os.getenv, "VECLIB_MAXIMUM_THREADS").result() == "1"
    assert not worker.is_running()
    assert (tmp_path / "out/predictions.csv").read_bytes() == reference.predictions


def test_a_result_that_is_lost_with_the_foreman_is_not_waited_for(monkeypatch):
    def fetch_too_late(futures):
        (future,) = futures
        cluster.foreman.kill()
        wait_for(lambda: not future.done())
        return future.result(timeout=300)  # only so that a broken test ends

    with cluster_for(workers=1, scheduler=None) as connect:
        workers = ClusterWorkers(cluster := connect())
        monkeypatch.setattr(cluster.client, "gather", fetch_too_late)
        with pytest.raises(JobError, match="local workers have stopped"):
            workers.map(abs, [1])


def test_a_foreman_that_dies_before_its_orders_is_told():
    with foreman.start_foreman() as process, ExitStack() as stack:
        process.kill()
        process.wait()
        with pytest.raises(JobError, match="local workers have stopped"):
            cluster = Cluster(_local_client(process, 1, stack), process)
            stack.enter_context(open_workers(cluster, None, Progress(quiet=True)))
