"""A damaged block is made again, and never read as data."""

import shutil

import pytest

from tests.cluster.stagehand import STAGES
from tests.support import computed


def delete(file):
    file.unlink()


def truncate(file):
    file.write_bytes(file.read_bytes()[:-5])


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("damage", [delete, truncate, flip_a_bit])
@pytest.mark.parametrize("part", ["marker", "chunk"])
def test_damage_in_each_stage_is_recomputed(run, reference, tmp_path, damage, part):
    out = shutil.copytree(reference.out, tmp_path / "out")
    damaged = {}
    for stage in STAGES:
        # All of them, since a block is read only to make a later one of its channel.
        blocks = sorted({chunks.parents[1] for chunks in out.glob(f"cache/{stage}/*/*/c")})
        damaged[stage] = len(blocks)
        for block in blocks:
            chunks = [file for file in block.glob("*/c/**/*") if file.is_file()]
            damage(block / "zarr.json" if part == "marker" else min(chunks))

    run(reference.images, out)
    assert {stage: computed(out)[stage] for stage in STAGES} == damaged
    assert (out / "predictions.csv").read_bytes() == reference.predictions
    assert (out / "model.npz").read_bytes() == (reference.out / "model.npz").read_bytes()


def test_a_damaged_block_costs_no_other(run, reference, tmp_path):
    out = shutil.copytree(reference.out, tmp_path / "out")
    for stage in STAGES:
        flip_a_bit(min(out.glob(f"cache/{stage}/*/*/c")).parents[1] / "zarr.json")
    run(reference.images, out)
    assert {stage: computed(out)[stage] for stage in STAGES} == dict.fromkeys(STAGES, 1)
    assert (out / "predictions.csv").read_bytes() == reference.predictions


def test_a_codebook_that_is_damaged_after_it_was_read_costs_nothing(stagehand, reference, tmp_path):
    out = shutil.copytree(reference.out, tmp_path / "out")
    chunk = min(out.glob("cache/codebook/*/words/c/0/0"))
    shutil.rmtree(out / "cache/encode")
    stagehand.choose("encode")
    job = stagehand.run(reference.images, out, "--workers", 1)
    held = stagehand.held(job)
    flip_a_bit(chunk)
    held.release()
    job.finish()
    assert len(stagehand.log(f"read {chunk}")) == 1
    assert (out / "predictions.csv").read_bytes() == reference.predictions
