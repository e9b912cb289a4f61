import os
import subprocess
import sys

import pytest

from llc_dask.datasets.catalogue import catalogue, find_images
from llc_dask.datasets.files import MAX_FILE_BYTES, read_images
from llc_dask.decoding.pictures import UnreadableImage
from llc_dask.errors import StorageError, UserError
from llc_dask.storage.location import Location, write_many
from llc_dask.storage.markers import mark
from tests.decoding.samples import CLEAN, make_files
from tests.support import publish


def paths(images):
    return [image.path for image in images]


def below(folder, names=CLEAN):
    return [f"{folder}/{name}" for name in names]


def test_litter_is_invisible_and_other_files_are_counted(tmp_path, scratch):
    litter = [".DS_Store", "cat/._1.jpg", "__MACOSX/cat/1.jpg", ".ipynb_checkpoints/1.jpg"]
    litter += ["cat/Thumbs.db", "cat/@eaDir/1.jpg/thumb.jpg"]
    root = make_files(tmp_path, [*CLEAN, *litter, "README.txt", "cat/tmp"])
    found = catalogue(root + "/", scratch=scratch)
    assert [(i.path, i.label, i.side) for i in found.images] == [(p, p[:3], None) for p in CLEAN]
    assert found.ignored == 2
    assert found.notes == ("Ignored by their extension: .txt (1), no extension (1).",)


def test_our_own_output_is_never_a_class(tmp_path, scratch):
    root = make_files(tmp_path, [*CLEAN, "out/a.png", "old/cache/c", ".llc-dask"])
    publish(Location.of(tmp_path / "old"), {"confusion.png": b""})
    found = catalogue(root, scratch=scratch, exclude=[Location.of(tmp_path / "out")])
    assert (paths(found.images), found.ignored, found.notes) == (CLEAN, 0, ())


def test_a_marker_never_hides_images_in_silence(tmp_path, scratch):
    root = make_files(tmp_path, [*CLEAN, "fish/1.jpg"])
    mark(Location.of(tmp_path / "cat"), [])
    mark(Location.of(tmp_path / "cat/cache"), [])
    publish(Location.of(tmp_path / "fish"), {"confusion.png": b""})
    found, said = catalogue(root, scratch=scratch), []
    assert paths(found.images) == paths(find_images([root], scratch=scratch, say=said.append))
    assert paths(found.images) == CLEAN
    assert list(found.notes) == said
    assert "Left out fish/" in said[0] and "(1): 1.jpg" in said[0]


def test_empty_classes_and_loose_images_are_mentioned(tmp_path, scratch):
    (tmp_path / "bird").mkdir()
    found = catalogue(make_files(tmp_path, [*CLEAN, "preview.png"]), scratch=scratch)
    assert (paths(found.images), found.ignored) == (CLEAN, 1)
    assert "preview.png" in found.notes[0] and "bird" in found.notes[1]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_names_and_subfolders(tmp_path, scratch):
    names = ['a, "b" [1]/x y.JPG', "猫/2024/一.HeIc", "cafe\u0301/1.png", "caf\udce9/\udcff.tif"]
    found = catalogue(make_files(tmp_path, names), scratch=scratch)
    assert [(i.path, i.label) for i in found.images] == [
        (n, n.split("/")[0]) for n in sorted(names)
    ]
    assert list(read_images(found.images)) == [os.fsencode(name) for name in sorted(names)]


def test_a_wrapping_folder_changes_no_path(tmp_path, scratch):
    assert paths(catalogue(make_files(tmp_path, below("pets")), scratch=scratch).images) == CLEAN


def test_one_class_with_a_subfolder_is_no_wrapping_folder(tmp_path, scratch):
    root = make_files(tmp_path, ["cat/1.jpg", "cat/2.jpg", "cat/more/3.jpg"])
    assert {image.label for image in catalogue(root, scratch=scratch).images} == {"cat"}


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")
def test_links_are_followed_and_loops_are_not(tmp_path, scratch):
    make_files(tmp_path, ["root/cat/1.jpg", "other/2.jpg", *below("dogs", ["1.jpg", "2.jpg"])])
    links = {"dog": "../dogs", "cat/2.jpg": "../../other/2.jpg", "cat/gone.jpg": "nowhere"}
    links |= {"cat/up": "..", "cat/above": "../..", "alias": "cat", "fish": "nowhere"}
    for link, target in links.items():
        (tmp_path / "root" / link).symlink_to(target)
    found = catalogue(str(tmp_path / "root"), scratch=scratch)
    assert paths(found.images) == CLEAN
    assert found.unreadable == (("cat/gone.jpg", "broken link"),)
    assert "Left out fish: broken link." in found.notes


@pytest.mark.parametrize(("test", "beside"), [("test", []), ("Val", []), ("test", below("val"))])
def test_train_and_test_folders_are_the_split(tmp_path, scratch, test, beside):
    root = make_files(tmp_path, [*below("train"), f"{test}/dog/more/3.jpg", *beside])
    found = catalogue(root, scratch=scratch)
    assert {(image.side, image.label) for image in found.images} == {
        ("train", "cat"),
        ("train", "dog"),
        ("test", "dog"),
        *[("val", "cat"), ("val", "dog")] * bool(beside),
    }
    assert f"train/ and {test}/" in found.notes[0]
    assert found.ignored == 0


