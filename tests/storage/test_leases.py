"""Two writers at once, on a disk and in a bucket."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from llc_dask.errors import JobError
from llc_dask.storage import leases
from llc_dask.storage.leases import LEASES, leased
from llc_dask.storage.location import Location
from llc_dask.storage.outputs import open_output


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "_POLL_SECONDS", 0.02)
    root = tmp_path if request.param == "disk" else request.getfixturevalue("bucket")
    return Location.of(root) / "out"


def test_writers_that_start_together_take_turns_and_leave_one_whole_result(folder):
    start, inside, most = threading.Barrier(6), [], []

    def write(number):
        start.wait()
        with open_output(folder, "abc", lambda _: None) as output:
            inside.append(number)
            output.publish(dict.fromkeys("abc", bytes([number])))
            most.append(len(inside))
            inside.remove(number)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(write, range(6)))
    assert most == [1] * 6
    assert len({(folder / name).read_bytes() for name in "abc"}) == 1
    assert folder.files().keys() == {*"abc", ".llc-dask"}


def test_a_living_holder_is_waited_for_however_long(folder, monkeypatch):
    monkeypatch.setattr(leases, "_RENEWAL_SECONDS", 0.01)
    with leased(folder, print) as lease:
        file, rival = folder / f"{LEASES}/{lease.name}", leases.Lease(folder)
        for _ in range(3):
            assert not rival.try_to_take()
            rival._seen = dict.fromkeys(rival._seen, -1e9)  # as if ages had passed
            while (lease.name, file.read_bytes()) in rival._seen:
                time.sleep(0.01)
        lease.check()


def test_a_killed_holder_of_this_machine_is_not_waited_for(folder):
    script = f"""
from llc_dask.storage import leases, location
assert leases.Lease(location.Location({folder.url!r})).try_to_take()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (folder / LEASES).files()
    with leased(folder, pytest.fail):
        assert len((folder / LEASES).files()) == 1


def test_a_holder_that_stands_still_is_replaced_and_cannot_publish(folder, monkeypatch):
    monkeypatch.setattr(leases, "_STALE_SECONDS", 0.1)
    monkeypatch.setattr(leases, "_RENEWAL_SECONDS", 1e6)
    said = []
    with open_output(folder, "a", print) as first:
        with open_output(folder, "a", said.append) as second:
            second.publish({"a": b"2"})
        with pytest.raises(JobError, match="Another command has taken"):
            first.publish({"a": b"1"})
    assert (folder / "a").read_bytes() == b"2"
    assert said == [f"Waiting for another command that writes to {folder}"]
