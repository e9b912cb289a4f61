"""Clusters that have no worker yet."""

import pytest
from distributed import Client, LocalCluster

import llc_dask
from llc_dask.errors import JobError, UserError
from tests.support import SMALL_DEFAULT_JOB


@pytest.fixture
def empty():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_an_adaptive_cluster_is_asked_for_its_first_worker(empty, reference, tmp_path, monkeypatch):
    monkeypatch.setenv("LLC_DASK_WORKER_PATIENCE", "120")  # only so that a broken test ends
    empty.cluster.adapt(minimum=0, maximum=1)
    llc_dask.run(reference.images, tmp_path, client=empty, quiet=True, **SMALL_DEFAULT_JOB)
    assert (tmp_path / "predictions.csv").read_bytes() == reference.predictions


@pytest.mark.parametrize(
    ("seconds", "error", "told"),
    [("0.2", JobError, "had no worker"), ("1h", UserError, "a number of seconds")],
)
def test_waiting_has_a_limit(empty, images, tmp_path, monkeypatch, seconds, error, told):
    monkeypatch.setenv("LLC_DASK_WORKER_PATIENCE", seconds)
    with pytest.raises(error, match=told):
        llc_dask.run(images, tmp_path / "out", client=empty, quiet=True)
