"""Tables as other tools write them, tables inside a source, and official lists."""

import json

import pytest

from llc_dask.datasets.catalogue import catalogue, find_images, read_images
from llc_dask.errors import UserError
from llc_dask.job import Job
from llc_dask.storage.location import Location, write_many
from tests.decoding.samples import CLEAN, make_files, zipped

FLAT = ["train/a.jpg", "train/b.jpg", "train/c.jpg", "test/a.jpg", "test/d.jpg"]
LABELLED = [("train/a.jpg", "x", None), ("train/b.jpg", "y", None), ("train/c.jpg", "x", None)]
CONTEST = {path: path.encode() for path in FLAT} | {
    "train.csv": b"id,label\na,x\nb,y\nc,x\n",
    "test.csv": b"id\na\nd\n",
    "sample_submission.csv": b"id,label\na,x\nd,x\n",
}


def seen(found):
    """Each test file holds its own path, so this shows which file was really found."""
    pairs = zip(read_images(found.images), found.images, strict=True)
    return sorted((data.decode(), image.label, image.side) for data, image in pairs)


def write(root, texts):
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def lines(header, row):
    return header + "".join(row % pair + "\n" for pair in zip("abc", "xyx", strict=True))


def label_studio_task(name, choice):
    annotation = {"result": [{"value": {"choices": [choice]}}]}
    return {
        "data": {"image": f"/data/local-files/?d=train/{name}.jpg"},
        "annotations": [annotation],
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", lines("id,breed\n", "%s,%s")),
        ("labels.csv", lines("Image ID,has_cactus\n", "%s.jpg,%s")),
        ("labels.csv", lines(",filename,class\n", "0,train/%s.jpg,%s")),
        ("labels.csv", lines("photo;label\n", "train/%s.jpg;%s")),
        ("labels.csv", lines("", "train/%s.jpg,%s")),
        ("labels.csv", lines("filepath,label\n", "/kaggle/input/train/%s.jpg,%s")),
        ("labels.csv", lines("id,image,choice\n", "7,/data/upload/1/0a1b2c3d-%s.jpg,%s")),
        ("labels.csv", "image_id,x,y\na,1,0\nb,0,1\nc,1,0\n"),
        ("metadata.jsonl", lines("", '{"file_name": "train/%s.jpg", "label": "%s"}')),
        ("export.json", json.dumps(list(map(label_studio_task, "abc", "xyx")))),
        ("list.txt", lines("", "train/%s.jpg %s")),
        ("list.txt", lines("# image class\n", "%s\t%s")),
        ("list.txt", lines("path label\n", "train/%s %s")),
    ],
)
def test_tables_of_other_tools(tmp_path, scratch, name, text):
    make_files(tmp_path, FLAT)
    write(tmp_path, {name: text})
    assert seen(catalogue(str(tmp_path / name), scratch=scratch)) == LABELLED
    assert seen(catalogue(str(tmp_path), scratch=scratch)) == LABELLED
    assert len(find_images([str(tmp_path / name)], scratch=scratch)) == 3


@pytest.mark.parametrize(
    ("heading", "train", "test"),
    [("set", "train", "test"), ("is_valid", "False", "True"), ("stage", "Training", "PublicTest")],
)
def test_split_columns_are_used_and_others_named(tmp_path, scratch, heading, train, test):
    make_files(tmp_path, CLEAN)
    text = f"name,label,{heading},age\ncat/1.jpg,a,{train},3\ncat/2.jpg,a,{test},4\n"
    write(tmp_path, {"t.csv": text})
    found = catalogue(str(tmp_path / "t.csv"), scratch=scratch)
    assert [image.side for image in found.images] == ["train", "test"]
    assert found.notes[-1].endswith("not used: age.")


def test_a_table_beside_flat_folders_in_an_archive(tmp_path, scratch):
    (tmp_path / "contest.zip").write_bytes(zipped({f"set/{p}": d for p, d in CONTEST.items()}))
    for _ in ("unpacked", "reused"):
        found = catalogue(str(tmp_path / "contest.zip"), scratch=scratch)
        assert seen(found) == LABELLED
        assert "set/test (2)" in found.notes[-1]


def test_a_table_beside_flat_folders_in_a_bucket(bucket, scratch):
    write_many((Location.of(bucket) / path, data) for path, data in CONTEST.items())
    assert seen(catalogue(bucket, scratch=scratch)) == LABELLED
    assert seen(catalogue(f"{bucket}/train.csv", scratch=scratch)) == LABELLED


def test_a_table_in_each_side(tmp_path, scratch):
    make_files(tmp_path, FLAT)
    write(tmp_path, {"train/metadata.csv": lines("file_name,label\n", "%s.jpg,%s")})
    write(tmp_path, {"test/metadata.csv": "file_name,label\na.jpg,y\n"})
    training = [(path, label, "train") for path, label, _ in LABELLED]
    assert seen(catalogue(str(tmp_path), scratch=scratch)) == [
        ("test/a.jpg", "y", "test"),
        *training,
    ]


