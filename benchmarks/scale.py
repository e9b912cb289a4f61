"""Work, span, memory and disk of large jobs.

    python -m benchmarks.scale mnist MNIST            # its folder or archive, at default settings
    python -m benchmarks.scale caltech256 CALTECH_101 # 257 classes of crops and mirrors
    python -m benchmarks.scale million MNIST_FOLDER   # 100,000 and 1,000,000 turned digits
    python -m benchmarks.scale classes CALTECH_101    # 1,000 and 4,000 classes of 3 images
    python -m benchmarks.scale tasks .                # what Dask's scheduler spends on a task

The first two train once more as a single stream. `million` needs 25 GB of disk here.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.made_sets import classes_in, divided, turn_and_shrink, write_set
from benchmarks.measuring import folder_bytes, print_table, run_job
from llc_dask.cluster.connection import cluster_for
from llc_dask.cluster.graph import Graph
from llc_dask.cluster.on_cluster import open_workers
from llc_dask.commands.preloading import TASK_MODULES
from llc_dask.progress import Progress

STAGES = ["catalogue", "describe", "split", "codebook", "encode", "train", "evaluate"]
COLUMNS = ["job", "images", "seconds", *STAGES, "work", "span", "work ÷ span", "accuracy", "passes"]
COLUMNS += ["objective", "gap", "client, GB", "largest worker, GB", "disk, GB", "report.json, MB"]


def run(name: str, images: Path, out: Path, *options: object) -> dict:
    usage, report = run_job(images, out, *options)
    work, span, svm = report["work_seconds"], report["span_seconds"], report["splits"][0]["svm"]
    row = [name, report["images"]["used"], usage.seconds, *map(report["stages"].get, STAGES)]
    row += [work, span, work / span, f"{report['mean_class_accuracy']:.2%}", len(svm["gap"])]
    row += [svm["objective"][-1], f"{svm['gap'][-1]:.1%}"]
    row += [size / 1e9 for size in (usage.client_bytes, usage.worker_bytes, folder_bytes(out))]
    print_table(COLUMNS, [[*row, (out / "report.json").stat().st_size / 1e6]])
    print(f"The calibration error is {report['calibration_error']:.3f}.")
    print_table(["stage", "work", "span"], [(k, *v) for k, v in report["work_and_span"].items()])
    return report


def beside_a_single_stream(name: str, images: Path, out: Path, *options: object) -> None:
    spread = run(name, images, out, *options)
    single = run("… as a single stream", images, out, *options, "--set", "svm.shards=1")
    ratio = spread["work_and_span"]["train"][0] / single["work_and_span"]["train"][0]
    print(f"Training in rounds is {ratio:.2f} times the work of a single stream.")


def mnist(source: Path, scratch: Path) -> None:
    beside_a_single_stream("MNIST", source, scratch / "out")


def caltech256(source: Path, scratch: Path) -> None:
    images = write_set(divided(classes_in(source), 257), 30_607, scratch / "images")
    options = "--preset", "llc", "--train-per-class", 60, "--set", "codebook.words=4096"
    beside_a_single_stream("Caltech-256's shape", images, scratch / "out", *options)


def million(source: Path, scratch: Path) -> None:
    for count in (100_000, 1_000_000):
        folder = scratch / str(count)
        images = write_set(classes_in(source / "train"), count, folder / "images", turn_and_shrink)
        run("turned digits", images, folder / "out", "--preset", "fast")
        shutil.rmtree(folder)


def classes(source: Path, scratch: Path) -> None:
    originals = [[path] for its in classes_in(source) for path in its]
    for count in (1000, 4000):
        images = write_set(originals[::2][:count], 3 * count, scratch / f"images-{count}")
        run(f"{count:,} classes", images, scratch / str(count), "--preset", "fast")


def tasks(source: Path, scratch: Path) -> None:
    with (
        cluster_for(2, None, preload=TASK_MODULES) as connect,
        open_workers(connect(), None, Progress(quiet=True)) as workers,
    ):
        workers.expect(())
        graph, count = Graph(workers), 10_000
        total = graph.total([graph.add(list, [number]) for number in range(count)])
        for name, work, made in (
            ("in a graph", lambda: graph.compute([total]), count * 4 // 3),
            ("whose result is fetched", lambda: workers.map(abs, range(count)), count),
        ):
            started = time.process_time()  # of the client, and the scheduler within it
            work()
            print(f"A task {name}: {1000 * (time.process_time() - started) / made:.2f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mnist, caltech256, million, classes, tasks)}
    with tempfile.TemporaryDirectory(dir=".") as name:
        parts[sys.argv[1]](Path(sys.argv[2]), Path(name))
