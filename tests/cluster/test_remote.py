"""A scheduler and workers that the user started, all speaking TLS."""

import gc
import json
import os
import shutil
import subprocess
import sys

import dask
import pytest
from distributed import Client, utils

import llc_dask
from llc_dask.errors import UserError
from tests.cluster.stagehand import wait_for
from tests.support import COMMAND, SMALL_DEFAULT_JOB, table, without_log

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """Dask's variables for a certificate that every party holds and trusts."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    pem = str(tmp_path_factory.mktemp("tls") / "cluster.pem")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=cluster"
    subprocess.run([*request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    names = ["CA_FILE", "SCHEDULER__CERT", "WORKER__CERT", "CLIENT__CERT"]
    return {f"DASK_DISTRIBUTED__COMM__TLS__{name}": pem for name in names}


class RemoteCluster:
    def __init__(self, stagehand, file):
        self._stagehand, self.file = stagehand, file
        self.scheduler = stagehand.start(
            *DASK, "scheduler", *LOOPBACK, "--protocol=tls", "--port=0", "--scheduler-file", file
        )
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_worker(self, *, hidden=None, version=""):
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs empty "$0" && exec "$@"', hidden]
        return self._stagehand.start(
            *(hide if hidden else []),
            *[*DASK, "worker", self.address, *LOOPBACK, "--no-nanny", "--nthreads=1"],
            env={"STAGEHAND_VERSION": version},
        )

    def remove_worker(self, worker):
        worker.end()
        wait_for(lambda: not self.client.nthreads())

    def start_job(self, images, out, env=None):
        """Start the command, and wait until it has connected."""
        flags = [] if env else ["--scheduler", self.file]
        job = self._stagehand.run(images, out, *flags, env=env)
        wait_for(lambda: any(out.glob("cache/runs/*")))
        return job

    def swap_workers_during(self, job, **unfit):
        """Let a fit worker pass the checks, and then leave the job to another."""
        self._stagehand.choose("describe")
        fit = self.add_worker()
        held = self._stagehand.held(job)
        self.remove_worker(fit)
        held.release()
        return fit, self.add_worker(**unfit)

    def run(self, images, out, **options):
        return llc_dask.run(
            images, out, scheduler=self.address, quiet=True, **SMALL_DEFAULT_JOB, **options
        )


@pytest.fixture
def cluster(stagehand, tls, tmp_path):
    stagehand.environment |= tls | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    with dask.config.set({name[5:].lower().replace("__", "."): pem for name, pem in tls.items()}):
        cluster = RemoteCluster(stagehand, tmp_path / "scheduler.json")
        with cluster.client:
            yield cluster


def test_workers_join_and_leave_however_the_scheduler_is_named(
    cluster, stagehand, reference, tmp_path
):
    out = tmp_path / "out"
    job = cluster.start_job(reference.images, out, {"DASK_SCHEDULER_ADDRESS": cluster.address})
    first, second = cluster.swap_workers_during(job)
    job.finish()
    assert (out / "predictions.csv").read_bytes() == reference.predictions
    markers = r"/cache/(?!report|catalogue).*/zarr\.json"  # the client stores those
    assert {pid for pid, _ in stagehand.log(f"write .*{markers}")} == {first.pid, second.pid}
    assert not stagehand.redone()

    cluster.run(reference.images, tmp_path / "by address")
    assert (tmp_path / "by address/predictions.csv").read_bytes() == reference.predictions
    assert {pid for pid, _ in stagehand.log(f"write .*/by address{markers}")} == {second.pid}

    reads = len(stagehand.log(r"read .*\.png"))
    predict = [*COMMAND, "predict", out / "model.npz", reference.images / "bee"]
    rows = table(without_log(stagehand.start(*predict, "--scheduler", cluster.file).finish()))
    assert [row["predicted"] for row in rows] == ["bee"] * 12
    assert [pid for pid, _ in stagehand.log(r"read .*\.png")[reads:]] == [second.pid] * 12


@pytest.mark.slow
def test_a_worker_that_joins_later_gets_the_network_without_its_file(
    cluster, stagehand, reference, run, network_job, tiny, tmp_path
):
    run(reference.images, tmp_path / "local", **network_job)
    flags = [f"--set={key}={value}" for key, value in network_job["set"].items()]
    out, flags = tmp_path / "out", [*flags, "--preset=dino", "--scheduler", cluster.file]
    job = stagehand.run(reference.images, out, *flags)
    wait_for(lambda: any(out.glob("cache/runs/*")))
    tiny.unlink()
    shutil.rmtree(tmp_path / "home")  # with the converted graph
    cluster.swap_workers_during(job)
    job.finish()
    assert (out / "predictions.csv").read_text() == (tmp_path / "local/predictions.csv").read_text()


def test_a_client_without_a_certificate_is_told(cluster, reference, tmp_path):
    nothing = {"distributed.comm.tls.client.cert": None, "distributed.comm.tls.ca-file": None}
    with dask.config.set(nothing), pytest.raises(UserError, match=r"Cannot reach.*TLS"):
        cluster.run(reference.images, tmp_path / "out")


def test_a_refused_connection_leaves_nothing_that_stops_the_next(
    client, reference, tmp_path, monkeypatch
):
    """The worst moment for a collection is while the next client's thread starts."""
    usual = utils.get_loop_factory
    gc.disable()
    try:
        with pytest.raises(UserError, match=r"Cannot reach.*TLS"):
            llc_dask.run(reference.images, tmp_path, scheduler="tls://127.0.0.1:1", quiet=True)
        monkeypatch.setattr(utils, "get_loop_factory", lambda: (gc.collect(), usual())[1])
        with Client(client.scheduler.address, set_as_default=False) as following:
            assert following.status == "running"
    finally:
        gc.enable()


