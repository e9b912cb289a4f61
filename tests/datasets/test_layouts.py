"""Folders shaped like public data sets, and ordinary classes whose names only resemble them."""

import shutil

import pytest

from llc_dask.datasets.catalogue import catalogue, find_images
from llc_dask.errors import UserError
from tests.decoding.samples import CLEAN, make_files, tarred, zipped

UNSPLIT = {("cat", None): 2, ("dog", None): 2}
SPLIT = {(label, side): 2 for label in ["cat", "dog"] for side in ["train", "test"]}


def classes(*folders):
    return [f"{folder}/{path}" for folder in folders for path in CLEAN]


def flat(*folders):
    return [f"{folder}/{number}.jpg" for folder in folders for number in (1, 2)]


def tally(found):
    keys = [(image.label, image.side) for image in found.images]
    return {key: keys.count(key) for key in keys}


@pytest.fixture
def read(tmp_path, scratch):
    return lambda paths: catalogue(make_files(tmp_path, paths), scratch=scratch)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("training_set", "test_set"),
        ("TrainData", "TestData"),
        ("trainset", "valset"),
        ("Train Images", "Validation Images"),
        ("FER2013Train", "FER2013Test"),
        ("Training", "PublicTest"),
        ("Final_Training/Images", "Final_Test/Images"),
        ("cars-train", "holdout"),
        ("trainval", "test"),
        ("petstrain", "petstest"),
        ("lab_train", "field_test"),
        ("1_TRAIN", "2_DEV"),
        ("TRAINing", "eval"),
    ],
)
def test_sides_however_they_are_spelt(read, train, test):
    found = read(classes(train, test))
    assert tally(found) == SPLIT
    assert {i.side for i in found.images if i.path.startswith(train + "/")} == {"train"}


@pytest.mark.parametrize(
    ("paths", "expected", "named"),
    [
        (classes("seg_train", "seg_test") + flat("seg_pred/seg_pred"), SPLIT, "seg_pred (2)"),
        (classes("train", "valid") + flat("test/unknown"), SPLIT, "test (2)"),
        (classes("train", "valid") + flat("test/test"), SPLIT, "test (2)"),
        (classes("train", "test", "train_augmented"), SPLIT, "train_augmented (4)"),
        (classes("train", "test", "x/train", "x/test"), SPLIT, "x (8)"),
        (classes("train") + flat("val/images", "test1"), UNSPLIT, "val (2)"),
        (classes("train") + flat("unlabeled"), UNSPLIT, "unlabeled (2)"),
        (classes("train_images") + flat("samples"), UNSPLIT, "samples (2)"),
        (classes("train") + flat("test_stg1", "docs"), UNSPLIT, "test_stg1 (2)"),
        (flat("images", "masks"), {("images", None): 2}, "masks (2)"),
        (
            flat(*(f"{c}/img/{s}" for c in ["cat", "dog"] for s in ["train", "test"])),
            SPLIT,
            "inside",
        ),
        (flat("c/cat", "d/dog"), UNSPLIT, "inside a/, b/"),
        (CLEAN + flat("test"), UNSPLIT, "test (2)"),
        (CLEAN + classes("test"), SPLIT, "test/ is held out"),
        (classes("images") + flat("docs"), UNSPLIT, "docs (2)"),
        (flat("cat/train", "cat/test", "dog/Train", "dog/Test", "dog/pred"), SPLIT, "dog/pred (2)"),
        (flat("cat/cat_train", "cat/cat_val", "dog/dog_train", "dog/dog_val"), SPLIT, "inside"),
        ([*CLEAN, "cat/1_mask.png", "dog/2_mask_1.png"], UNSPLIT, "masks beside"),
        (flat("cat/images", "cat/masks", "dog/images", "dog/masks"), UNSPLIT, "cat/masks (2)"),
        (flat("cat/cat", "cat/cat GT", "dog/dog", "dog/dog GT"), UNSPLIT, "cat/cat GT (2)"),
        (classes("images", "segmentations"), UNSPLIT, "segmentations (4)"),
        (CLEAN + flat("Ground Truth"), UNSPLIT, "Ground Truth (2)"),
        (CLEAN + classes("masks"), UNSPLIT, "masks (4)"),
        ([*CLEAN, "cat/masks/1.png", "cat/masks/2.png"], UNSPLIT, "cat/masks (2)"),
        ([*CLEAN, "data/train-00000.parquet"], UNSPLIT, "train-00000.parquet"),
    ],
)
def test_what_is_left_out_is_named(read, tmp_path, scratch, paths, expected, named):
    found = read(paths)
    assert tally(found) == expected
    assert named in " ".join(found.notes)
    assert len(found.images) + found.ignored == len(paths)
    every = [path for path in sorted(paths) if not path.endswith(".parquet")]
    assert [image.path for image in find_images([str(tmp_path)], scratch=scratch)] == every


