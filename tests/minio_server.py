"""A real MinIO server on loopback, for the tests of object storage."""

import os
import shutil
import signal
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager

import botocore.config
import botocore.exceptions
import botocore.session
import pytest

# MinIO's stock login, which some builds keep whatever they are told.
LOGIN = "minioadmin"


class MinioServer:
    """A server that tests may stop, freeze and start again, on the same port and data."""

    def __init__(self, folder):
        self.folder = folder
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": LOGIN,
            "AWS_SECRET_ACCESS_KEY": LOGIN,
        }
        self.client = botocore.session.Session().create_client(
            "s3",
            endpoint_url=f"http://{self.address}",
            aws_access_key_id=LOGIN,
            aws_secret_access_key=LOGIN,
            config=botocore.config.Config(retries={"total_max_attempts": 1}),
        )

    def start(self):
        settings = {
            "MINIO_ROOT_USER": LOGIN,
            "MINIO_ROOT_PASSWORD": LOGIN,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "HOME": str(self.folder),
        }
        self.process = subprocess.Popen(
            ["minio", "server", str(self.folder / "data"), "--address", self.address],
            env=os.environ | settings,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        deadline = time.monotonic() + 60
        while True:
            try:
                self.client.list_buckets()
                return
            except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                if self.process.poll() is not None or time.monotonic() > deadline:
                    self.stop()
                    raise
                time.sleep(0.05)

    def stop(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def upload(self, folder, url):
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        for file in folder.rglob("*"):
            if file.is_file():
                key = f"{prefix}/{file.relative_to(folder).as_posix()}"
                self.client.put_object(Bucket=bucket, Key=key, Body=file.read_bytes())
        return url

    def freeze(self):
        if not hasattr(signal, "SIGSTOP"):
            pytest.skip("this system cannot freeze a process")
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    if not shutil.which("minio"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("minio is not on PATH")
    server = MinioServer(tmp_path_factory.mktemp("minio"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def bucket(minio_server, monkeypatch):
    """The URL of a new, empty bucket, with the AWS variables set to reach it."""
    for name, value in minio_server.environment.items():
        monkeypatch.setenv(name, value)
    name = f"test-{uuid.uuid4().hex[:12]}"
    minio_server.client.create_bucket(Bucket=name)
    return f"s3://{name}"
