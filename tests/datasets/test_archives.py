import gzip
import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from llc_dask.datasets.catalogue import catalogue, read_images
from llc_dask.errors import UserError
from llc_dask.progress import listening
from llc_dask.storage.location import Location
from tests.decoding.samples import (
    CLEAN,
    error_under_caps,
    like_caltech101,
    make_files,
    tarred,
    zipped,
)

FILES = {path: path.encode() for path in CLEAN}
ARCHIVES = {
    "flat.zip": zipped(FILES),
    "windows.ZIP": zipped({path.replace("/", "\\"): data for path, data in FILES.items()}),
    "wrapped.tar": tarred({f"./pets/{path}": data for path, data in FILES.items()}),
    "flat.tar.gz": tarred(FILES | {"cat/._1.jpg": b""}, "gz"),
    "flat.tar.xz": tarred(FILES, "xz"),
    "caltech-101.zip": like_caltech101(),
}
REFUSED = {
    "climbs.zip": (zipped(FILES | {"../outside.jpg": b""}), "points outside"),
    "absolute.tar": (tarred({"/outside.jpg": b""}), "points outside"),
    "cut.zip": (zipped(FILES)[:-30], "damaged"),
    "cut.tar": (tarred(FILES)[:2048], "cut short"),
    "cut.tar.gz": (tarred(FILES, "gz")[:-4], "Cannot unpack"),
    "spoilt.tar": (tarred(FILES).replace(b"dog", b"hog", 1), "damaged"),
    "page.zip": (b"<html>", "neither a zip nor a tar"),
}


def contents(found):
    return dict(zip((i.path for i in found.images), read_images(found.images), strict=True))


def saved(path, data):
    path.write_bytes(data)
    return str(path)


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_gives_what_its_folder_would(tmp_path, scratch, name):
    assert contents(catalogue(saved(tmp_path / name, ARCHIVES[name]), scratch=scratch)) == FILES


def test_a_zip_that_does_not_declare_its_utf8_names(tmp_path, scratch):
    data = zipped({"XYZ/1.jpg": b"a", "dog/1.jpg": b"b"}).replace(b"XYZ", "猫".encode())
    found = catalogue(saved(tmp_path / "mac.zip", data), scratch=scratch)
    assert [image.label for image in found.images] == ["dog", "猫"]


def test_an_unpack_in_a_bucket_is_reused(bucket):
    archive, scratch = Location.of(bucket) / "pets.zip", Location.of(bucket) / "scratch"
    archive.write_bytes(like_caltech101())
    steps = []
    with listening(lambda step, *_: steps.append(step)):
        first = catalogue(str(archive), scratch=scratch)
        assert contents(first) == FILES and set(steps) == {"download", "unpack"}
        steps.clear()
        assert catalogue(str(archive), scratch=scratch) == first
    assert steps == []


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"cat/9.jpg")])
def test_a_harmed_unpack_is_redone_with_the_same_tokens(tmp_path, scratch, harm):
    archive = saved(tmp_path / "pets.zip", zipped(FILES))
    first = catalogue(archive, scratch=scratch)
    harm(Path(first.images[0].location.url).parent)
    assert catalogue(archive, scratch=scratch) == first
    assert contents(first) == FILES


def test_an_interrupted_or_stale_unpack_is_not_trusted(tmp_path, scratch, monkeypatch):
    monkeypatch.setattr("llc_dask.datasets.unpacking._PACK_BYTES", 1)

    def interrupt(*_):
        if scratch.files():
            raise KeyboardInterrupt

    archive = saved(tmp_path / "pets.zip", zipped(FILES))
    with pytest.raises(KeyboardInterrupt), listening(interrupt):
        catalogue(archive, scratch=scratch)
    assert contents(catalogue(archive, scratch=scratch)) == FILES
    saved(tmp_path / "pets.zip", zipped({"a/1.jpg": b"new"}))
    assert contents(catalogue(archive, scratch=scratch)) == {"a/1.jpg": b"new"}


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")
def test_links_never_lead_out_of_an_archive(tmp_path, scratch):
    root = Path(make_files(tmp_path / "pets", CLEAN))
    (root / "cat/soft.jpg").symlink_to(saved(tmp_path / "private", b"private"))
    os.link(root / "dog/1.jpg", root / "dog/hard.jpg")
    with tarfile.open(tmp_path / "pets.tar", "w") as archive:
        archive.add(root, "pets")
    found = catalogue(str(tmp_path / "pets.tar"), scratch=scratch)
    assert contents(found) == FILES | {"dog/hard.jpg": b"dog/1.jpg"}
    assert [path for path, _ in found.unreadable] == ["cat/soft.jpg"]


@pytest.mark.parametrize("name", REFUSED)
def test_unsafe_and_damaged_archives_are_refused(tmp_path, scratch, name):
    data, message = REFUSED[name]
    with pytest.raises(UserError, match=message):
        catalogue(saved(tmp_path / name, data), scratch=scratch)


def zip_bomb(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("cat/1.jpg", "w") as member,
    ):
        for _ in range(260):
            member.write(bytes(10**6))


def tar_bomb(path, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo("cat/1.jpg")
    info.size, info.type = 400 * 10**6, kind
    path.write_bytes(gzip.compress(info.tobuf()) + gzip.compress(bytes(10**6)) * 401)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("bomb.zip", zip_bomb, "unpacks to over 250 MB"),
        ("bomb.tgz", tar_bomb, "unpacks to over 250 MB"),
        ("name.tgz", lambda path: tar_bomb(path, tarfile.GNUTYPE_LONGNAME), "header of 400 MB"),
    ],
)
def test_archive_bombs_are_refused(tmp_path, scratch, name, make, message):
    make(tmp_path / name)
    error = error_under_caps(f"catalogue({str(tmp_path / name)!r}, scratch={scratch!r})")
    assert "UserError" in error and message in error
    assert scratch.files() == {}
