import json
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from aiobotocore.client import AioBaseClient

from llc_dask.errors import StorageError, UserError
from llc_dask.storage.location import Location, read_many, write_many
from llc_dask.storage.retries import PATIENCE_VARIABLE

ODD_NAMES = ["a1.jpg", "a[1].jpg", "*.jpg", "a?.jpg", "猫 dog/50% #1+'x'.jpg"]
ODD_NAMES += ["img.php?id=3&key=7.jpg", "a?token=1.jpg"]


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    root = tmp_path if request.param == "disk" else request.getfixturevalue("bucket")
    return Location.of(root) / "folder[0]"


def test_paths_are_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    spellings = [
        "images",
        "./images/",
        "~/images",
        tmp_path / "images",
        f"file://{tmp_path}/images",
    ]
    assert {str(Location.of(text)) for text in spellings} == {str(tmp_path / "images")}


@pytest.mark.parametrize("root", ["photos", "s3://bucket/photos"])
def test_what_lies_within_a_folder(root):
    folder = Location.of(root)
    assert folder.is_within(folder) and (folder / "a/b").is_within(folder)
    assert not folder.parent.is_within(folder)
    assert not Location.of(root + "2").is_within(folder)


def test_a_link_leads_within_a_folder(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "photos")
    photos, link = Location.of(tmp_path / "photos"), Location.of(tmp_path / "link")
    assert (link / "new").is_within(photos) and (photos / "new").is_within(link)


def test_parts_of_a_url():
    file = Location.of("s3://bucket/images/") / "a/b.jpg"
    assert (file.name, str(file.parent), file.is_local) == ("b.jpg", "s3://bucket/images/a", False)
    assert pickle.loads(pickle.dumps(file)) == file


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/a",
        "s3://key:hunter2/x+y@bucket/a",
        "http://hunter2@127.0.0.1/a.zip",
        "http://127.0.0.1/a.zip?X-Amz-Signature=hunter2",
        "http://127.0.0.1/a.php?key=hunter2",
        "http://127.0.0.1/a.php?key=7.jpg&token=hunter2",
    ],
)
def test_a_secret_in_a_url_is_refused_without_echo(url):
    with pytest.raises(UserError, match="must not hold") as refusal:
        Location.of(url)
    assert "hunter2" not in str(refusal.value)


def test_an_at_sign_in_a_name_is_no_secret():
    assert Location.of("http://127.0.0.1:9000/icon@2x.png").name == "icon@2x.png"


def test_a_key_that_names_an_image_is_no_secret():
    assert Location.of("s3://bucket/img.php?id=3&key=7.jpg").name == "img.php?id=3&key=7.jpg"


def test_an_unknown_protocol_is_the_users_mistake():
    with pytest.raises(UserError, match="s4"):
        Location.of("s4://bucket")


def test_names_are_literal(folder):
    if folder.is_local and os.name == "nt":
        pytest.skip("Windows forbids such names")
    write_many((folder / name, name.encode()) for name in ODD_NAMES)
    assert list(read_many(folder / name for name in ODD_NAMES)) == [n.encode() for n in ODD_NAMES]
    (folder / "*.jpg").remove()
    assert folder.files().keys() == set(ODD_NAMES) - {"*.jpg"}


def test_missing_files(folder):
    assert folder.files() == {}
    assert not folder.exists()
    with pytest.raises(FileNotFoundError):
        (folder / "a").read_bytes()
    assert isinstance(next(read_many([folder / "a"])), FileNotFoundError)
    (folder / "a").remove()
    folder.remove_tree()


def test_listings_are_fresh(folder):
    (folder / "a/b").write_bytes(b"one")
    before = folder.files()["a/b"]
    (folder / "a/b").write_bytes(b"three")
    after = folder.files()["a/b"]
    assert (before.size, after.size) == (3, 5)
    assert before.token != after.token
    assert (folder / "a/b").info() == after
    assert folder.exists() and folder.info() is None