def test_a_missing_training_image_is_not_replaced_by_a_test_image(tmp_path, scratch):
    make_files(tmp_path, FLAT)
    write(tmp_path, {"train.csv": lines("id,label\n", "%s,%s") + "d,y\n"})
    found = catalogue(str(tmp_path), scratch=scratch)
    assert (seen(found), found.unreadable) == (LABELLED, (("d", "no such file"),))


@pytest.mark.parametrize(("labels", "expected"), [("0011", {"cat", "dog"}), ("0101", {"0", "1"})])
def test_a_table_wins_unless_it_repeats_the_folders(tmp_path, scratch, labels, expected):
    make_files(tmp_path, CLEAN)
    rows = "".join(f"{path},{label}\n" for path, label in zip(CLEAN, labels, strict=True))
    write(tmp_path, {"labels.csv": "path,label\n" + rows})
    found = catalogue(str(tmp_path), scratch=scratch)
    assert {image.label for image in found.images} == expected
    assert "labels.csv" in found.notes[0]


@pytest.mark.parametrize(
    ("header", "row"), [("path,photographer\n", "{0},{2}\n"), ("", "{0} {1} striped{2}\n")]
)
def test_other_facts_never_overrule_class_folders(tmp_path, scratch, header, row):
    make_files(tmp_path, CLEAN)
    write(tmp_path, {"labels.txt": header + "".join(row.format(p, p[:3], p[4]) for p in CLEAN)})
    assert seen(catalogue(str(tmp_path), scratch=scratch)) == [(p, p[:3], None) for p in CLEAN]


def test_placeholder_labels_are_not_scored(tmp_path, scratch):
    make_files(tmp_path, FLAT)
    write(tmp_path, {"train.csv": lines("id,label\n", "%s,%s"), "test.csv": "id,label\na,x\nd,x"})
    assert seen(catalogue(str(tmp_path), scratch=scratch)) == LABELLED


def test_tables_that_disagree_are_refused(tmp_path, scratch):
    make_files(tmp_path, FLAT)
    write(tmp_path, {"one.csv": "id,label\nb,x\n", "two.csv": "id,label\nb,y\n"})
    with pytest.raises(UserError, match=r"disagree on train/b\.jpg.*--train"):
        catalogue(str(tmp_path), scratch=scratch)


@pytest.mark.parametrize(
    "line", ["{}/{}.jpg", "images/{}/{}.jpg", "{}/{}", "../images/{}/{}.jpg", "/{}/{}.jpg"]
)
@pytest.mark.parametrize("images", ["", "images"])
def test_official_lists(tmp_path, scratch, line, images):
    labels = ["big cat", "dog"]
    make_files(tmp_path, [f"images/{label}/{n}.jpg" for label in labels for n in (1, 2, 3)])
    for side, n in [("train", 1), ("test", 2)]:
        write(tmp_path, {f"meta/{side}.txt": "\n".join(line.format(x, n) for x in labels)})
    found = catalogue(
        str(tmp_path / images),
        train_source=str(tmp_path / "meta/train.txt"),
        test_source=str(tmp_path / "meta/test.txt"),
        scratch=scratch,
    )
    assert seen(found) == [
        (f"images/{label}/{n}.jpg", label, side)
        for label in labels
        for n, side in [(1, "train"), (2, "test")]
    ]


def test_a_test_list_alone_leaves_the_rest_to_train(tmp_path, scratch):
    root = make_files(tmp_path / "pets", CLEAN)
    write(tmp_path, {"held.txt": "cat/2.jpg\ndog/2.jpg\ndog/9.jpg\n"})
    found = catalogue(root, test_source=str(tmp_path / "held.txt"), scratch=scratch)
    assert seen(found) == [(p, p[:3], "test" if "2" in p else "train") for p in CLEAN]
    assert [(image.label, image.side) for image in found.lost] == [("dog", "test")]


def test_lists_take_their_labels_from_a_table(tmp_path, scratch):
    make_files(tmp_path, FLAT[:3])
    write(tmp_path, {"all.csv": lines("id,label\n", "%s,%s"), "1.txt": "a\nb\n", "2.txt": "c\n"})
    lists = {"train_source": str(tmp_path / "1.txt"), "test_source": str(tmp_path / "2.txt")}
    for source in [tmp_path, tmp_path / "all.csv"]:
        found = seen(catalogue(str(source), **lists, scratch=scratch))
        assert [row[1:] for row in found] == [("x", "train"), ("y", "train"), ("x", "test")]


def test_train_may_stand_for_images():
    job = Job.of({"train": "a.txt", "test": "b.txt", "out": "out"})
    assert job.command()[2:] == ["a.txt", "--out", "out", "--train", "a.txt", "--test", "b.txt"]
