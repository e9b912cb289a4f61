"""Small image sets, and the command as a user runs it."""

import csv
import io
import json
import os
import re
import subprocess
import sys

import numpy as np
from click.testing import CliRunner
from PIL import Image

from llc_dask import LLCEncoder
from llc_dask.cli import program
from llc_dask.storage.location import Location
from llc_dask.storage.outputs import open_output

SMALL = {"codebook.words": 32, "codebook.sample": 4000}
# Most tests are not about the channels, and the paper's one is the quickest.
SMALL_JOB = {"preset": "llc", "set": SMALL}
# Faults must strike the default's several channels, some of which cache only their pixels.
SMALL_DEFAULT_JOB = {"preset": "default", "set": SMALL}
SMALL_DEFAULT_FLAGS = [f"--set={key}={value}" for key, value in SMALL.items()]
SMALL_FLAGS = ["--preset=llc", *SMALL_DEFAULT_FLAGS]
TIME = re.compile(r"(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d{4} ")
COMMAND = [sys.executable, "-m", "llc_dask"]


def stripes(kind, seed, size=(48, 56)):
    """A noisy grey image of stripes, whose direction is its class."""
    random = np.random.default_rng([kind, seed])
    y, x = np.indices(size)
    angle = 1.1 * kind + random.normal(0, 0.15)
    wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) * random.uniform(0.4, 0.8) + seed)
    return (128 + 70 * wave + random.normal(0, 20, size)).clip(0, 255).astype(np.uint8)


def write_images(root, classes=("ant", "bee", "cat"), each=12, size=(48, 56), first=0):
    for kind, name in enumerate(classes):
        (root / name).mkdir(parents=True, exist_ok=True)
        for seed in range(first, first + each):
            Image.fromarray(stripes(kind, seed, size)).save(root / name / f"{seed:03}.png")
    return root


def llc_dask(*arguments, expect=0, env=None, cwd=None):
    """Run the command, and check its exit status. `log` is its `stderr` with the lines' times."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="surrogateescape",
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=600,
    )
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    done.log, done.stderr = done.stderr, TIME.sub("", done.stderr)
    return done


def command(*arguments):
    """The same in this process, which is quicker. Returns what it printed."""
    result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def features_of(embedding, images):
    """Of paths, files' bytes or arrays."""
    encoder = LLCEncoder()
    encoder.embedding_ = embedding
    return encoder.transform(images)


def scores_of(model, image):
    return model.classifier.scores(features_of(model.embedding, [image]))[0]


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def without_log(output):
    """Of a command whose two streams were joined."""
    return "".join(line for line in output.splitlines(keepends=True) if not TIME.match(line))


def without_origin(text):
    """A file of `predict` as it would be printed: without the model, its date and the stamp."""
    return "".join(line.rsplit(",", 3)[0] + "\n" for line in text.splitlines())


def read_report(out):
    return json.loads((out / "report.json").read_text())


def computed(out):
    """How many blocks each stage of the last run computed."""
    return {stage["name"]: stage["computed"] for stage in read_report(out)["stages"]}


def publish(folder, files):
    with open_output(Location.of(folder), files, print) as output:
        output.publish(files)
