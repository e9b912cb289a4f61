import json
import shlex

import pytest

from llc_dask.commands.inspect import inspect
from llc_dask.datasets.catalogue import catalogue, find_images
from llc_dask.errors import UserError
from llc_dask.progress import Progress
from llc_dask.storage.tables import csv_bytes

PATHS = [f"all/{number}.jpg" for number in range(9)]
LABELS = [("sea", "sky"), ("sky",), ("big cat",), ("big cat", "sea", "sky"), ("sea",)]


def cells(*labels):
    return {"t.csv": csv_bytes(["path", "label"], zip(PATHS, labels, strict=False))}


def labels_in(found):
    return [image.labels for image in found.images]


@pytest.mark.parametrize(
    "written",
    [
        "|".join,
        " | ".join,
        ";".join,
        ",".join,
        ", ".join,
        lambda labels: ",".join(labels) + ",",
        lambda labels: "|".join(reversed(labels * 2)),
        json.dumps,
        lambda labels: str(list(labels)),
        lambda labels: str(list(labels)).replace("',", "'"),
        lambda labels: f"[{', '.join(labels)}]",
        lambda labels: json.dumps({"choices": labels}) if labels[1:] else labels[0],
    ],
)
def test_a_cell_of_labels(read, written):
    found = read(PATHS, cells(*map(written, LABELS)))
    assert found.is_multilabel and labels_in(found) == LABELS
    assert "several labels to each image. 0 have none, and 2 have two" in found.reading()[1]


def test_rows_columns_and_json_give_the_same(read, tmp_path):
    pairs, names = list(zip(PATHS, LABELS, strict=False)), ["sky", "sea", "big cat"]
    marks = ([path, *(int(name in its) for name in names)] for path, its in pairs)
    for name, text in {
        "rows.csv": csv_bytes(["path", "tag"], [(p, one) for p, its in pairs for one in its]),
        "marks.csv": csv_bytes(["path", *names], marks),
        "lists.jsonl": "\n".join(json.dumps({"image": p, "labels": its}) for p, its in pairs),
    }.items():
        assert labels_in(read(PATHS, {name: text})) == LABELS
        (tmp_path / "set" / name).unlink()


def test_no_marks_say_none_and_an_empty_cell_says_nothing(read):
    found = read(PATHS, {"t.csv": "path,a,b\n0.jpg,1,1\n1.jpg,0,0\n2.jpg,,"})
    assert labels_in(found) == [("a", "b"), ()]
    assert labels_in(read(PATHS, cells("[1, 7]", "[]", "", "[7]"))) == [("1", "7"), (), ("7",)]


@pytest.mark.parametrize(
    ("yes", "no"), [("TRUE", "FALSE"), ("x", ""), ("Y", "N"), ("1", "-1"), ("1.0e+00", "0.00")]
)
def test_other_marks(read, yes, no):
    found = read(PATHS, {"t.csv": f"path,a,b,age\n0.jpg,{yes},{yes},1\n1.jpg,{no},{yes},7"})
    assert labels_in(found) == [("a", "b"), ("b",)]


@pytest.mark.parametrize("stray", ["-1", "#REF!", "NaN"])
def test_a_stray_cell_does_not_drop_its_label(read, stray):
    with pytest.raises(UserError, match=f"line 4: c must be 0 or 1, not '{stray}'"):
        read(PATHS, {"t.csv": f"path,a,b,c\n0.jpg,1,1,0\n1.jpg,0,0,1\n2.jpg,0,1,{stray}"})


def test_whether_no_mark_means_none_is_the_same_for_all_tables(read, tmp_path):
    test = {"test.csv": "path,a,b\n3.jpg,0,0\n4.jpg,1,0"}
    found = read(PATHS, {"train.csv": "path,a,b\n0.jpg,1,1\n1.jpg,0,1"} | test)
    assert labels_in(found)[2:] == [(), ("a",)]
    found = read(PATHS, {"train.csv": "path,a,b\n0.jpg,1,0\n1.jpg,0,1"})
    assert len(found.images) == 3 and "Left out images with no label (1): all/3.jpg." in found.notes


