"""`predict --out` and `encode` as batch jobs."""

import shutil
import signal

import numpy as np
import pytest
import zarr

from llc_dask.formats.model_file import load_model
from tests.cluster.stagehand import PLACES, wait_for
from tests.shards import examples_in, write_tar
from tests.support import COMMAND, command, features_of, llc_dask, without_origin, write_images


@pytest.mark.parametrize(
    ("verb", "name", "stage", "blocks"),
    [("predict", "p.csv", "evaluate", 4), ("encode", "f.zarr", "encode", 4 * 3)],  # 3 channels
)
def test_workers_write_and_a_killed_job_resumes(
    stagehand, reference, tmp_path, verb, name, stage, blocks
):
    images, out = write_images(tmp_path / "images", each=40), tmp_path / "results" / name
    (images / "bee/005.png").write_text("spoilt")
    arguments = *COMMAND, verb, reference.out, images, "--out", out, "--workers", 1
    marker = rf"write .*/{stage}/\w+/zarr\.json"

    stagehand.choose_pattern(marker, after=2)
    first = stagehand.start(*arguments)
    held = stagehand.held(first)
    first.kill()
    first.finish(-signal.SIGKILL)
    held.release()
    assert not out.exists()
    second = stagehand.start(*arguments)
    second.finish(1)

    assert not stagehand.redone()
    writers = [pid for pid, _ in stagehand.log(marker) + stagehand.log(r"write .*/features/c/.*")]
    assert len(stagehand.log(marker)) == blocks and not {first.pid, second.pid} & set(writers)
    assert list(out.parent.iterdir()) == [out]
    if verb == "predict":
        printed = llc_dask("predict", reference.out, images, expect=1).stdout
        assert without_origin(out.read_text()) == printed
        assert {pid for pid, _ in stagehand.log(r"write .*/table")}.isdisjoint([second.pid])
    else:
        group, embedding = zarr.open_group(out, mode="r"), load_model(reference.out).embedding
        expected = features_of(embedding, [images / p for p in group["paths"][:]])
        assert len(expected) == 119
        np.testing.assert_allclose(group["features"][:], expected, atol=1e-6)


def test_predict_replaces_only_its_own_table(reference, tmp_path):
    (tmp_path / "mine.csv").write_text("path,label\n")
    arguments = "predict", reference.out, reference.images / "bee", "--out"
    assert "did not write it" in llc_dask(*arguments, tmp_path / "mine.csv", expect=2).stderr
    for top in (1, 2):
        llc_dask(*arguments, tmp_path / "ours.csv", "--top", top)
    assert len((tmp_path / "ours.csv").read_text().splitlines()) == 1 + 2 * 12


def test_a_worker_unpacks_an_archive(stagehand, reference, tmp_path):
    archive = shutil.make_archive(tmp_path / "images", "zip", reference.images)
    job = stagehand.run(archive, tmp_path / "out", "--workers", 1)
    job.finish()
    writers = [pid for pid, _ in stagehand.log(r"write .*/unpacked-.*")]
    assert len(writers) == 2 and job.pid not in writers
    assert (tmp_path / "out/predictions.csv").read_bytes() == reference.predictions


def test_a_second_encode_waits_for_the_first(stagehand, reference, tmp_path):
    out = tmp_path / "f.zarr"
    encode = *COMMAND, "encode", reference.out, "--out", out
    stagehand.choose_pattern(r"move .*/features/c/.*", after=0)
    first = stagehand.start(*encode, reference.images)
    held = stagehand.held(first)
    second = stagehand.start(*encode, reference.images / "bee")
    wait_for(lambda: "Waiting for another command" in second.output())
    held.release()
    first.finish()
    second.finish()
    features = zarr.open_group(out, mode="r")["features"][:]
    assert np.linalg.norm(features, axis=1) == pytest.approx([1] * 12, abs=1e-3)
    assert not (tmp_path / "f.zarr.partial").exists()


@pytest.mark.parametrize(
    "place", [r"write .*/rows/\w+/zarr\.json", "write .*/table", "move .*/table.*"]
)
def test_a_killed_update_leaves_the_table_whole_and_resumes(
    stagehand, reference, images, tmp_path, place
):
    arguments, out = ("predict", reference.out, images, "--out"), tmp_path / "p.parquet"
    command(*arguments, out)
    before = out.read_bytes()
    write_images(images, each=2, first=50)
    stagehand.choose_pattern(place, after=0)
    first = stagehand.start(*COMMAND, *arguments, out, "--update")
    stagehand.held(first).kill()
    first.finish(-signal.SIGKILL)
    assert out.read_bytes() == before
    stagehand.start(*COMMAND, *arguments, out, "--update").finish()
    command(*arguments, tmp_path / "fresh.parquet")
    assert out.read_bytes() == (tmp_path / "fresh.parquet").read_bytes() != before
    assert not stagehand.redone() and not (tmp_path / "p.parquet.partial").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "place", [r"write .*/manifest\.json", PLACES["encode"][0], PLACES["replace"][0]]
)
def test_workers_read_shards_and_a_killed_evaluate_resumes(stagehand, reference, tmp_path, place):
    for number in range(3):
        write_tar(tmp_path / f"set/{number}.tar", examples_in(reference.images)[number::3])
    arguments = "evaluate", reference.out, tmp_path / "set", "--workers", 1, "--out"
    stagehand.choose_pattern(place, after=1)
    first = stagehand.start(*COMMAND, *arguments, tmp_path / "out")
    held = stagehand.held(first)
    first.kill()
    first.finish(-signal.SIGKILL)
    held.release()
    second = stagehand.start(*COMMAND, *arguments, tmp_path / "out")
    second.finish()
    llc_dask(*arguments, tmp_path / "fresh")
    ours, fresh = ((tmp_path / name / "predictions.csv").read_text() for name in ("out", "fresh"))
    assert ours == fresh and len(ours.splitlines()) == 37 and not stagehand.redone()
    unpackers = {pid for pid, _ in stagehand.log(r"write .*\.pack")}
    assert unpackers and unpackers.isdisjoint([first.pid, second.pid])
