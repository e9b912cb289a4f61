"""Windows's paths and refusals, imitated so that they are checked on every system."""

import ntpath
import os

import pytest

from llc_dask.storage import addresses, local
from llc_dask.storage.location import Location


@pytest.mark.parametrize("typed", ["file:///C:/x/y", "file://C:/x/y", "C:/x/y/", r"C:\x\y"])
def test_a_path_has_one_spelling(typed, monkeypatch):
    monkeypatch.setattr(addresses, "paths", ntpath)
    location = Location.of(typed)
    assert location == Location.of("C:\\") / "x/y" == Location(r"C:\x\y")
    assert (location.parent.url, location.name) == (r"C:\x", "y")


def test_shares_and_urls(monkeypatch):
    monkeypatch.setattr(addresses, "paths", ntpath)
    assert Location.of("file://server/share/x").url == r"\\server\share\x"
    key = Location.of("s3://bucket") / r"a/b\c"
    assert (key.parent.url, key.name) == ("s3://bucket/a", r"b\c")


def test_an_open_file_is_replaced_once_it_is_closed(tmp_path, monkeypatch):
    replace, denied = os.replace, PermissionError(13, "Access is denied")
    denied.winerror = 5

    def refusing_once(*paths):
        monkeypatch.setattr(os, "replace", replace)
        raise denied

    monkeypatch.setattr(os, "replace", refusing_once)
    Location.of(tmp_path / "file").write_bytes(b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new"]


def test_a_replaced_file_is_noticed_without_a_change_time(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "_ON_WINDOWS", True)
    folder, seen = Location.of(tmp_path), []
    for data in (b"old", b"new"):
        (folder / "file").write_bytes(data)
        os.utime(tmp_path / "file", (1e9, 1e9))
        seen.append(folder.files()["file"])
    assert seen[0] != seen[1] == (folder / "file").info()
