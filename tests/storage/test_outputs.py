import shutil

import pytest

from llc_dask.errors import UserError
from llc_dask.storage.caches import clean
from llc_dask.storage.location import Location
from tests.support import publish, write_images


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_someone_elses_file_is_never_replaced(run, images, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.json").write_text("mine")
    with pytest.raises(UserError, match="did not write it"):
        run(images)
    assert files_in(tmp_path / "out") == {"report.json"}


@pytest.mark.parametrize("refusal", ["one class", "an archive of one class", "unreadable"])
@pytest.mark.parametrize("out", ["photos/bee", "new/deep/out"])
def test_a_refusal_leaves_nothing(run, tmp_path, refusal, out):
    write_images(tmp_path / "photos", each=1)
    source = write_images(tmp_path / "x", ["ant", "bee"][: 1 + (refusal == "unreadable")], each=2)
    (source / "ant/000.png").write_text("spoilt")
    if "archive" in refusal:
        source = shutil.make_archive(tmp_path / "x", "zip", source)
    before = set(tmp_path.rglob("*"))
    with pytest.raises(UserError):
        run(source, tmp_path / out)
    assert set(tmp_path.rglob("*")) == before


def test_a_folder_of_ours_protects_names_that_we_have_not_written(tmp_path):
    publish(Location.of(tmp_path), {"a": b"1"})
    publish(Location.of(tmp_path), {"a": b"2"})
    (tmp_path / "b").write_text("mine")
    with pytest.raises(UserError, match="did not write it"):
        publish(Location.of(tmp_path), {"a": b"3", "b": b"3"})
    assert [(tmp_path / name).read_text() for name in "ab"] == ["2", "mine"]


def test_clean_removes_the_cache_and_nothing_else(run, images, tmp_path):
    out = tmp_path / "out"
    run(images)
    results = {path for path in files_in(out) if not path.startswith("cache/")}
    mine = {"cache/notes.txt", f"cache/train/{next(out.glob('cache/train/*')).name}/notes.txt"}
    for path in mine:
        (out / path).write_text("mine")
    assert clean(Location.of(out)) > 0
    assert files_in(out) == results | mine | {"cache/.llc-dask"}
    for path in mine:
        (out / path).unlink()
    clean(Location.of(out))
    assert not (out / "cache").exists()
