"""How time, memory and disk grow, on data sets made from Caltech-101's files.

    python -m benchmarks.scale CALTECH_101 [workers] [tenfold] [caltech256]

The made-up sets repeat pictures in files of different bytes, so their accuracy means nothing.
`tenfold` needs 25 GB of disk here, and `caltech256` 17 GB.
"""

import multiprocessing
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measuring import folder_bytes, print_table, run_job

STAGES = ["describe", "codebook", "encode", "train", "evaluate"]


def write_copies(classes: dict[str, list[Path]], target: Path) -> Path:
    """Decoders ignore what follows a JPEG's end, so a suffix makes each file distinct."""
    for name, paths in classes.items():
        (target / name).mkdir(parents=True)
        for number, path in enumerate(paths):
            content = path.read_bytes() + f"{name}/{number}".encode()
            (target / name / f"{number:05}.jpg").write_bytes(content)
    return target


def caltech256_shape(classes: dict[str, list[Path]]) -> dict[str, list[Path]]:
    """257 classes of 30,607 files. Each repeats its own part of a Caltech-101 class."""
    sources = list(classes.values())
    made = {}
    for number, rows in enumerate(np.array_split(np.arange(30_607), 257)):
        part, source = divmod(number, len(sources))
        paths = sources[source][part::3]
        made[f"{number:03}"] = [paths[n % len(paths)] for n in range(len(rows))]
    return made


def multiply(_: int) -> float:
    threadpool_limits(1)
    matrix, started = np.ones((256, 256), np.float32), time.perf_counter()
    for _ in range(8000):
        matrix @ matrix
    return time.perf_counter() - started


def machine_speedup() -> float:
    """What two independent busy processes gain over one here: the ceiling for any job."""
    with multiprocessing.Pool(2) as pool:
        return 2 * pool.map(multiply, [0])[0] / max(pool.map(multiply, [0, 1], 1))


def main(folder: Path, scratch: Path, wanted: list[str]) -> None:
    classes = {one.name: sorted(one.glob("*.jpg")) for one in sorted(folder.iterdir())}
    rows = []

    def run(name: str, images: Path, *options: object) -> None:
        usage, report = run_job(images, scratch / "out", "--preset", "llc", *options)
        sizes = usage.largest_bytes, usage.client_bytes, folder_bytes(scratch / "out")
        seconds = [report["stages"][stage] for stage in STAGES]
        rows.append(
            [name, report["images"]["used"], usage.seconds, *seconds, *(s / 1e9 for s in sizes)]
        )
        print(rows[-1], file=sys.stderr)
        shutil.rmtree(scratch / "out")

    if "workers" in wanted:
        print(f"Two processes multiply matrices {machine_speedup():.2f} times as fast as one.\n")
        run("Caltech-101, 1 worker", folder, "--train-per-class", 30, "--workers", 1)
    if {"workers", "tenfold"} & set(wanted):
        run("Caltech-101, 2 workers", folder, "--train-per-class", 30, "--workers", 2)
    if "tenfold" in wanted:
        images = write_copies(
            {name: paths * 10 for name, paths in classes.items()}, scratch / "ten"
        )
        run("ten times as many", images, "--train-per-class", 300, "--workers", 2)
    if "caltech256" in wanted:
        images = write_copies(caltech256_shape(classes), scratch / "256")
        options = "--train-per-class", 60, "--set", "codebook.words=4096", "--workers", 2
        run("Caltech-256's shape", images, *options)
    print_table(
        ["job", "images", "seconds", *STAGES, "largest, GB", "client, GB", "disk, GB"], rows
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as name:
        main(Path(sys.argv[1]), Path(name), sys.argv[2:] or ["workers", "tenfold", "caltech256"])