def test_a_worker_with_another_version_fails_late_and_is_refused_early(
    cluster, reference, tmp_path
):
    job = cluster.start_job(reference.images, tmp_path / "out")
    _, worker = cluster.swap_workers_during(job, version="0.0.1")
    assert "joined during the run has llc-dask 0.0.1" in job.finish(1)
    with pytest.raises(UserError, match=r"has llc-dask 0\.0\.1.*Install the same version"):
        cluster.run(reference.images, tmp_path / "out")

    cluster.remove_worker(worker)
    cluster.add_worker(version="none")
    with pytest.raises(UserError, match=r"has no llc-dask.*Install the same version"):
        cluster.run(reference.images, tmp_path / "out")


def test_a_late_worker_without_the_package_stops_with_the_cause(cluster, reference, tmp_path):
    job = cluster.start_job(reference.images, tmp_path / "out")
    _, late = cluster.swap_workers_during(job, version="none")
    late.wait(300)
    assert "ModuleNotFoundError" in late.output()


def test_a_folder_that_a_worker_lacks_fails_late_and_is_refused_early(
    cluster, stagehand, reference, tmp_path
):
    if os.geteuid() or subprocess.call(["unshare", "--mount", "true"]):
        pytest.skip("hiding a folder needs root")
    private = tmp_path / "private"
    images = shutil.copytree(reference.images, private / "images")
    job = cluster.start_job(reference.images, private / "late")
    _, worker = cluster.swap_workers_during(job, hidden=private)
    assert "joined during the run does not see the same cache" in job.finish(1)

    with pytest.raises(UserError, match=r"same images.*Mount it.*s3://"):
        cluster.run(images, tmp_path / "out")
    with pytest.raises(UserError, match=r"same cache.*Mount it.*s3://"):
        cluster.run(reference.images, private / "out")
    assert worker.pid not in dict(stagehand.log(r"write .*/zarr\.json"))

    # Only the client writes the results.
    cluster.run(reference.images, private / "out", cache=tmp_path / "cache")
    assert (private / "out/predictions.csv").read_bytes() == reference.predictions


def test_a_lost_scheduler_is_told(cluster, stagehand, reference, tmp_path, monkeypatch):
    # Dask tries to connect again for this long, and by default for 30 s.
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "8s")
    stagehand.choose("describe")
    job = cluster.start_job(reference.images, tmp_path / "out")
    cluster.add_worker()
    stagehand.held(job)
    cluster.client.close()
    cluster.scheduler.end()
    assert job.finish(1).endswith("Lost the scheduler. Run the same command to carry on.\n")


@pytest.mark.parametrize("content", [None, "", "[]", "{}"])
def test_a_bad_scheduler_file_is_told(reference, tmp_path, content):
    file = tmp_path / "scheduler.json"
    if content is not None:
        file.write_text(content)
    with pytest.raises(UserError, match="scheduler file"):
        llc_dask.run(reference.images, tmp_path / "out", scheduler=file, quiet=True)
