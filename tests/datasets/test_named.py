import hashlib
import http.server
import threading
from pathlib import Path

import pytest

from llc_dask.datasets import named
from llc_dask.datasets.catalogue import catalogue, fetch, read_images
from llc_dask.decoding.pictures import decode
from llc_dask.errors import StorageError, UserError
from llc_dask.storage.location import Location
from tests.decoding.samples import CLEAN, like_caltech101, make_files, tarred


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        body = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:10] if self.server.requests <= self.server.cuts else body)


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Serves look-alikes in place of the official archives."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = server.cuts = 0
        server.files = {
            "/caltech101": like_caltech101(),
            "/caltech256": tarred({f"256_ObjectCategories/{p}": p.encode() for p in CLEAN}),
        }
        for path, body in server.files.items():
            url = f"http://127.0.0.1:{server.server_port}{path}"
            download = named.Download(url, hashlib.sha256(body).hexdigest())
            monkeypatch.setitem(named.DOWNLOADS, path[1:], download)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["caltech101", "caltech256"])
def test_a_data_set_is_downloaded_once(server, scratch, name):
    for folder in ["a", "b"]:
        found = catalogue(name, scratch=scratch / folder)
        assert [image.path for image in found.images] == CLEAN
    assert server.requests == 1


def test_an_archive_by_its_address(scratch, server):
    server.files["/pets.zip"] = like_caltech101()
    found = catalogue(f"http://127.0.0.1:{server.server_port}/pets.zip", scratch=scratch)
    assert [image.path for image in found.images] == CLEAN


def test_a_cut_download_is_tried_again(server, scratch):
    server.cuts = 1
    assert len(catalogue("caltech101", scratch=scratch).images) == len(CLEAN)
    assert server.requests == 2


def test_a_wrong_checksum_leaves_nothing(server, scratch):
    server.files["/caltech101"] += b"!"
    with pytest.raises(StorageError, match="checksum"):
        catalogue("caltech101", scratch=scratch)
    assert named.download_folder().files() == {}


def test_a_folder_wins_over_a_name_unless_it_is_our_output(server, tmp_path, scratch):
    make_files(tmp_path / "caltech101", ["out/report.json"])
    found = catalogue("caltech101", scratch=scratch, exclude=[Location.of("caltech101/out")])
    assert [image.path for image in found.images] == CLEAN
    make_files(tmp_path / "caltech101", ["mine/1.jpg"])
    assert [image.label for image in catalogue("caltech101", scratch=scratch).images] == ["mine"]


def test_digits(scratch):
    images = catalogue("digits", scratch=scratch).images
    assert (len(images), {image.label for image in images}) == (1797, set("0123456789"))
    assert decode(next(read_images(images)), longest_side=300).shape == (40, 40)


def test_fetching_to_a_bucket(bucket):
    destination = fetch("caltech101", Location.of(bucket) / "pets")
    assert sorted(destination.files()) == CLEAN


def test_fetching_completes_a_folder_but_never_overwrites():
    destination = fetch("caltech101", Location.of("pets"))
    Path("pets/dog/1.jpg").unlink()
    assert sorted(fetch("caltech101", destination).files()) == CLEAN
    Path("pets/cat/1.jpg").write_bytes(b"mine")
    with pytest.raises(UserError, match=r"cat/1\.jpg exists"):
        fetch("caltech101", destination)
    assert Path("pets/cat/1.jpg").read_bytes() == b"mine"


def test_fetching_an_unknown_name_lists_the_known():
    with pytest.raises(UserError, match="digits, caltech101, caltech256"):
        fetch("caltech", Location.of("pets"))
