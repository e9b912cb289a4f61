"""Files that go, or are withheld, for a while."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import COMMAND, table, without_log


@contextmanager
def withheld(client, name):
    """Workers may not read files of this name, though nothing about the files changes."""

    def withhold():
        from llc_dask.storage import local

        def read(path):
            if path.endswith(name):
                raise PermissionError
            return local.usual_read(path)

        local.usual_read, local.read = local.read, read

    def restore():
        from llc_dask.storage import local

        local.read = local.usual_read

    client.run(withhold)
    try:
        yield
    finally:
        client.run(restore)


def test_no_permission_is_not_remembered(run, client, reference, tmp_path):
    with withheld(client, "005.png"):
        skipped = run(reference.images).skipped
    assert [reason for _, reason in skipped] == ["no permission to read the file"] * 3
    assert run(reference.images).skipped == []
    assert (tmp_path / "out/predictions.csv").read_bytes() == reference.predictions


def test_images_removed_after_describe_cost_only_their_pictures(stagehand, reference, tmp_path):
    images, out = shutil.copytree(reference.images, tmp_path / "images"), tmp_path / "out"
    stagehand.choose("train")
    job = stagehand.run(images, out, "--workers", 1)
    held = stagehand.held(job)
    shutil.rmtree(images / "bee")
    held.release()
    job.finish()
    assert (out / "predictions.csv").read_bytes() == reference.predictions
    assert (out / "model.npz").exists()
    assert not (out / "cache/report").exists()


def test_an_image_removed_during_predict_gets_an_error_row(stagehand, reference, tmp_path):
    images = shutil.copytree(reference.images / "bee", tmp_path / "images")
    stagehand.choose(f"read {images}/003.png")
    job = stagehand.start(*COMMAND, "predict", reference.out, images)
    held = stagehand.held(job)
    (images / "003.png").unlink()
    held.release()
    printed, _, last_line = job.finish(1).rstrip().rpartition("\n")
    rows = table(without_log(printed))
    assert last_line.startswith("Error: 1 of 12 images could not be read")
    assert [row["error"] for row in rows] == [""] * 3 + ["no such file"] + [""] * 8


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_output_is_told(reference):
    with open("/dev/full", "wb") as full:
        command = [*COMMAND, "predict", reference.out, reference.images / "bee"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "Error: No space left on device.\n")