def test_one_label_and_its_absence_are_not_one_class(read):
    assert labels_in(read(PATHS, cells("['crack']", "[]"))) == [("crack",), ()]


def test_a_list_of_marks_numbers_its_labels(read):
    found = read(PATHS, cells("[0, 1, 1]", "[1, 0, 0]", "[0, 0, 0]"))
    assert labels_in(found) == [("1", "2"), ("0",), ()]


@pytest.mark.parametrize(
    "names",
    [
        ["tench, Tinca tinca", "goldfish, Carassius auratus", "hen"],
        ["Paris, France", "Lyon, France", "Rome, Italy"],
        ["hot dog", "dog", "red wine", "white wine"],
        ["cracked; minor", "bent; major", "[other]"],
    ],
)
def test_a_name_with_a_comma_or_a_space_is_one_class(read, names):
    found = read(PATHS, cells(*names))
    assert not found.is_multilabel and [image.label for image in found.images] == names


@pytest.mark.parametrize(
    ("names", "separator"),
    [
        (["crane, bird", "crane"], ","),
        (["red,round", "red,flat", "blue,round", "blue,flat"], ","),
        (["hot dog", "hot", "dog"], " "),
    ],
)
def test_where_both_readings_are_possible_the_user_chooses(read, names, separator):
    with pytest.raises(UserError, match=f"0.jpg has .* none or --label-separator '{separator}'"):
        read(PATHS, cells(*names))
    assert labels_in(read(PATHS, label_separator="none")) == [(name,) for name in names]
    assert len(labels_in(read(PATHS, label_separator=separator))[0]) == 2


def test_a_folder_is_always_one_class(read, tmp_path, scratch):
    assert not read(["a|b/1.jpg", "a/1.jpg", "a,b/1.jpg", "b/1.jpg"]).is_multilabel
    root = str(tmp_path / "set")
    assert not catalogue(root, test_source=root, scratch=scratch).is_multilabel


def test_all_tables_are_read_in_one_way(read):
    tables = {"train.csv": 'path,label\n0.jpg,a\n1.jpg,b\n2.jpg,"a,b"'}
    found = read(PATHS, tables | {"test.csv": 'path,label\n3.jpg,"b,a"\n4.jpg,"a, b"'})
    assert [image.label for image in found.images] == ["a", "b", "a|b", "a|b", "a|b"]


def test_spellings_of_a_label_are_refused_as_those_of_a_class_are(read):
    with pytest.raises(UserError, match=r"'Sky' .*'sky' .* differ only"):
        read(PATHS, cells("sea|sky", "Sky"))


def test_an_export_gets_all_of_an_image_s_rows(read, tmp_path, scratch):
    read(PATHS, {"t.csv": "path,label\nall/0.jpg,b\nall/0.jpg,a\nall/1.jpg,a"})
    images = find_images([str(tmp_path / "set/t.csv")], scratch=scratch)
    assert [image.label for image in images] == ["a|b", "a"]


@pytest.mark.parametrize(
    ("labels", "separator"),
    [(["a|b", "[]", "a, c|b"], None), (["a|b", "a"], "none"), (["a, c", "a"], "none"), ("ab", ",")],
)
def test_the_table_of_inspect_is_read_alike(read, tmp_path, scratch, labels, separator):
    expected, shown = read(PATHS, cells(*labels, *labels), label_separator=separator), []
    options = {"out": str(tmp_path / "out.csv"), "label_separator": separator}
    inspect(str(tmp_path / "set"), shown.append, Progress(quiet=True), **options)
    _, _, table, *given, _, _ = shlex.split(shown[-1].partition("on it: ")[2])
    again = catalogue(table, scratch=scratch, label_separator=given[1] if given else None)
    assert (labels_in(again), again.is_multilabel) == (labels_in(expected), expected.is_multilabel)
