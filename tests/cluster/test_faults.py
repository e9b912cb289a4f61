"""One job meets the same fault in every stage, and must end as if it had met none."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from llc_dask.datasets.crashes import CRASHES
from llc_dask.errors import UserError
from llc_dask.report.files import NAMES
from llc_dask.storage.location import Location
from tests.cluster.stagehand import STAGES, wait_for
from tests.support import COMMAND, publish, table, without_log

OUTAGE_SECONDS = float(os.environ.get("LLC_DASK_TEST_OUTAGE", 0))
EARLIER = {name: f"an earlier {name}".encode() for name in NAMES}


def with_earlier_results(out):
    publish(out, EARLIER)
    return out


def results(out):
    return {name: (Location.of(out) / name).read_bytes() for name in NAMES}


def check_ended_right(out, reference, stagehand):
    assert results(out)["predictions.csv"] == reference.predictions
    assert not results(out).items() & EARLIER.items()
    assert not stagehand.redone()


def test_killed_workers_cost_no_image_and_no_finished_block(stagehand, reference, tmp_path):
    out = tmp_path / "out"
    stagehand.choose("describe")
    job = stagehand.run(reference.images, out, "--workers", 2)
    held = stagehand.held(job)
    # So often under one partition that Dask gives it up, and its images come under suspicion.
    for place in [held.action] * 4 + [*STAGES[1:], "publish"]:
        stagehand.choose(place)
        held.kill()
        held = stagehand.held(job)
    for worker in job.family():
        if worker.ppid() != job.pid and worker.pid != job.pid:
            worker.kill()
    held.release()
    job.finish()
    check_ended_right(out, reference, stagehand)
    assert results(out)["skipped.csv"] == b"path,reason\n"


def test_a_killed_client_resumes(stagehand, reference, tmp_path):
    out = with_earlier_results(tmp_path / "out")
    for place in [*STAGES, "publish"]:
        stagehand.choose(place)
        job = stagehand.run(reference.images, out, "--workers", 2)
        held = stagehand.held(job)
        job.kill()
        job.finish(-signal.SIGKILL)
        held.release()
        assert results(out) == EARLIER
    stagehand.run(reference.images, out, "--workers", 2).finish()
    check_ended_right(out, reference, stagehand)


@pytest.mark.slow
def test_ctrl_c_resumes(stagehand, reference, tmp_path):
    out = with_earlier_results(tmp_path / "out")
    for place in [*STAGES, "publish"]:
        stagehand.choose(place)
        job = stagehand.run(reference.images, out, "--workers", 2)
        held = stagehand.held(job)
        os.killpg(job.pid, signal.SIGINT)
        assert job.finish(130).endswith("The same command carries on from here.\n")
        held.release()
        assert results(out) == EARLIER

    # Once one result has been replaced, the others follow in spite of it.
    stagehand.choose("replace")
    job = stagehand.run(reference.images, out, "--workers", 2)
    held = stagehand.held(job)
    os.killpg(job.pid, signal.SIGINT)
    held.release()
    job.finish(130)
    check_ended_right(out, reference, stagehand)


@pytest.mark.slow
def test_a_stopped_object_store_is_waited_for(stagehand, reference, bucket, minio_server):
    images = minio_server.upload(reference.images, f"{bucket}/images")
    out = with_earlier_results(f"{bucket}/out")
    stagehand.choose("describe")
    job = stagehand.run(images, out, "--workers", 2)
    for following in [*STAGES[1:], "publish", "replace", "nowhere"]:
        held = stagehand.held(job)
        stagehand.choose(following)
        with minio_server.stopped():
            held.release()
            wait_for(lambda held=held: stagehand.log(f"failed to {held.action}"))
            time.sleep(OUTAGE_SECONDS)
    job.finish()
    check_ended_right(out, reference, stagehand)


def test_an_object_store_that_stays_away_fails_the_job(stagehand, reference, bucket, minio_server):
    images = minio_server.upload(reference.images, f"{bucket}/images")
    stagehand.choose("describe")
    patience = {"LLC_DASK_STORAGE_PATIENCE": "8"}
    job = stagehand.run(images, f"{bucket}/out", "--workers", 1, env=patience)
    held = stagehand.held(job)
    with minio_server.stopped():
        held.release()
        last_line = job.finish(1).splitlines()[-1]
    assert last_line.startswith("Error: Cannot") and minio_server.address in last_line


@pytest.fixture
def small_disk(tmp_path):
    if sys.platform != "linux":
        pytest.skip("needs Linux's tmpfs")
    (disk := tmp_path / "disk").mkdir()
    if os.geteuid() or subprocess.call(["mount", "-t", "tmpfs", "-o", "size=8m", "small", disk]):
        pytest.skip("mounting a disk needs root")
    yield disk
    subprocess.check_call(["umount", "--lazy", disk])


def fill(disk):
    with pytest.raises(OSError) as full:
        (disk / "ballast").write_bytes(bytes(2**24))
    assert full.value.errno == errno.ENOSPC
    return disk / "ballast"


@pytest.mark.slow
def test_a_full_disk_is_told_and_the_job_resumes(stagehand, reference, small_disk):
    out = with_earlier_results(small_disk / "out")
    for place in [*STAGES, "publish"]:
        stagehand.choose(place)
        # A second worker's failed write would free some room.
        job = stagehand.run(reference.images, out, "--workers", 1)
        held = stagehand.held(job)
        ballast = fill(small_disk)
        held.release()
        assert job.finish(1).endswith(f"Error: Cannot {held.action}: No space left on device\n")
        assert results(out) == EARLIER
        ballast.unlink()
    stagehand.run(reference.images, out, "--workers", 1).finish()
    check_ended_right(out, reference, stagehand)


def test_a_job_that_cannot_fit_is_refused(run, reference, small_disk):
    os.truncate(fill(small_disk), 8 * 2**20 - 2**16)
    with pytest.raises(UserError, match=r"more disk space.*--cache"):
        run(reference.images, small_disk / "out")
    assert not (small_disk / "out/cache/describe").exists()


def test_an_image_that_crashes_the_decoder_is_named_and_skipped(stagehand, reference, tmp_path):
    images, out = shutil.copytree(reference.images, tmp_path / "images"), tmp_path / "out"
    (images / "bee/bad.png").write_bytes(
        (images / "bee/000.png").read_bytes() + b"crash the decoder"
    )
    stagehand.run(images, out, "--workers", 2).finish()
    assert table((out / "skipped.csv").read_text()) == [{"path": "bee/bad.png", "reason": CRASHES}]
    assert (out / "predictions.csv").read_bytes() == reference.predictions

    predict = stagehand.start(*COMMAND, "predict", out / "model.npz", images, "--workers", 2)
    rows = table(without_log(predict.finish(1)))
    assert [row["error"] for row in rows if row["error"]] == [CRASHES]
    assert len([row for row in rows if row["predicted"]]) == 36


def test_two_runs_share_a_cache(stagehand, reference, run, tmp_path):
    cache, first, second = tmp_path / "cache", tmp_path / "first", tmp_path / "second"
    stagehand.choose("encode")
    job = stagehand.run(reference.images, first, "--cache", cache, "--workers", 2)
    held = stagehand.held(job)
    run(reference.images, second, cache=cache)  # writes the very block that is half written
    held.release()
    job.finish()
    for out in (first, second):
        assert (out / "predictions.csv").read_bytes() == reference.predictions


def test_the_local_cluster_listens_only_on_loopback(stagehand, reference, tmp_path):
    stagehand.choose("describe")
    job = stagehand.run(reference.images, tmp_path / "out", "--workers", 2)
    stagehand.held(job)
    listening = [
        (process.pid, socket.laddr.ip)
        for process in job.family()
        for socket in process.net_connections()
        if socket.status == "LISTEN"
    ]
    assert len(dict(listening)) == 3
    assert {address for _, address in listening} == {"127.0.0.1"}