@pytest.mark.parametrize(
    "names",
    [
        "bus car train",
        "latest testudo train",
        "train_station test_tube",
        "bus train test_tube",
        "train_station train_interior valley",
        "mask no_mask",
        "with_mask without_mask mask_weared_incorrect",
        "mask face",
        "masks hats gloves",
        "valid invalid",
        "pred prey",
        "truth lie",
        "constrain contest",
        "test_positive test_negative",
        "training eating",
        "labels bottles",
        "Ford_GT Ford_Focus",
        "part1 part2",
        "00000 00001",
        "images documents",
    ],
)
@pytest.mark.parametrize("above", ["", "train/"])
def test_ordinary_classes_are_kept(read, names, above):
    found = read([above + path for path in flat(*names.split())])
    assert tally(found) == {(name, None): 2 for name in names.split()}


def test_a_class_called_train_may_have_subfolders(read):
    found = read(flat("train/steam", "train/diesel", "bus", "car"))
    assert tally(found) == {("train", None): 4, ("bus", None): 2, ("car", None): 2}


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (flat("train", "test1"), "look like a split.*CSV table"),
        (flat("train/train", "test1/test1"), "look like a split"),
        (flat("train/images", "valid/images"), "look like a split"),
        (flat("trainA", "trainB", "testA", "testB"), "look like a split"),
        (flat("bus", "car", "train", "test"), "If these are classes, rename"),
        (flat("test", "control"), "may be classes.*--train"),
        (classes("train_station", "test_tube"), "may be classes"),
        (classes("val", "test"), "none is for training"),
        (classes("a/train", "a/test", "b/train", "b/test"), "looks like a data set"),
        (classes("train", "extra"), "looks like a side"),
        (CLEAN + classes("augmented"), "holds those classes again"),
        (CLEAN + classes("train"), "two depths"),
        (flat("images_part_1", "images_part_2"), "shards"),
        (flat("images_001/images", "images_002/images"), "shards"),
        (["a.dcm", "b.dcm", "c.nii"], r"\.dcm \(2\), \.nii \(1\)"),
        (["data/train-0.tfrecord"], "only Parquet and WebDataset"),
        (["data/train-0.parquet"], r"train-0\.parquet count as lost"),
    ],
)
def test_doubtful_layouts_are_refused(read, paths, message):
    with pytest.raises(UserError, match=message):
        read(paths)


@pytest.mark.parametrize(
    ("original", "copy"), [("", "cells"), ("cells", "Cells/cells"), ("cat", "cat/cat")]
)
def test_a_copy_counts_once(tmp_path, scratch, original, copy):
    root = tmp_path / "root"
    make_files(root, classes("cells") if original == "cells" else CLEAN)
    shutil.copytree(root / original, tmp_path / "spare")
    shutil.copytree(tmp_path / "spare", root / copy)
    found = catalogue(str(root), scratch=scratch)
    assert tally(found) == UNSPLIT
    assert "copies" in found.notes[0]


def test_classes_that_agree_only_in_names_and_sizes_are_no_copies(read):
    found = read(flat("cat/left", "cat/right", "dog/left", "dog/right"))
    assert tally(found) == {("cat", None): 4, ("dog", None): 4}


def test_webdataset_shards_are_no_classes(tmp_path, scratch):
    shards = {f"{n:06}.tar": tarred({f"{n}.jpg": b"a", f"{n}.cls": b"0"}) for n in range(2)}
    (tmp_path / "set.zip").write_bytes(zipped(shards))
    with pytest.raises(UserError, match="shards"):
        catalogue(str(tmp_path / "set.zip"), scratch=scratch)
