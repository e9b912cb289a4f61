"""Tables of web links, and requests that go side by side."""

import http.server
import threading
from collections import Counter

import numpy as np
import pytest

from llc_dask.cache.blocks import Block, Payload
from llc_dask.datasets.lookup import at_paths
from llc_dask.errors import StorageError, UserError
from llc_dask.progress import listening
from llc_dask.storage import connections, remote
from llc_dask.storage.location import Location


class Handler(http.server.BaseHTTPRequestHandler):
    """Answers as the server's `answer` says: with a status, and a body."""

    def do_GET(self):
        status, body = self.server.answer(self)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("LLC_DASK_STORAGE_PATIENCE", "2")
    with Server(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_links_are_checked_side_by_side_with_progress(server, monkeypatch):
    monkeypatch.setenv("LLC_DASK_STORAGE_PATIENCE", "60")
    together, told = threading.Barrier(20, timeout=20), []
    server.answer = lambda request: (together.wait(), (200, b"abc"))[1]
    with listening(lambda *a: told.append(a)):
        found = at_paths([f"{n}.jpg" for n in range(40)], Location(server.url))
    assert [image.size for image in found] == [3] * 40
    assert told == [("links", done, 40) for done in range(1, 41)]


def test_bad_links_and_dead_hosts_are_lost_images(server, run, images, tmp_path):
    asked = Counter()

    def answer(request):
        asked[path := request.path[1:]] += 1
        if path == "ant/000.png" or (path, request.command) == ("ant/001.png", "GET"):
            return 400, b""
        is_busy = path == "ant/002.png" and asked[path] <= 2
        return (503, b"") if is_busy else (200, (images / path).read_bytes())

    server.answer = answer
    rows = [f"{server.url}/{p.parent.name}/{p.name},{p.parent.name}" for p in images.glob("*/*")]
    rows.append("http://127.0.0.1:1/dead.png,bee")
    (tmp_path / "t.csv").write_text("\n".join(["path,label", *rows]))
    reasons = dict(run(tmp_path / "t.csv").skipped)
    assert "Connect call failed" in reasons.pop("http://127.0.0.1:1/dead.png")
    assert reasons == dict.fromkeys(
        (f"{server.url}/ant/00{n}.png" for n in "01"), "HTTP 400, Bad Request"
    )

    server.answer = lambda request: (400, b"")
    with pytest.raises(UserError, match="400"):
        run(tmp_path / "t.csv")


def test_an_expired_token_is_named_and_looked_up_again(server, monkeypatch, tmp_path):
    file = tmp_path / "credentials"
    expired = b"<Error><Code>ExpiredToken</Code><Message>The token has expired.</Message></Error>"

    def log_in(token):
        keys = "aws_access_key_id = a\naws_secret_access_key = b\naws_session_token"
        file.write_text(f"[default]\n{keys} = {token}\n")

    def answer(request):
        return (200, b"abc") if request.headers["X-Amz-Security-Token"] == "new" else (400, expired)

    server.answer, image = answer, Location.of("s3://bucket/a.jpg")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    log_in("old")
    with pytest.raises(StorageError, match="The token has expired"):
        image.info()
    connections.request(image.url, lambda files: files.connect())  # with the old token
    log_in("new")
    assert image.info().size == 3


def test_a_blocks_files_are_moved_side_by_side(bucket, monkeypatch):
    block, together = Block(Location.of(bucket), "train", "key"), threading.Barrier(8, timeout=20)

    def in_company(call):
        def waiting(url, *arguments):
            if not url.endswith("key/zarr.json"):
                together.wait()
            return call(url, *arguments)

        return waiting

    for name in ("read", "write", "remove"):
        monkeypatch.setattr(remote, name, in_company(getattr(remote, name)))
    block.store(Payload(arrays={f"a{n}": np.arange(n + 1) for n in range(8)}), 0)
    assert block.read().arrays["a7"].tolist() == list(range(8))
    block.remove()
    assert not Location.of(bucket).files()
