"""Frames of one 12-bit camera, whose classes differ in brightness alone."""

import numpy as np
import pytest
import tifffile

from llc_dask import LLCClassifier
from llc_dask.formats.model_file import load_model
from tests.support import SMALL, stripes

GAINS = {"dim": 4, "bright": 16}


def frame(name, seed):
    return stripes(0, seed).astype(np.uint16) * GAINS[name]


@pytest.fixture
def frames(tmp_path):
    for number, name in enumerate(GAINS):
        (tmp_path / "frames" / name).mkdir(parents=True)
        for seed in range(10):
            tifffile.imwrite(
                tmp_path / f"frames/{name}/{seed}.tif", frame(name, seed + 10 * number)
            )
    return tmp_path / "frames"


def test_brightness_is_kept_in_the_run_and_for_one_file_later(run, frames, tmp_path):
    assert run(frames, preset="default").accuracy == 1
    assert load_model(tmp_path / "out").embedding.ranges == {"uint16": (0, 4095)}
    classifier = LLCClassifier.load(tmp_path / "out")
    for name in GAINS:
        tifffile.imwrite(tmp_path / "new.tif", frame(name, 99))
        assert classifier.predict([tmp_path / "new.tif"]).tolist() == [name]


def test_a_test_image_does_not_set_the_range(run, frames):
    tested = run(frames).splits[0].test[0].image.path
    tifffile.imwrite(frames / tested, frame("bright", 99) * 16)
    assert run(frames).model.embedding.ranges == {"uint16": (0, 4095)}


def test_the_classifier_keeps_brightness_too():
    names = [*GAINS] * 10
    images = [frame(name, seed) for seed, name in enumerate(names)]
    classifier = LLCClassifier(settings=SMALL).fit(images, names)
    assert classifier.predict([frame(name, 99) for name in GAINS]).tolist() == [*GAINS]


def test_a_note_says_that_pages_were_left_out(run, frames):
    pages = np.stack([frame("dim", seed) for seed in range(90, 96)])
    tifffile.imwrite(frames / "dim/stack.tif", pages, photometric="minisblack")
    (note,) = run(frames).notes
    assert "dim/stack.tif" in note and "page" in note
