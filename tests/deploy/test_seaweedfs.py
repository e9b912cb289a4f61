"""The compose file's object store, started with that file's own arguments."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import yaml

from llc_dask.errors import UserError
from llc_dask.storage.location import Location, write_many
from tests.deploy.test_files import DEPLOY, need
from tests.support import SMALL_FLAGS, llc_dask

SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
LOGIN = {"AWS_ACCESS_KEY_ID": "llc-dask", "AWS_SECRET_ACCESS_KEY": "a-password-for-tests"}
PORTS = [
    f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def free_ports():
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
        return {flag: probe.getsockname()[1] for flag, probe in zip(PORTS, probes, strict=True)}


def wait_until_healthy(server, url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(url, timeout=5):
            return
        time.sleep(0.1)
    pytest.fail("SeaweedFS did not start")


@pytest.fixture
def store(tmp_path, monkeypatch):
    weed, ports = need(shutil.which("weed"), "seaweedfs"), free_ports()
    (data := tmp_path / "data").mkdir()
    changes = ports | {"-dir": data, "-s3.ip.bind": "127.0.0.1"}
    words = SERVICES["storage"]["command"].split()
    words = [word for word in words if word.partition("=")[0] not in changes]
    words += [f"{flag}={value}" for flag, value in changes.items()]
    assert "-master.telemetry=false" in words
    endpoint = f"http://127.0.0.1:{ports['-s3.port']}"
    for name, value in (LOGIN | {"AWS_ENDPOINT_URL": endpoint}).items():
        monkeypatch.setenv(name, value)
    assert LOGIN.keys() <= SERVICES["storage"]["environment"].keys()

    server = subprocess.Popen([weed, *words], cwd=data, env=os.environ | {"HOME": str(data)})
    try:
        health = SERVICES["storage"]["healthcheck"]["test"][-1]
        wait_until_healthy(server, health.replace("http://127.0.0.1:8333", endpoint))
        yield psutil.Process(server.pid)
    finally:
        server.kill()
        server.wait()
        for port in ports.values():
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()


def test_the_image_has_the_version_that_is_tested():
    version = subprocess.check_output([need(shutil.which("weed"), "seaweedfs"), "version"])
    assert SERVICES["storage"]["image"].partition(":")[2] in version.decode().split()


@pytest.mark.slow
def test_a_job_runs_on_it_and_strangers_are_refused(store, images, monkeypatch):
    listening = [c.laddr.ip for c in store.net_connections() if c.status == psutil.CONN_LISTEN]
    assert set(listening) == {"127.0.0.1"}
    subprocess.check_call([sys.executable, *SERVICES["bucket"]["command"][1:]])
    bucket, source = Location.of("s3://llc-dask"), Location.of(images)
    write_many((bucket / "images" / path, (source / path).read_bytes()) for path in source.files())

    llc_dask("run", f"{bucket}/images", "--out", f"{bucket}/out", "--workers", "1", *SMALL_FLAGS)
    assert {"model.npz", "predictions.csv", "report.html"} <= (bucket / "out").files().keys()

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(UserError, match="signature"):
        bucket.check_writable()
    for name in LOGIN:
        monkeypatch.delenv(name)
    with pytest.raises(UserError, match="Denied"):
        bucket.check_writable()
