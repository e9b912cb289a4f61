"""`inspect`, and the table that it writes."""

import shlex
import shutil

import pytest

from llc_dask import run
from llc_dask.commands.inspect import inspect
from llc_dask.datasets.catalogue import catalogue, read_images
from llc_dask.errors import UserError
from llc_dask.progress import Progress
from llc_dask.storage.location import Location
from tests.datasets.test_layouts import classes, flat
from tests.decoding.samples import make_files
from tests.support import TIME, llc_dask, table


def reading(tmp_path, source, **sides):
    found = catalogue(str(source), scratch=Location.of(tmp_path / "scratch"), **sides)
    pairs = zip(read_images(found.images), found.images, strict=True)
    return sorted(
        (data, image.label, image.side, image.group, image.region) for data, image in pairs
    )


def test_it_tells_the_reading_and_decodes_nothing(tmp_path):
    root = make_files(tmp_path, [*classes("train", "test"), "notes.pdf"])  # none is an image
    assert llc_dask("inspect", root).stdout.splitlines() == [
        "Found 8 images in 2 classes: cat (4), dog (4).",
        "The task is one class to each image.",
        "The split is given: 4 train, 4 test.",
        "The labels are taken from the folders.",
        "Ignored by their extension: .pdf (1).",
        "The folders train/ and test/ are taken as the split.",
    ]


@pytest.mark.parametrize("out", ["t.csv", "set/t.csv", "elsewhere/t.csv"])
@pytest.mark.parametrize("is_packed", [False, True])
def test_its_table_is_read_as_the_images_were(tmp_path, out, is_packed):
    paths = [*classes("x/train", "x/val", "x/test"), "x/train/=a, b/1.jpg"]
    source = make_files(tmp_path / "set", paths)
    (tmp_path / "set/x/g.csv").write_text("path,group,x,y,w,h\ntrain/cat/1.jpg,7,1,2,30,40")
    if is_packed:
        source = shutil.make_archive(tmp_path / "set", "zip", source)
    expected, shown = reading(tmp_path, source), []
    inspect(source, shown.append, Progress(quiet=True), out=str(tmp_path / out))
    _, _, images, *train, _, _ = shlex.split(shown[-1].partition("on it: ")[2])
    assert reading(tmp_path, images, train_source=train[1] if train else None) == expected
    assert (tmp_path / out).read_text().startswith("path,label,split,group,")


def test_a_refused_layout_gives_a_table_to_edit_which_is_then_kept(tmp_path):
    root, out = make_files(tmp_path / "set", [*flat("a", "b"), "labels.xlsx"]), tmp_path / "t.csv"
    with pytest.raises(UserError, match=r"(?s)labels\.xlsx.*Correct it, and then: llc-dask run"):
        inspect(root, print, Progress(quiet=True), out=str(out))
    assert [(row["path"], row["label"]) for row in table(out.read_text())] == [
        (f"set/{path}", path[0]) for path in flat("a", "b")
    ]
    out.write_text(edited := out.read_text().replace(",a,", ",ant,"))
    assert {label for _, label, *_ in reading(tmp_path, out)} == {"ant", "b"}
    with pytest.raises(UserError, match="may have been edited"):
        inspect(root, print, Progress(quiet=True), out=str(out))
    assert out.read_text() == edited


def test_a_job_begins_with_the_reading(client, images, capsys):
    with pytest.raises(UserError, match="--train-per-class"):
        run(images, images.parent / "out", client=client, train_per_class=99)
    assert TIME.sub("", capsys.readouterr().err).splitlines() == [
        "Found 36 images in 3 classes: ant (12), bee (12), cat (12).",
        "The task is one class to each image.",
        "No split is given.",
        "The labels are taken from the folders.",
    ]
