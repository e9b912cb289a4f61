import os
import subprocess
import sys

import psutil
import pytest

from llc_dask import machine
from llc_dask.cluster.connection import default_workers
from llc_dask.kernels.machine.threads import default_threads

VERSION_1, VERSION_2 = "4:memory:/pod/job\n3:cpu,cpuacct:/pod/job", "0::/pod/job"


@pytest.fixture
def confine(tmp_path, monkeypatch):
    """A host of 64 cores and 256 GB, whose control groups hold the given files."""
    memory = psutil.virtual_memory()._replace(total=256 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(machine, "_cores_in_affinity", lambda: 64)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")

    def confine(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return confine


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (VERSION_2, {"pod/job/memory.max": "max", "pod/memory.max": 6 * 10**9}),
        (VERSION_1, {"memory/memory.limit_in_bytes": 6 * 10**9}),
    ],
)
def test_a_memory_limit_bounds_the_workers(confine, membership, files):
    confine(membership, files)
    assert (machine.memory_limit(), default_workers()) == (6 * 10**9, 3)


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (VERSION_2, {"pod/job/cpu.max": "250000 100000"}, 3),
        (VERSION_2, {"pod/job/cpu.max": "max 100000"}, 64),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000}, 1),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_a_cpu_quota_bounds_workers_and_threads(confine, membership, files, cores):
    confine(membership, files)
    assert (default_workers(), default_threads()) == (cores, min(cores, 8))


def test_without_control_groups_the_host_is_the_limit(confine):
    assert (machine.core_count(), machine.memory_limit()) == (64, 256 * 10**9)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux's CPU affinity")
def test_threads_follow_affinity_without_importing_dask():
    script = """
import os, sys
from llc_dask.kernels.machine.threads import default_threads
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(default_threads(), "dask" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 False\n"
