"""The examples in the docs of 0.3.0 still run. `released/examples.toml` is their frozen copy."""

import json
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import zarr
from scipy.io import loadmat

from llc_dask.formats.model_file import load_model
from tests.support import llc_dask, read_report, write_images

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).with_name("released")
DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = tomllib.loads((RELEASED / "examples.toml").read_text(encoding="utf-8"))


def commands_of(page):
    return "".join(EXAMPLES[page]).replace("\\\n", "").splitlines()


@pytest.fixture
def shell(client, tmp_path, monkeypatch):
    """Runs a command as it is written, in an empty folder, on the shared cluster."""
    monkeypatch.chdir(tmp_path)
    cluster = {"DASK_SCHEDULER_ADDRESS": client.scheduler.address}
    return lambda line: llc_dask(*shlex.split(line.removeprefix("llc-dask ")), env=cluster)


@pytest.mark.parametrize(
    ("page", "language"), [("tutorial", "sh"), ("python", "python"), ("architecture", "python")]
)
def test_the_manuals_examples_are_among_those_that_other_tests_run(page, language):
    today = (DOCS / f"{page}.md").read_text(encoding="utf-8")
    reworded = [code for code in EXAMPLES[page] if f"```{language}\n{code}```" not in today]
    assert not reworded, "Nothing runs these any more, so run them in this file."


def test_the_commands_that_change_settings(shell):
    write_images(Path("photos"), each=3, size=(32, 32))
    *runs, compare = commands_of("settings")
    channels = []
    for command in runs:
        shell(command)
        channels.append(load_model(shlex.split(command)[4]).settings.channels)
    authors, accurate, named, _, _ = channels
    assert [channel.codebook.words for channel in authors.values()] == [256]
    assert accurate["colour"].codebook.words == 512
    assert list(named) == ["sift", "hue"]

    shell(compare)
    assert len(json.loads(Path("versus/comparison.json").read_text())["variants"]) == 4


def test_the_commands_that_export_and_the_changelogs_job(shell):
    write_images(Path("IMAGES"), each=3, size=(32, 32))
    Path("job.toml").write_text(EXAMPLES["jobs"]["changelog"])
    shell("llc-dask run IMAGES --out OUT --job job.toml")
    shutil.copy("OUT/model.npz", "MODEL")
    for command in commands_of("formats"):
        shell(command)

    width, _ = loadmat("B.mat")["B"].shape
    assert width == 48 + 2  # with the position
    shape = 9, load_model("MODEL").embedding.dimension
    assert zarr.open_group("F.zarr", mode="r")["features"].shape == shape
    assert loadmat("F.mat")["features"].shape == shape
    assert not Path("OUT/cache").exists()


def test_the_job_file_of_the_settings(shell):
    write_images(Path("photos"), classes=("ant", "bee"), each=31, size=(16, 16))
    Path("job.toml").write_text(EXAMPLES["jobs"]["settings"])
    shell("llc-dask run photos --job job.toml")  # in place of the file's Windows folder
    assert read_report(Path("runs/photos"))["splits"][0]["train_images"] == 60
