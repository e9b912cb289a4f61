"""The whole speed benchmark: kernels, the job beside the best parts, `predict`, and overhead.

    python -m benchmarks.speed CALTECH_101

Needs Debian's libvlfeat-dev, `faiss-cpu`, 5 GB of disk here, and an otherwise idle machine.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import LLC_DASK, measure, print_table, run_job
from llc_dask import LLCClassifier

STAGES = ["describe", "codebook", "encode", "train"]


def whole_jobs(folder: Path, scratch: Path) -> None:
    runs = {}
    for preset in ("default", "fast"):
        options = "--preset", preset, "--train-per-class", 30
        runs[f"llc-dask, `{preset}`"] = run_job(folder, scratch / preset, *options)
        measure([*LLC_DASK, "clean", scratch / preset])
    usage = measure([sys.executable, "-m", "benchmarks.best_parts", folder])
    runs["the best parts"] = usage, json.loads(usage.output)
    ours = runs["llc-dask, `default`"][0].seconds
    print_table(
        ["whole job", "seconds", "÷ default", *STAGES, "accuracy", "largest process, GB"],
        [
            (
                name,
                usage.seconds,
                usage.seconds / ours,
                *(report["stages"][stage] for stage in STAGES),
                f"{report['mean_class_accuracy']:.1%}",
                usage.largest_bytes / 1e9,
            )
            for name, (usage, report) in runs.items()
        ],
    )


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
        run_job(Path("digits"), scratch / "warm-up", "--train-per-class", 5)  # compiles the kernels
        whole_jobs(folder, scratch)
        predictions(folder, scratch / "default/model.npz")
    for module in ("kernels", "overhead"):
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", folder], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
