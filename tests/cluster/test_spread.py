"""Training in rounds, and k-means on the cluster."""

import os
import re
import shutil
import signal

import numpy as np
import pytest
from distributed import get_task_stream

import llc_dask
from llc_dask.cluster.connection import cluster_for
from llc_dask.commands.preloading import TASK_MODULES
from llc_dask.method import k_means
from llc_dask.svm.settings import Svm
from llc_dask.svm.shards import class_bands, shard_count
from tests.cluster.conftest import Reference
from tests.support import SMALL, computed, read_report, write_images

SPREAD = {"svm.shards": 5, "codebook.words": 256, "codebook.sample": 2_000_000, "svm.c": 100}
SPREAD_FLAGS = ["--preset=llc", *(f"--set={key}={value}" for key, value in SPREAD.items())]
STATE = r"write .*/train/\w+/amounts/c/0/0"


def model_of(out):
    with np.load(out / "model.npz") as file:
        return {name: file[name].tobytes() for name in file}


@pytest.fixture(scope="module")
def spread(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spread")
    images, out = write_images(folder / "images", each=400, size=(16, 16)), folder / "out"
    llc_dask.run(images, out, client=client, quiet=True, preset="llc", set=SMALL | SPREAD)
    return Reference(images, out, (out / "predictions.csv").read_bytes())


def test_eight_workers_give_the_model_of_two(spread, tmp_path):
    llc_dask.run(spread.images, tmp_path, workers=8, quiet=True, preset="llc", set=SPREAD)
    assert model_of(tmp_path) == model_of(spread.out)


def test_rounds_solve_the_problem_of_the_single_stream(spread, run, tmp_path):
    run(spread.images, preset="llc", set=SPREAD | {"svm.shards": 1}, cache=spread.out / "cache")
    assert computed(tmp_path / "out")["encode"] == 0
    single, rounds = (
        read_report(out)["splits"][0]["svm"] for out in (tmp_path / "out", spread.out)
    )
    assert rounds["converged"] and rounds["objective"] != single["objective"]
    assert rounds["objective"][-1] == pytest.approx(single["objective"][-1], rel=0.05)
    assert rounds["temperature"] == pytest.approx(single["temperature"], rel=0.2)


def test_kills_cost_a_round(stagehand, spread, tmp_path):
    out, flags = tmp_path / "out", [*SPREAD_FLAGS, "--workers", 2]
    stagehand.choose("codebook")
    job = stagehand.run(spread.images, out, *flags)
    held = stagehand.held(job)
    for states in (5, 13):
        stagehand.choose_pattern(STATE, states)
        held.kill()
        held = stagehand.held(job)
    job.kill()
    job.finish(-signal.SIGKILL)
    held.release()
    stagehand.run(spread.images, out, *flags).finish()
    assert model_of(out) == model_of(spread.out)
    states = [action for _, action in stagehand.log(STATE)]
    assert len(states) > 20 and len(states) - len(set(states)) <= 4
    assert not list(out.glob("cache/train/*/amounts"))


def test_one_worker_makes_a_damaged_state_or_model_again(stagehand, spread, run, tmp_path):
    out = tmp_path / "out"
    shutil.copytree(spread.out / "cache", out / "cache", ignore=shutil.ignore_patterns("train"))
    stagehand.choose_pattern(STATE, 13)
    job = stagehand.run(spread.images, out, *SPREAD_FLAGS, "--workers", 1)
    held = stagehand.held(job)
    for chunk in out.glob("cache/train/*/weights/c/0/0"):
        chunk.write_bytes(b"spoilt")
    held.release()
    job.finish()
    assert model_of(out) == model_of(spread.out)

    (chunk,) = out.glob("cache/train/*/weights/c/0/0")
    chunk.write_bytes(b"spoilt")
    run(spread.images, out, preset="llc", set=SPREAD)
    assert model_of(out) == model_of(spread.out)


def test_dask_ml_makes_its_passes_on_the_workers(client, run, tmp_path):
    images = write_images(tmp_path / "images", each=40)  # a sample of more than one chunk
    with get_task_stream(client) as stream:
        run(images, preset="llc", set=SPREAD)
    passes = [task for task in stream.data if "centers_dense" in str(task["key"])]
    assert len({task["worker"] for task in passes}) == 2
    assert len(passes) >= 3 * 3 + 2, {str(task["key"])[:24] for task in stream.data}


def test_workers_that_die_between_its_passes_change_no_word(spread, tmp_path, monkeypatch):
    def kill_the_workers(share):
        for pid in client.run(os.getpid).values() if len(kills) < 2 else ():
            os.kill(pid, signal.SIGKILL)
        kills.append(share)

    kills = []
    monkeypatch.setattr(k_means, "advance", kill_the_workers)
    with cluster_for(workers=2, scheduler=None, preload=TASK_MODULES) as connect:
        client = connect().client
        llc_dask.run(spread.images, tmp_path, client=client, quiet=True, preset="llc", set=SPREAD)
    assert len(kills) > 2 and model_of(tmp_path) == model_of(spread.out)


def test_work_and_span_are_reported(spread):
    report = read_report(spread.out)
    assert report["work_seconds"] > report["span_seconds"] > 0
    shown = re.search(
        r'id="span">This run was ([\d.]+) s', (spread.out / "report.html").read_text()
    )
    assert shown[1] == f"{report['work_seconds']:.1f}"


def test_shards_follow_from_the_data():
    assert shard_count(Svm(), rows=3060, dimension=53_376, classes=102) == 1
    assert shard_count(Svm(), rows=60_000, dimension=53_376, classes=10) == 48
    for classes, rows in [(2, 10**4), (10, 10**6), (4000, 8000)]:
        shards = [one for band in class_bands(classes, rows, 53_376) for one in band]
        assert np.concatenate(shards).tolist() == list(range(classes))
        assert max(map(len, shards)) <= min(classes / 2, 2**22 / rows)