def test_an_unlabelled_test_folder_is_left_out(tmp_path, scratch):
    found = catalogue(make_files(tmp_path, [*below("train"), "test/1.jpg"]), scratch=scratch)
    assert {(image.side, image.label) for image in found.images} == {(None, "cat"), (None, "dog")}


def test_a_class_may_be_called_train(tmp_path, scratch):
    found = catalogue(make_files(tmp_path, ["bus/1.jpg", "train/1.jpg"]), scratch=scratch)
    assert [image.label for image in found.images] == ["bus", "train"]


def test_classes_match_across_sources_however_accents_are_composed(tmp_path, scratch):
    train = make_files(tmp_path / "a", ["caf\u00e9/1.jpg", "tea/1.jpg"])
    test = make_files(tmp_path / "b", ["cafe\u0301/1.jpg", "tea/1.jpg"])
    found = catalogue(train, test_source=test, scratch=scratch)
    assert len(set(paths(found.images))) == 4
    assert {(image.side, image.label) for image in found.images} == {
        (side, label) for side in ["train", "test"] for label in ["caf\u00e9", "tea"]
    }


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "does not exist"),
        (["notes.txt"], "holds no images"),
        (["1.jpg", "2.jpg"], r"no class folder \(2\): 1.jpg, 2.jpg"),
        (["train/1.jpg", "test/1.jpg"], "look like a split"),
    ],
)
def test_refusals(tmp_path, scratch, files, message):
    with pytest.raises(UserError, match=message):
        catalogue(make_files(tmp_path / "root", files), scratch=scratch)


def test_a_file_over_the_size_limit_is_never_read(tmp_path, scratch):
    root = make_files(tmp_path, CLEAN)
    os.truncate(tmp_path / CLEAN[0], MAX_FILE_BYTES + 1)
    found = catalogue(root, scratch=scratch)
    assert paths(found.images) == CLEAN[1:]
    assert [str(result) for result in read_images(found.lost)] == [
        "over the limit of 500 MB for a file"
    ]


def test_a_listed_file_that_vanished_is_a_storage_error(tmp_path, scratch):
    found = catalogue(make_files(tmp_path, CLEAN), scratch=scratch)
    (tmp_path / CLEAN[1]).unlink()
    with pytest.raises(StorageError, match="does not share"):
        list(read_images(found.images))


@pytest.mark.skipif(os.name == "nt" or os.geteuid() == 0, reason="chmod does not stop this user")
def test_a_file_without_permission_is_unreadable(tmp_path, scratch):
    found = catalogue(make_files(tmp_path, CLEAN), scratch=scratch)
    (tmp_path / CLEAN[0]).chmod(0)
    assert "permission" in str(next(read_images(found.images)))


def test_a_bucket_lists_like_a_folder(bucket, minio_server, scratch, monkeypatch):
    root = Location.of(bucket) / "pets"
    write_many((root / path, path.encode()) for path in [*CLEAN, "cat/._1.jpg", "a.txt"])
    minio_server.client.put_object(Bucket=root.parent.name, Key="pets/bird/")
    for source in [f"{root}/", bucket]:
        found = catalogue(source, scratch=scratch)
        assert (paths(found.images), found.ignored) == (CLEAN, 1)
        assert "bird" in found.notes[-1]
    assert list(read_images(found.images)) == [path.encode() for path in CLEAN]

    with pytest.raises(UserError, match="does not exist"):
        catalogue(f"{bucket}-missing/pets", scratch=scratch)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    for source in [str(root), bucket]:
        with pytest.raises(UserError, match="signature"):
            catalogue(source, scratch=scratch)


def test_finding_images_in_one_folder(tmp_path, scratch):
    labelled = find_images([make_files(tmp_path / "a", below("pets"))], scratch=scratch)
    assert [(i.path, i.label) for i in labelled] == [(f"pets/{p}", p[:3]) for p in CLEAN]
    loose = find_images([make_files(tmp_path / "b", ["1.jpg"])], scratch=scratch)
    assert [(i.path, i.label) for i in loose] == [("1.jpg", "")]


def test_files_that_are_named_are_always_found(tmp_path, scratch, monkeypatch):
    monkeypatch.chdir(make_files(tmp_path, [*CLEAN, ".odd"]))
    found = find_images(["./.odd", "missing.jpg", "cat/"], scratch=scratch)
    assert paths(found) == ["./.odd", "missing.jpg", "cat/1.jpg", "cat/2.jpg"]
    odd, missing, cat, _ = read_images(found)
    assert (odd, cat) == (b".odd", b"cat/1.jpg")
    assert isinstance(missing, UnreadableImage)


def test_the_way_in_imports_nothing_slow():
    script = "import sys, llc_dask.datasets.catalogue; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    slow = {"dask", "zarr", "pandas", "sklearn", "s3fs", "botocore", "pillow_heif"}
    assert slow.isdisjoint(modules)