def test_removing_a_tree_spares_its_neighbours(folder):
    for name in ["a[1]/x/y", "a1/y", "a[1]b/y"]:
        (folder / name).write_bytes(b"")
    (folder / "a[1]").remove_tree()
    assert folder.files().keys() == {"a1/y", "a[1]b/y"}


def test_a_large_array_is_written_without_a_whole_copy(folder):
    folder.check_writable()
    array = np.arange(2**25, dtype=np.int32).reshape(2, -1)
    tracemalloc.start()
    (folder / "large").write_bytes(array.data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 0.75 * array.nbytes
    assert np.array_equal(np.frombuffer((folder / "large").read_bytes(), np.int32), array.ravel())
    folder.remove_tree()


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on the size of files")
def test_a_write_that_runs_out_of_room_leaves_the_old_file_alone(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    script = f"""
import resource
from llc_dask.storage.location import Location
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
Location.of({str(tmp_path / "file")!r}).write_bytes(bytes(100_000))
"""
    run = subprocess.run([sys.executable, "-Bc", script], capture_output=True, timeout=50)
    assert b"StorageError: Cannot write" in run.stderr and b"tried for" not in run.stderr
    assert os.listdir(tmp_path) == ["file"]
    assert (tmp_path / "file").read_bytes() == b"old"


def test_a_file_in_the_way_is_not_writable(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot write to"):
        Location.of(tmp_path / "file/out").check_writable()


def test_free_bytes_are_known_before_the_folder_exists(folder):
    assert (folder / "new").free_bytes() > 0 if folder.is_local else folder.free_bytes() is None


def test_listings_page_and_each_read_is_one_get(bucket, monkeypatch):
    folder = Location.of(bucket)
    names = [str(number) for number in range(40)]
    write_many((folder / name, name.encode()) for name in names)
    requests, call = [], AioBaseClient._make_api_call

    def call_with_short_pages(client, operation, parameters):
        requests.append(operation)
        page_size = {"MaxKeys": 15} if operation == "ListObjectsV2" else {}
        return call(client, operation, parameters | page_size)

    monkeypatch.setattr(AioBaseClient, "_make_api_call", call_with_short_pages)
    assert folder.files().keys() == set(names)
    assert list(read_many(folder / name for name in names)) == [name.encode() for name in names]
    assert requests == ["ListObjectsV2"] * 3 + ["GetObject"] * 40


def test_a_wrong_secret_is_told_in_one_line(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2-hunter2")
    with pytest.raises(UserError, match="signature") as refusal:
        Location.of(bucket).check_writable()
    assert "\n" not in str(refusal.value) and "hunter2" not in str(refusal.value)
    with pytest.raises(StorageError):
        list(read_many([Location.of(bucket) / "a.jpg"]))


def test_a_missing_bucket_is_told(bucket):
    with pytest.raises(UserError, match="bucket does not exist"):
        Location.of(bucket + "-missing/out").check_writable()


def test_a_public_bucket_needs_no_credentials(bucket, minio_server, monkeypatch):
    folder = Location.of(bucket)
    (folder / "a").write_bytes(b"public")
    rule = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": [f"arn:aws:s3:::{folder.name}", f"arn:aws:s3:::{folder.name}/*"],
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    minio_server.client.put_bucket_policy(Bucket=folder.name, Policy=policy)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert list(folder.files()) == ["a"]
    assert (folder / "a").read_bytes() == b"public"
    with pytest.raises(UserError, match="Denied"):
        folder.check_writable()


def test_a_stopped_server_is_waited_for(bucket, minio_server):
    file = Location.of(bucket) / "a"
    file.write_bytes(b"kept")
    minio_server.stop()
    restart = threading.Timer(0.3, minio_server.start)
    restart.start()
    try:
        assert file.read_bytes() == b"kept"
    finally:
        restart.join()


def test_a_server_that_stays_frozen_is_a_storage_error(bucket, minio_server, monkeypatch):
    monkeypatch.setenv(PATIENCE_VARIABLE, "0.1")
    minio_server.freeze()
    try:
        with pytest.raises(StorageError, match=r"Cannot read .*timeout.*tried for"):
            list(read_many([Location.of(bucket) / "a"]))
    finally:
        minio_server.thaw()
