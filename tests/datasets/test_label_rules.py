"""Labels are read right or refused by name. Nothing falls back in silence."""

import json

import pytest

from llc_dask.datasets.catalogue import catalogue
from llc_dask.errors import UserError
from tests.datasets.test_layouts import SPLIT, UNSPLIT, classes, flat, tally
from tests.decoding.samples import CLEAN

SIDES = flat("train", "valid", "test")
SITES = flat("north", "south")
COCO = json.dumps(
    {"images": [{"file_name": "1.jpg"}], "categories": [], "category_id": 0}, indent=1
)


def rows(header, paths, *columns):
    return "\n".join([*filter(None, [header]), *map(",".join, zip(paths, *columns, strict=True))])


def flag_tables(training_rows):
    tables = {f"{side}/_classes.csv": "1.jpg, 1, 0\n2.jpg, 0, 1" for side in ("valid", "test")}
    tables["train/_classes.csv"] = training_rows
    return {name: f"filename, a, b\n{text}" for name, text in tables.items()}


def task(name, *choices):
    results = [{"value": {"choices": list(choices)}}] * bool(choices)
    return {"data": {"image": f"/data/upload/1/{name}"}, "annotations": [{"result": results}]}


@pytest.mark.parametrize(
    ("paths", "texts", "message"),
    [
        (flat("Images", "Images_v2"), {"labels.xlsx": "PK"}, r"labels\.xlsx.*workbook as CSV"),
        (CLEAN, {"Image Labels.ods": "PK"}, r"Labels\.ods may hold the labels"),
        (flat("all"), {"sheet.xlsx": "PK"}, r"sheet\.xlsx may hold the labels"),
        (SIDES, {"train.csv": "id,label\n1,a\n2,b", "test.xlsx": "PK"}, r"test\.xlsx may hold"),
        (flat("Images", "Images_v2"), {}, "look like shards"),
        (SITES, {"t.csv": "path,label\nnorth/1.jpg,a,b"}, r"t\.csv, line 2: 3 cells"),
        (SITES, {"t.csv": "path,label\nnorth/1.jpg,é".encode("cp1252")}, "line 2: not UTF-8"),
        (SITES, {"t.csv": "path,group\nnorth/1.jpg,1".encode("utf-16")}, "line 1: not UTF-8"),
        (SITES, {"t.jsonl": '{"path": "north/1.jpg", "label": "a"},'}, r"t\.jsonl, line 1: Extra"),
        (SITES, {"t.csv": "path,label\nnorth/1.jpg,"}, "no row has a label"),
        (SITES, {"t.csv": "path,label\n"}, "has no rows"),
        (SITES, {"labels.csv": ""}, r"labels\.csv needs a header"),
        (CLEAN, {"t.csv": "path,group\nold/9.jpg,1"}, "names none of these images"),
        (CLEAN, {"t.csv": "path,split\ncat/1.jpg,tset"}, "line 2: split must be"),
        (SITES, {"labels.json": '{"north/1.jpg": "a"}'}, r"labels\.json is no table"),
        (SITES, {"labels.csv": "path,label\nold/9.jpg,a"}, "names none of these images"),
        (SIDES, flag_tables("1.jpg, 1, 0\n2.jpg, 0, 2"), "train/_classes.csv needs a column"),
        (SIDES, {"test/t.csv": "path,label\n1.jpg,a\n2.jpg,b"}, "No table labels training"),
        (SIDES, {"train/_annotations.coco.json": COCO}, "is a COCO file"),
        (flat("JPEGImages"), {"1.xml": "<annotation/>"}, r"1\.xml.*only Pascal VOC"),
        (flat("all"), {"t.csv": "file,class,xmin\n1.jpg,a,1\n1.jpg,b,5"}, r"t\.csv has boxes"),
        (
            flat("all"),
            {"t.csv": 'path,label\n1.jpg,a\n2.jpg,"a, c"'},
            "2.jpg has 'a, c'.*separator",
        ),
        (flat("all"), {"list.txt": "1.jpg 4 9 1\n2.jpg 4 8 2"}, "list.txt needs a column named"),
        (
            CLEAN,
            {"t.csv": rows("path,label", CLEAN, ["cat", "dog", "dog", "dog"])},
            "cat/2.jpg as dog.* as cat",
        ),
        (SITES, {"t.csv": rows("", SITES, "abab")}, "Two readings disagree"),
        (
            classes("train", "test"),
            {"t.csv": "path,split\ntest/cat/1.jpg,train"},
            "as train.* as test",
        ),
        (CLEAN, {"t.csv": "path,group\ncat/1.jpg,1\ncat/1.jpg,2"}, "cat/1.jpg as 2.* as 1"),
        (CLEAN + flat("Big-Cat", "big_cat"), {}, r"'Big-Cat' .2., 'big_cat' .2. differ only"),
        (flat("1", "01", "2"), {}, "'01' .*'1' .* differ only"),
        (flat("all"), {"t.csv": "path,label\n1.jpg,1\n2.jpg,1.0"}, "differ only"),
        ([*CLEAN, "dog/1.png", "dog/2.png"], {}, r"dog/\d.jpg and dog/\d.png.*masks"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(read, paths, texts, message):
    with pytest.raises(UserError, match=f"{message}.*llc-dask inspect"):
        read(paths, texts)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("noisy.csv", rows("path,noisy_labels_0,noisy_labels_5", CLEAN, "aabb", "abbb")),
        ("anno.csv", rows("", CLEAN, "2323", "9999", "1122")),
        ("boxes.csv", rows("path,class,xmin", CLEAN, ["cat", "cat", "dog", "dog"], "1234")),
        ("attributes.csv", rows("path,old,wet", CLEAN, "1101", "1001")),
        ("credits.csv", rows("path,author", CLEAN, "éabé").encode("cp1252")),
        ("train.txt", "cat/1.jpg\ndog/1.jpg"),
        ("labels.txt", "cat\ndog"),
        ("labels.csv", "id,label\n0,cat\n7,dog"),
        ("label_map.json", '{"0": "cat", "1": "dog"}'),
        ("image_class_labels.txt", "11 1\n12 1\n13 2"),
        ("history.csv", "epoch,loss\n1,0.5"),
        ("cat.metadata.xlsx", "PK"),
    ],
)
def test_a_side_table_beside_class_folders_is_only_named(read, name, text):
    found = read(CLEAN, {name: text, "README.md": "cat/1.jpg", "LICENSE": ""})
    assert tally(found) == UNSPLIT
    assert f"Not used: {name}." in " ".join(found.notes)


def test_a_workbook_that_was_saved_as_csv_stops_nothing(read):
    found = read(SITES, {"labels.xlsx": "PK", "labels.csv": rows("path,label", SITES, "abab")})
    assert tally(found) == {("a", None): 2, ("b", None): 2}
    assert found.notes[0] == "The labels are taken from labels.csv."


def test_shards_beside_a_table_of_the_same_images_stop_nothing(read):
    found = read([*flat("train"), "test_records/0.tfrec"], {"train.csv": "id,label\n1,a\n2,b"})
    assert tally(found) == {("a", None): 1, ("b", None): 1}


def test_rows_with_no_label_are_left_out_and_counted(read):
    found = read([*SIDES, "train/3.jpg"], flag_tables("1.jpg, 1, 0\n3.jpg, 0, 0\n2.jpg, 0, 1"))
    assert tally(found) == {(label, side): 1 for label in "ab" for side in ("train", "val", "test")}
    assert "train/_classes.csv with no label (1): line 3." in " ".join(found.notes)


def test_a_skipped_task_is_left_out(read):
    tasks = [task("1.jpg", "a"), task("3.jpg"), task("2.jpg", "b")]
    found = read([*flat("all"), "all/3.jpg"], {"project-1.json": json.dumps(tasks)})
    assert tally(found) == {("a", None): 1, ("b", None): 1}


@pytest.mark.parametrize("labels", [[], [["cat", "cat", "dog", "dog"]], ["0011"]])
def test_a_table_inside_class_folders_gives_groups_sides_and_regions(read, labels):
    header = "path," + "label," * len(labels) + "group,split,x,y,w,h"
    table = rows(
        header, CLEAN, *labels, "1223", ["train", "test"] * 2, "0123", "0000", "9999", "9999"
    )
    found = read(CLEAN, {"t.csv": table})
    assert tally(found) == dict.fromkeys(SPLIT, 1)
    assert [(image.group, image.region.x) for image in found.images] == list(
        zip("1223", range(4), strict=True)
    )


@pytest.mark.parametrize("columns", ["label,x1", "old,wet"])
def test_no_other_column_costs_an_image_its_group(read, columns):
    cells = (["cat", "", "dog", "dog"], "1111") if "label" in columns else ("1101", "1001")
    found = read(CLEAN, {"t.csv": rows(f"path,{columns},group", CLEAN, *cells, "1223")})
    assert [image.group for image in found.images] == list("1223")


@pytest.mark.parametrize("images", ["set", "set/who.csv"])
@pytest.mark.parametrize("line", ["set/{0}", "set/{0},{0:.3}"])
@pytest.mark.parametrize("lists", [{"train": CLEAN}, {"train": CLEAN[::2], "test": CLEAN[1::2]}])
def test_a_list_keeps_the_groups_of_its_images(read, tmp_path, scratch, images, line, lists):
    read(CLEAN, {"who.csv": rows("path,group", CLEAN, "1223")})
    (tmp_path / "set/other.csv").write_text("path,label,label\ncat/1.jpg,a,b")  # is not asked for
    for side, paths in lists.items():
        header = "path,label" if "," in line else "path"
        (tmp_path / f"{side}.csv").write_text("\n".join([header, *map(line.format, paths)]))
    sources = {f"{side}_source": str(tmp_path / f"{side}.csv") for side in lists}
    found = catalogue(str(tmp_path / images), **sources, scratch=scratch)
    groups = {image.path[-9:]: image.group for image in found.images}
    assert groups == dict(zip(CLEAN, "1223", strict=True))


def test_a_list_is_stopped_by_groups_that_cannot_be_read(read, tmp_path, scratch):
    read(CLEAN, {"list.txt": "\n".join(CLEAN)})
    (tmp_path / "set/who.csv").write_text("path,group,group\ncat/1.jpg,1,2")
    with pytest.raises(UserError, match=r"who\.csv has 2 columns named group"):
        catalogue(
            str(tmp_path / "set"), train_source=str(tmp_path / "set/list.txt"), scratch=scratch
        )


def test_groups_may_come_from_a_table_of_their_own_for_some_images(read):
    texts = {
        "labels.csv": rows("path,label", SITES, "abab"),
        "who.csv": "path,group\nsouth/1.jpg,7",
    }
    assert [image.group for image in read(SITES, texts).images] == ["", "", "7", ""]


@pytest.mark.parametrize(
    ("paths", "named"),
    [
        (flat("unsorted"), "no label: unsorted (2)"),
        (flat("To Be Labelled"), "no label: To Be Labelled (2)"),
        (["mask_dir/mask1.png", "mask_dir/mask2.png"], "masks: mask_dir (2)"),
        (["cat/3.dng"], ".dng (1)"),
    ],
)
def test_what_is_no_class_is_left_out_and_named(read, paths, named):
    found = read(CLEAN + paths)
    assert tally(found) == UNSPLIT
    assert named in " ".join(found.notes)


def test_doubtful_classes_are_named_and_stray_namesakes_kept(read):
    found = read([*flat("unknown"), *(f"cat/{n}.jpg" for n in range(9)), "cat/1.png", "cat/9.MPO"])
    assert tally(found) == {("cat", None): 11, ("unknown", None): 2}
    assert found.notes == ("These are learned as classes like any other: unknown.",)
