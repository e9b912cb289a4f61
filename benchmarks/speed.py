"""The whole speed benchmark: kernels, the job beside its peers, `predict`, and overhead.

    python -m benchmarks.speed CALTECH_101

Needs Debian's libvlfeat-dev, `faiss-cpu`, 3 GB of disk here, and an otherwise idle machine.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measuring import LLC_DASK, Run, measure, print_table, race, run_job
from llc_dask import LLCClassifier

ROUNDS = 3
CLASSES_APART = 5  # in the sample for the usual recipe


def ours(preset: str, folder: Path, scratch: Path) -> Run:
    """From a cold cache."""
    run = run_job(folder, scratch / preset, "--preset", preset, "--train-per-class", 30)
    measure([*LLC_DASK, "clean", scratch / preset])
    return run


def peer(module: str, folder: Path) -> Run:
    usage = measure([sys.executable, "-m", f"benchmarks.{module}", folder])
    return usage, json.loads(usage.output)


def whole_jobs(folder: Path, scratch: Path) -> None:
    jobs = {"`llc`": partial(ours, "llc", folder, scratch)}
    race("all images", jobs | {"the best parts": partial(peer, "best_parts", folder)}, ROUNDS)


def sampled_jobs(folder: Path, scratch: Path) -> None:
    sample = scratch / "sample"
    for one_class in sorted(path for path in folder.iterdir() if path.is_dir())[::CLASSES_APART]:
        shutil.copytree(one_class, sample / one_class.name)
    jobs = {
        "`llc`": partial(ours, "llc", sample, scratch / "sampled"),
        "the usual recipe": partial(peer, "usual_recipe", sample),
    }
    race(f"one class in {CLASSES_APART}", jobs, rounds=1)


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


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=".") as name:
        scratch = Path(name)
        # This compiles the kernels.
        run_job(Path("digits"), scratch / "warm-up", "--preset", "llc", "--train-per-class", 5)
        whole_jobs(folder, scratch)
        sampled_jobs(folder, scratch)
        predictions(folder, scratch / "llc/model.npz")
    for module in ("kernels", "overhead"):
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", folder], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
