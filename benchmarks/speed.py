"""Whole jobs beside their peers, each from a cold cache, and `predict` of one image.

    python -m benchmarks.speed CALTECH_101 [best_parts] [fisher] [usual] [predict] [--rounds N]

Needs Debian's libvlfeat-dev, `faiss-cpu`, 3 GB of disk here, and an otherwise idle machine.
Start it through `benchmarks/as-avx2` to measure a CPU that has VNNI as one that has not.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measuring import LLC_DASK, Run, measure, print_cpu, print_table, race, run_job
from llc_dask import LLCClassifier

CLASSES_APART = 5  # in the sample for the slowest peer
# Our preset, each peer's module and arguments by its name, and whether they run on the sample.
BEST_PARTS = {"the best parts": ["best_parts"], "… with faiss's IVF index": ["best_parts", "ivf"]}
RACES = {
    "best_parts": ("llc", BEST_PARTS, False),
    "fisher": ("default", {"VLFeat's Fisher vectors": ["fisher"]}, False),
    "usual": ("llc", {"the usual recipe": ["usual_recipe"]}, True),
}


def ours(preset: str, folder: Path, scratch: Path) -> Run:
    run = run_job(folder, scratch / preset, "--preset", preset, "--train-per-class", 30)
    measure([*LLC_DASK, "clean", scratch / preset])
    return run


def peer(folder: Path, module: str, *arguments: str) -> Run:
    usage = measure([sys.executable, "-m", f"benchmarks.peers.{module}", folder, *arguments])
    return usage, json.loads(usage.output)


def predictions(folder: Path, model: Path) -> None:
    paths = sorted(folder.glob("*/*.jpg"))[::100]
    shell = [measure([*LLC_DASK, "predict", model, path]).seconds for path in paths[:5]]
    classifier, running = LLCClassifier.load(model), []
    for path in paths:
        started = time.perf_counter()
        classifier.predict([path])
        running.append(time.perf_counter() - started)
    version = [measure([*LLC_DASK, flag]).seconds for flag in ["--help", "--version"] * 3]
    rows = {
        "`predict` from the shell": shell,
        "`predict` in a running process": running,
        "`--help` and `--version`": version,
    }
    print_table(
        ["one image", "median, ms"], [(k, 1000 * statistics.median(v)) for k, v in rows.items()]
    )


def main(folder: Path, wanted: list[str], rounds: int, scratch: Path) -> None:
    print_cpu()
    for preset in ("llc", "default"):  # this compiles the kernels
        run_job("digits", scratch / "warm-up", "--preset", preset, "--train-per-class", 5)
    sample = scratch / "one class in five"
    for one_class in sorted(path for path in folder.iterdir() if path.is_dir())[::CLASSES_APART]:
        shutil.copytree(one_class, sample / one_class.name)
    for preset, peers, is_sampled in (RACES[one] for one in wanted if one in RACES):
        images = sample if is_sampled else folder
        jobs = {f"`{preset}`": partial(ours, preset, images, scratch)}
        jobs |= {name: partial(peer, images, *words) for name, words in peers.items()}
        race(images.name, jobs, rounds)
    if "predict" in wanted:
        run_job(
            folder,
            scratch / "model",
            "--train-per-class",
            3,
            "--test-per-class",
            1,
            "--set",
            "cache.descriptors=recompute",
        )
        predictions(folder, scratch / "model/model.npz")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", type=Path)
    parser.add_argument("wanted", nargs="*", default=[*RACES, "predict"])
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as name:
        main(given.images, given.wanted, given.rounds, Path(name))
