import pytest

from llc_dask.datasets.catalogue import catalogue, find_images, read_images
from llc_dask.errors import UserError
from llc_dask.storage.location import Location, write_many
from tests.decoding.samples import CLEAN, make_files


@pytest.fixture
def read_table(tmp_path, scratch):
    make_files(tmp_path, [*CLEAN, "cafe\u0301.jpg"])

    def read(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return catalogue(str(tmp_path / "labels.csv"), scratch=scratch)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "path,label\ncat/1.jpg,007\ndog/1.jpg,NA\n",
        "\ufeffLabel;PATH;note\r\n007;cat\\1.jpg;a,b\r\n;;\r\n\r\nNA;.\\dog\\1.jpg;\r\n",
        'My pets\n\npath\tlabel\n"cat/1.jpg"\t 007 \ndog/1.jpg\tNA\ndog/1.jpg\tNA',
    ],
)
def test_tables_as_spreadsheets_save_them(read_table, text):
    images = read_table(text).images
    assert [(i.path, i.label) for i in images] == [("cat/1.jpg", "007"), ("dog/1.jpg", "NA")]
    assert list(read_images(images)) == [b"cat/1.jpg", b"dog/1.jpg"]


def test_the_split_column(read_table):
    found = read_table("path,label,split\ncat/1.jpg,a,Train\ncat/2.jpg,a,test\ndog/1.jpg,b,val")
    assert ([image.side for image in found.images], found.ignored) == (["train", "test", "val"], 0)
    found = read_table("path,label,split\ncat/1.jpg,a,train\ncat/2.jpg,a,val")
    assert [image.side for image in found.images] == ["train", "test"]


def test_a_no_break_space_makes_no_second_class(read_table):
    found = read_table("path,label\ncat/1.jpg,big cat\ncat/2.jpg,big\u00a0cat")
    assert len({image.label for image in found.images}) == 1


def test_accents_escapes_and_missing_files(read_table):
    found = read_table("path,label\ncaf\u00e9.jpg,'=a\ngone.jpg,b")
    assert [image.label for image in found.images] == ["=a"]
    assert found.unreadable == (("gone.jpg", "no such file"),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("what,which\nx,a", "header row with path and label.*what,which"),
        ("path,width,height\ncat/1.jpg,3,4", "named label, but has width, height"),
        ("id,breed,species\ncat/1,a,x\ncat/2,b,x", "breed, species may be the labels"),
        ("path,set\ncat/1.jpg,train", "needs a column named label"),
        ("id,label\n1,a", "1 may be any of cat/1.jpg, dog/1.jpg"),
        ("id,label\n8,a\n9,b", "None of the images.*--train"),
        ("path,label,set\ncat/1.jpg,a,train\ncat/2.jpg,a,", "line 3: set must be"),
        ('image,choice\ncat/1.jpg,"[{""x"": 1}]"', "line 2: .* is no label"),
        ("path,label,label\ncat/1.jpg,a,b", "2 columns named label"),
        ("path,label\n", "no images"),
        ("path,label\ncat/1.jpg,\n", "with no label .1.: line 2"),
        ("path,label\ncat/1.jpg,a,b\n", "line 2: 3 cells"),
        ('path,label\ncat/1.jpg,"a\ncat/2.jpg,b\n', "line 3: .*quote"),
        ("path,label,group\ncat/1.jpg,a,1\ncat/1.jpg,b,2", "lines 2 and 3"),
        ("path,label,split\ncat/1.jpg,a,tset", "line 2: .*tset"),
        ("path,label\ncat/1.jpg,caf\u00e9", "line 2: not UTF-8"),
    ],
)
def test_doubtful_tables_are_refused(read_table, text, message):
    with pytest.raises(UserError, match=message):
        read_table(text, "cp1252")


def test_a_table_of_paths_in_a_bucket(bucket, scratch):
    files = {"t/list.csv": b"path\na.jpg\n../b.jpg\n", "t/a.jpg": b"a", "b.jpg": b"b"}
    write_many((Location.of(bucket) / path, data) for path, data in files.items())
    images = find_images([f"{bucket}/t/list.csv"], scratch=scratch)
    assert list(read_images(images)) == [b"b", b"a"]
