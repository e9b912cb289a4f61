import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

import llc_dask
from tests.cluster.stagehand import Stagehand
from tests.support import SMALL_DEFAULT_JOB, write_images


@dataclass
class Reference:
    """An undisturbed local run."""

    images: Path
    out: Path
    predictions: bytes


@pytest.fixture(scope="session")
def reference(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    images, out = write_images(folder / "images"), folder / "out"
    llc_dask.run(images, out, client=client, quiet=True, **SMALL_DEFAULT_JOB)
    return Reference(images, out, (out / "predictions.csv").read_bytes())


@pytest.fixture
def run(run):
    """With the preset of the `reference`."""
    return partial(run, preset="default")


@pytest.fixture
def stagehand(tmp_path):
    if os.name == "nt":
        pytest.skip("needs POSIX sessions and signals")
    stagehand = Stagehand(tmp_path / "stagehand")
    yield stagehand
    stagehand.close()
