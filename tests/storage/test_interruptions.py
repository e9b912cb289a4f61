"""Storage that fails part of the way, or says no."""

import http.server
import random
import threading
from types import SimpleNamespace

import botocore.session
import fsspec
import pytest
from aiobotocore.client import AioBaseClient
from fsspec.implementations.memory import MemoryFileSystem

from llc_dask.datasets.lookup import at_paths
from llc_dask.errors import StorageError
from llc_dask.progress import listening
from llc_dask.storage import connections, retries
from llc_dask.storage.location import Location, write_many

OLD, NEW = (random.Random(seed).randbytes(6_000_000) for seed in (1, 2))


class Handler(http.server.BaseHTTPRequestHandler):
    """Gives the server's `answers` in turn: a body, its ETag, and the most bytes to send."""

    def do_GET(self):
        if self.path[1:].isdigit():
            self.send_error(int(self.path[1:]))
            return
        answers = self.server.answers
        body, etag, most = answers.pop(0) if len(answers) > 1 else answers[0]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        if start >= len(body):
            self.send_error(416)
            return
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        if etag:
            self.send_header("ETag", etag)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start:][:most])

    do_HEAD = do_GET


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.starts = f"http://127.0.0.1:{server.server_port}", []
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["http", "s3"])
def download(request, server, tmp_path):
    def download(*answers):
        server.answers = list(answers)
        url = f"{server.url}/file" if request.param == "http" else "s3://bucket/file"
        with listening(lambda *_: clock.sleep(100)):
            Location.of(url).download(tmp_path / "file")
        return (tmp_path / "file").read_bytes()

    clock = request.getfixturevalue("clock")
    return download


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only when it is told to."""
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    monkeypatch.setattr(retries, "time", clock)
    return clock


def test_patience_starts_at_the_first_failure(clock):
    def operation():
        if not clock.monotonic():
            clock.sleep(1000)
        raise ConnectionError

    with pytest.raises(StorageError, match=r"tried for 6\d s"):
        retries.with_retries(operation, action="read", is_transient=lambda error: True)


def test_a_download_goes_on_after_every_cut(download, server):
    assert download((OLD, '"1"', 2_000_000)) == OLD
    assert len(server.starts) >= 3 and server.starts.count(0) == 1


@pytest.mark.parametrize(
    ("etags", "size"),
    [(('"1"', '"2"'), None), (('"1"', '"2"'), 9), (("W/1",) * 2, None), (("", ""), None)],
)
def test_two_versions_are_never_joined(download, etags, size):
    assert download((OLD, etags[0], 2_000_000), (NEW[:size], etags[1], None)) == NEW[:size]


def test_a_download_that_gets_no_further_ends(download):
    with pytest.raises(StorageError, match="tried for"):
        download((OLD, "", 10))


def test_a_listing_is_retried_by_page(bucket, clock, monkeypatch):
    folder, call, pages = Location.of(bucket), AioBaseClient._make_api_call, []
    write_many((folder / name, b"") for name in "abcdef")

    async def slow_and_failing_once(client, operation, parameters):
        if operation != "ListObjectsV2":
            return await call(client, operation, parameters)
        pages.append(parameters.get("ContinuationToken"))
        clock.sleep(100)
        if len(pages) % 2:
            raise ConnectionResetError
        return await call(client, operation, parameters | {"MaxKeys": 2})

    monkeypatch.setattr(AioBaseClient, "_make_api_call", slow_and_failing_once)
    assert list(folder.files()) == list("abcdef")
    assert len(set(pages)) == len(pages) / 2 >= 3 and pages[::2] == pages[1::2]
    folder.remove_tree()
    assert folder.files() == {}


def test_credentials_are_looked_up_again(bucket, monkeypatch):
    (Location.of(bucket) / "a").write_bytes(b"private")
    found = [None, botocore.session.Session().get_credentials()]
    monkeypatch.setattr(connections, "_connections", {})
    monkeypatch.setattr(botocore.session.Session, "get_credentials", lambda _: found.pop(0))
    assert (Location.of(bucket) / "a").read_bytes() == b"private"
    assert not found


def test_only_a_missing_file_is_told_as_missing(server):
    site = Location.of(server.url)
    for look in (Location.info, Location.exists, Location.read_bytes):
        with pytest.raises(StorageError, match=r"no permission \(HTTP 403\)"):
            look(site / "403")
        with pytest.raises(StorageError, match="400"):
            look(site / "400")
    refused, missing = at_paths(["403", "404"], site)
    assert (refused.problem, missing.problem) == ("no permission (HTTP 403)", "no such file")


def test_other_schemes_keep_their_host():
    class Hosted(MemoryFileSystem):
        protocol = "hosted"

        @staticmethod
        def _get_kwargs_from_urls(url):
            return {"host": url.split("/")[2]}

        def cat_file(self, path):
            return self.storage_options["host"].encode()

    fsspec.register_implementation("hosted", Hosted, clobber=True)
    assert [Location.of(f"hosted://{host}/a").read_bytes() for host in "xy"] == [b"x", b"y"]
