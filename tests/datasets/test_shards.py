"""Parquet and WebDataset's tars."""

import shutil
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from llc_dask.datasets.catalogue import catalogue
from llc_dask.datasets.files import read_images
from llc_dask.errors import UserError
from llc_dask.storage import remote
from llc_dask.storage.location import Location
from tests.shards import examples_in, write_parquet, write_tar

CLASSES = ["cat", "ant", "bee"]
WRITERS = {
    "parquet": lambda path, some: write_parquet(path.with_suffix(".parquet"), some, CLASSES),
    "cls": lambda path, some: write_tar(path.with_suffix(".tar"), some),
    "json": lambda path, some: write_tar(path.with_suffix(".tar"), some, "json"),
}
every_kind = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def contents(images):
    return Counter(zip(read_images(images), (image.label for image in images), strict=True))


def as_given(examples):
    return Counter((data, label) for _, data, label in examples)


@every_kind
def test_each_image_keeps_its_bytes_class_and_side(write, images, tmp_path, scratch):
    examples = examples_in(images)
    for number, name in enumerate(
        ["train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"]
    ):
        write(tmp_path / "set/data" / name, examples[number::3])
    (tmp_path / "set/README.md").write_text("A data set.")
    found = catalogue(str(tmp_path / "set"), scratch=scratch).images
    assert contents([i for i in found if i.side == "test"]) == as_given(examples[2::3])
    assert contents([i for i in found if i.side == "train"]) == as_given(
        examples[::3] + examples[1::3]
    )
    assert len({image.path for image in found}) == 36


@every_kind
def test_one_shard_can_be_given_alone(write, images, tmp_path, scratch):
    shard = write(tmp_path / "all", examples := examples_in(images))
    assert contents(catalogue(str(shard), scratch=scratch).images) == as_given(examples)


@every_kind
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_shard_is_named_and_its_images_are_lost(write, kept, images, tmp_path, scratch):
    examples = examples_in(images)
    shards = [write(tmp_path / f"set/shard-{n}", examples[n::3]) for n in range(3)]
    data = shards[1].read_bytes()
    shards[1].write_bytes(data[: int(kept * len(data)) + 100 * bool(kept)])
    found = catalogue(str(tmp_path / "set"), scratch=scratch)
    assert contents(found.images) == as_given(examples[::3] + examples[2::3])
    assert len(found.lost) == 12 and all(shards[1].name in image.problem for image in found.lost)


def test_a_job_stops_when_a_third_is_lost(images, tmp_path, run):
    shards = [write_tar(tmp_path / f"set/{n}.tar", examples_in(images)[n::3]) for n in range(3)]
    shards[0].write_bytes(shards[0].read_bytes()[:5000])
    with pytest.raises(UserError, match=r"0\.tar is damaged"):
        run(tmp_path / "set")
    assert run(tmp_path / "set", allow_lost_images=True).score > 0.8


def test_a_withheld_class_is_no_class(images, tmp_path, scratch):
    examples = examples_in(images)
    write_parquet(tmp_path / "set/train.parquet", examples[::2], CLASSES)
    write_parquet(
        tmp_path / "set/test.parquet", [(*one[:2], "") for one in examples[1::2]], CLASSES
    )
    assert contents(catalogue(str(tmp_path / "set"), scratch=scratch).images) == as_given(
        examples[::2]
    )


def test_unlabelled_shards_are_classes_only_if_they_are_named(images, tmp_path, scratch):
    for number, name in enumerate(CLASSES):
        shutil.make_archive(tmp_path / f"named/{name}", "tar", images / name)
        shutil.make_archive(tmp_path / f"numbered/{number:04}", "tar", images / name)
    found = catalogue(str(tmp_path / "named"), scratch=scratch).images
    assert contents(found) == as_given(examples_in(images))
    with pytest.raises(UserError, match=r"\*\.tar.*label"):
        catalogue(str(tmp_path / "numbered"), scratch=scratch)


def test_labels_in_a_parquet_table(images, scratch):
    paths = [path.relative_to(images).as_posix() for path in sorted(images.glob("*/*"))]
    labels = [number % 2 for number in range(len(paths))]
    pq.write_table(pa.table({"path": paths, "label": labels}), images / "labels.parquet")
    found = catalogue(str(images / "labels.parquet"), scratch=scratch).images
    assert {image.path: int(image.label) for image in found} == dict(
        zip(paths, labels, strict=True)
    )


@every_kind
def test_requests_are_few_in_a_bucket(write, images, tmp_path, bucket, minio_server, monkeypatch):
    write(tmp_path / "set/train-0", examples := examples_in(images))
    url = minio_server.upload(tmp_path / "set", f"{bucket}/set")
    found = catalogue(url, scratch=Location.of(f"{bucket}/cache")).images
    requests, request = [], remote.request
    monkeypatch.setattr(remote, "request", lambda *its: requests.append(its) or request(*its))
    assert contents(found) == as_given(examples)
    assert len(requests) == 1
