import json
import shutil
from pathlib import Path

import pytest

from llc_dask.datasets.catalogue import catalogue
from llc_dask.errors import UserError
from llc_dask.job import Job, merge_options
from llc_dask.storage.tables import csv_bytes

BOXES = {
    "1": [("cat", 10, 20, 50, 40), ("dog", 0, 0, 8, 9), ("dog", 30, 5, 30, 60)],
    "2": [("dog", 45.4, 30, 5, 6)],  # drawn backwards
    "3": [],
}
PATHS = [f"JPEGImages/{name}.jpg" for name in BOXES]
REGIONS = [
    ("1.jpg#xywh=0,0,8,9", "dog"),
    ("1.jpg#xywh=10,20,40,20", "cat"),
    ("2.jpg#xywh=5,6,40,24", "dog"),
]


def xml(boxes, filename="renamed.jpg"):
    corners = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format
    part = f"<part><name>head</name>{corners(1, 1, 3, 3)}</part>"
    objects = (f"<object>{part}<name> {n} </name>{corners(*box)}</object>" for n, *box in boxes)
    return f"<annotation><filename>{filename}</filename>{''.join(objects)}</annotation>"


def voc(folder="Annotations"):
    return {f"{folder}/{name}.xml": xml(boxes) for name, boxes in BOXES.items()}


def coco():
    marks = [
        {"image_id": name, "category_id": ord(label[0]), "bbox": [x, y, right - x, bottom - y]}
        for name, boxes in BOXES.items()
        for label, x, y, right, bottom in boxes
    ]
    return {
        "images": [{"id": name, "file_name": f"{name}.jpg"} for name in BOXES],
        "categories": [{"id": ord(name[0]), "name": name} for name in ("animals", "cat", "dog")],
        "annotations": marks,
    }


def corners(header="filename,width,height,class,xmin,ymin,xmax,ymax"):
    rows = [(f"{n}.jpg", 99, 99, *box) for n, its in BOXES.items() for box in its or [[""] * 5]]
    return {"boxes.csv": csv_bytes(header.split(","), rows)}


def names_in(found):
    return [(image.path.rpartition("/")[2], image.label) for image in found.images]


@pytest.mark.parametrize(
    "texts",
    [
        voc(),
        voc("JPEGImages"),
        {
            f"x/{n}.xml": xml(its, f"{name}.jpg")
            for n, (name, its) in zip("abc", BOXES.items(), strict=True)
        },
        {"annotations/instances_default.json": json.dumps(coco())},
        {"result.json": json.dumps(coco(), indent=1)},
        corners(),
        corners("path,w,h,label,x1,y1,x2,y2"),
    ],
)
def test_each_box_is_a_region_or_a_label_of_its_image(read, texts):
    found = read(PATHS, texts)
    assert names_in(found) == REGIONS and not found.is_multilabel
    notes = " ".join(found.reading())
    assert "no area (1)" in notes and "no box: 1" in notes and "one class to each region" in notes

    whole = read(PATHS, boxes="labels")
    assert names_in(whole) == [("1.jpg", "cat|dog"), ("2.jpg", "dog"), ("3.jpg", "")]
    assert whole.is_multilabel and not any(image.region for image in whole.images)


def test_an_archive_is_read_alike(read, tmp_path, scratch):
    read(PATHS, voc())
    archive = shutil.make_archive(tmp_path / "voc", "tar", tmp_path, "set")
    assert names_in(catalogue(archive, scratch=scratch)) == REGIONS


def test_the_sides_of_folders_are_kept(read):
    paths = [f"{side}/{name}.jpg" for side in ("train", "valid") for name in BOXES]
    found = read(paths, voc("train") | voc("valid") | {"valid/1.xml": xml([])})
    assert [image.side for image in found.images] == ["train"] * 3 + ["test"]


def test_voc_s_lists_give_the_sides_and_its_job_file_takes_them(read, tmp_path, scratch):
    lists = {"train": "1", "val": "3", "trainval": "1\r\n3", "test": "2", "cat_train": "1 1"}
    texts = {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()}
    texts |= {"ImageSets/Layout/train.txt": "2 1", "Annotations/4.xml": xml(BOXES["1"])}
    paths = [*PATHS, "JPEGImages/4.jpg", "SegmentationClass/1.png", "SegmentationObject/1.png"]
    found = read(paths, voc() | texts, boxes="labels")
    assert [image.side for image in found.images] == ["train", "test", "val"]

    job = Job.of(merge_options(str(Path(__file__).parents[2] / "jobs/voc2007.toml"), {}))
    root, train, test = (one.replace(job.images, str(tmp_path / "set")) for one in job.sources)
    found = catalogue(root, train_source=train, test_source=test, scratch=scratch, boxes=job.boxes)
    assert {(image.label, image.side) for image in found.images} == {
        ("cat|dog", "train"),
        ("", "train"),
        ("dog", "test"),
    }


def test_class_folders_stand_unless_boxes_are_asked_for(read):
    found = read(["cat/1.jpg", "dog/2.jpg", "dog/3.jpg"], voc())
    assert [image.label for image in found.images] == ["cat", "dog", "dog"]
    assert "Not used: Annotations/*.xml. To use boxes, add --boxes regions." in found.notes
    assert names_in(read([], boxes="regions")) == REGIONS


def test_folders_that_the_boxes_contradict_are_not_learned(read):
    with pytest.raises(UserError, match=r"Two readings disagree.* --boxes regions"):
        read(["monday/1.jpg", "tuesday/2.jpg"], {k: v for k, v in voc().items() if "3" not in k})
    assert names_in(read([], boxes="regions")) == REGIONS


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (voc() | {"Annotations/2.xml": "<annotation><obj"}, r"Cannot read Annotations/2\.xml"),
        (voc() | {"Annotations/2.xml": xml([("a", 1, "", 3, 4)])}, r"2\.xml has an object whose"),
        ({"annotations.xml": "<annotations/>"}, "only Pascal VOC's is read"),
        ({"coco.json": json.dumps(coco() | {"categories": []})}, "lacks the key or the id 99"),
        ({"coco.json": json.dumps(coco())[:-9]}, r"coco\.json, line 1"),
        ({"t.csv": "path,label,xmin,ymin,xmax,ymax\n1.jpg,a,0.1,0.1,0.5,1"}, "not fractions"),
        ({"t.csv": "path,label,xmin,ymin,xmax,ymax\n1.jpg,a,1,1,x,9"}, "line 2: xmin, ymin"),
        ({"labels/1.txt": "0 0.5 0.5 0.1 0.1"}, r"labels/1\.txt is YOLO's"),
        ({"JPEGImages/1.txt": "0 0.5 0.5 0.1 0.1", "classes.txt": "cat"}, "YOLO's"),
    ],
)
def test_what_is_damaged_or_not_read_is_refused_by_name(read, texts, message):
    with pytest.raises(UserError, match=message):
        read(PATHS, texts)


def test_the_option_needs_boxes(read):
    with pytest.raises(UserError, match="the images have no boxes"):
        read(["cat/1.jpg", "dog/1.jpg"], boxes="labels")
