"""Whether probabilities, suspects, copies and intervals can be believed, at default settings.

    python -m benchmarks.trust probabilities|rare|swaps|copies SET...
    python -m benchmarks.trust frames PHOTOGRAPH
    python -m benchmarks.trust intervals

A SET has `train/` and `test/`. For `swaps` and `copies`, any folder of class folders will do.
"""

import csv
import io
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.stats import binom

from benchmarks.measuring import LLC_DASK, measure, print_table, run_job
from llc_dask import stages
from llc_dask.cluster.workers import Threads
from llc_dask.datasets.files import has_image_suffix
from llc_dask.evaluation.intervals import Answers
from llc_dask.evaluation.rankings import Rankings
from llc_dask.storage.location import Location
from llc_dask.storage.tables import csv_bytes
from llc_dask.svm.out_of_fold import mean_class_accuracy

PLANTED = 300
PLANTED_COLUMNS = ["half the size", "quality 60", "WebP", "others taken for copies", "seconds"]


def images_in(folder: Path) -> list[Path]:
    return sorted(path.resolve() for path in folder.rglob("*") if has_image_suffix(path.name))


def rows_of(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(text)))


def probabilities(scratch: Path, *sets: Path) -> None:
    rows = []
    for folder in sets:
        _, report = run_job(folder, scratch / folder.name)
        sure = next(row for row in report["coverage"] if row["min_probability"] == 0.9)
        shares = (
            report["mean_class_accuracy"],
            *report["interval"],
            sure["answered"],
            sure["accuracy"],
        )
        copies, error = report["duplicates"]["copies"], f"{report['calibration_error']:.3f}"
        rows.append([folder.name, error, *(f"{share:.1%}" for share in shares), copies])
    print_table(["set", "error", "accuracy", "from", "to", "at 0.9", "right", "copies"], rows)


def rare(scratch: Path, *sets: Path) -> None:
    """Classes keep in turn all, a third and a tenth of their training images."""
    rows = []
    for folder in sets:
        table = [(path, path.parent.name, "test") for path in images_in(folder / "test")]
        for number, its in enumerate(sorted((folder / "train").iterdir())):
            paths = np.random.default_rng(number).permutation(images_in(its))
            kept = paths[: round(len(paths) / (1, 3, 10)[number % 3])]
            table += [(path, its.name, "train") for path in kept]
        (source := scratch / f"{folder.name}.csv").write_bytes(
            csv_bytes(["path", "label", "split"], table)
        )
        _, report = run_job(source, out := scratch / folder.name)
        stored, offsets = np.load(out / "scores.npz"), report["splits"][0]["svm"]["offsets"]
        without = mean_class_accuracy((stored["scores"] - offsets).argmax(1), stored["labels"])
        rows.append([folder.name, 100 * without, 100 * report["mean_class_accuracy"]])
    means = np.mean([row[1:] for row in rows], axis=0)
    print_table(["set", "without offsets", "with them"], [*rows, ["mean", *means]])


def swaps(scratch: Path, *sets: Path) -> None:
    rows, random = [], np.random.default_rng(0)
    for folder in sets:
        labels = {path: path.parent.name for path in images_in(folder)}
        classes, count = sorted(set(labels.values())), len(labels)
        swapped = random.permutation(list(labels))[: count // 20]
        for path in swapped:
            labels[path] = random.choice([name for name in classes if name != labels[path]])
        (scratch / "labels.csv").write_bytes(csv_bytes(["path", "label"], labels.items()))
        measure([*LLC_DASK, "audit", scratch / "labels.csv", "--out", scratch / folder.name])
        suspects = rows_of((scratch / folder.name / "suspects.csv").read_text())[: count // 10]
        found = set(swapped) & {Path(row["path"]) for row in suspects}
        rows.append([folder.name, len(swapped), f"{len(found) / len(swapped):.1%}"])
    print_table(["set", "swapped", "among the first tenth"], rows)


def copy_of(data: bytes, kind: int) -> bytes:
    """At half the size, at JPEG quality 60, or in another format."""
    image, file = Image.open(io.BytesIO(data)), io.BytesIO()
    if kind == 0:
        image.resize((image.width // 2, image.height // 2)).save(file, "JPEG")
    else:
        image.save(file, *(["JPEG"] if kind == 1 else ["WEBP"]), quality=60 if kind == 1 else 80)
    return file.getvalue()


def copies_in(folder: Path, cache: Location) -> tuple[Sequence[Sequence[str]], float]:
    """The sets of copies that a job finds in class folders, and the seconds that it takes."""
    with Threads().as_current():
        images = stages.read_images(folder, cache)
        descriptors = stages.describe(images, cache, "llc", {"cache.descriptors": "recompute"})
        started = time.perf_counter()
        return stages.group_copies(descriptors).relations.copies, time.perf_counter() - started


def planted(scratch: Path, files: Iterable[tuple[str, bytes]]) -> list:
    """A row of `PLANTED_COLUMNS`, from pairs of a class and a file."""
    labels = {data: label for label, data in files}
    originals, count = list(labels), len(labels)
    sources = np.random.default_rng(0).permutation(count)[:PLANTED].tolist()
    planted = [copy_of(originals[source], n % 3) for n, source in enumerate(sources)]
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        pairs = zip([*range(count), *sources], originals + planted, strict=True)
        for number, (source, data) in enumerate(pairs):
            (folder := Path(name, "images", labels[originals[source]])).mkdir(0o700, True, True)
            (folder / f"{number}.jpg").write_bytes(data)
        paths, seconds = copies_in(Path(name, "images"), Location.of(name) / "cache")
    sets = [sorted(int(Path(path).stem) for path in its) for its in paths]
    first = {member: members[0] for members in sets for member in members}
    found = [first.get(source, -1) == first.get(count + n) for n, source in enumerate(sources)]
    others = sum(member != head and member < count for member, head in first.items())
    shares = (f"{np.mean(found[kind::3]):.0%}" for kind in range(3))
    return [*shares, f"{others} of {count:,}", seconds]


def copies(scratch: Path, *sets: Path) -> None:
    files = ([(p.parent.name, p.read_bytes()) for p in images_in(folder)] for folder in sets)
    rows = [[folder.name, *planted(scratch, its)] for folder, its in zip(sets, files, strict=True)]
    print_table(["set", *PLANTED_COLUMNS], rows)


def frames(scratch: Path, photograph: Path) -> None:
    """A fixed camera. Half of the frames differ only in their noise, and half have a spot."""
    scene, random = (
        Image.open(photograph).convert("RGB").resize((320, 240)),
        np.random.default_rng(0),
    )

    def frame(number: int) -> tuple[str, bytes]:
        image, (x, y) = scene.copy(), random.integers((20, 20), (280, 200)).tolist()
        if number % 2:
            ImageDraw.Draw(image).ellipse([x, y, x + 20, y + 20], "black")
        noisy = image + 3 * random.standard_normal((240, 320, 1), np.float32)
        Image.fromarray(noisy.clip(0, 255).astype("u1")).save(
            file := io.BytesIO(), "JPEG", quality=90
        )
        return "ab"[number % 2], file.getvalue()

    rows = [[n, *planted(scratch, map(frame, range(n)))] for n in (2_500, 10_000, 20_000)]
    print_table(["frames", *PLANTED_COLUMNS], rows)


def coverage(classes: int, each: int, accuracy: float, group: int, trials: int) -> float:
    """How often the interval holds the truth. Classes differ, and so do groups of images."""
    random, held = np.random.default_rng(0), 0
    labels, units = np.repeat(range(classes), each), np.arange(classes * each) // group
    for _ in range(trials):
        truths = random.beta(10 * accuracy, 10 * (1 - accuracy), classes).clip(0.01, 0.999)
        chances = truths[labels]
        if group > 1:
            chances = random.beta(2 * chances[::group], 2 * (1 - chances[::group]))[units]
        right = random.random(len(labels)) < chances
        low, high = Answers(right, labels, 0 * labels, units).interval(by_class=True)
        held += low <= truths.mean() <= high
    return held / trials


def coverage_beside_60(count: int, accuracy: float, of_the_60: float) -> tuple[float, float]:
    """The same, exactly, for `count` images of one class beside 60. Then for plain accuracy."""
    labels, held = np.repeat([0, 1], [count, 60]), np.zeros(2)
    truths = (accuracy + of_the_60) / 2, np.average([accuracy, of_the_60], weights=[count, 60])
    for few, many in np.ndindex(count + 1, 61):
        if (chance := binom.pmf([few, many], [count, 60], [accuracy, of_the_60]).prod()) > 1e-5:
            right = np.append(np.arange(count) < few, np.arange(60) < many)
            answers = Answers(right, labels, 0 * labels, np.arange(len(labels)))
            bounds = np.array([answers.interval(by_class=kind) for kind in (True, False)])
            held += chance * (bounds[:, 0] <= truths) * (truths <= bounds[:, 1])
    return tuple(held)


def ranking_coverage(rows: int, share: float, lead: float, trials: int) -> list[float]:
    """The same for mAP, macro F1, one label's AP and its AUC. Each of 5 labels has that `share`."""
    random = np.random.default_rng(0)

    def estimates(count: int) -> list:
        marks = random.random((count, 5)) < share
        marks[0], marks[1] = True, False
        scores, units = random.normal(size=marks.shape) + lead * marks, np.arange(count)
        columns = scores, marks, scores > lead / 2
        labels = Rankings(*columns, 0 * units, units)
        lone = Rankings(*(one[:, :1] for one in columns), 0 * units, units, by_roc=True)
        return [
            *[*labels.figures.values()][:2],
            labels.average_precisions[0],
            lone.figures["roc_auc"],
        ]

    truths = np.array([one.value for one in estimates(30_000)])
    bounds = np.array([[one.interval for one in estimates(rows)] for _ in range(trials)])
    return ((bounds[..., 0] <= truths) & (truths <= bounds[..., 1])).mean(axis=0).tolist()


def intervals(scratch: Path) -> None:
    designs = [(2, 20, 1), (3, 20, 1), (10, 20, 1), (100, 20, 1), (10, 200, 1), (100, 1, 1)]
    designs += [(2, 60, 6), (6, 30, 6), (10, 100, 10)]
    accuracies = 0.5, 0.7, 0.9, 0.97
    print_table(
        ["classes", "images each", "in groups of", *(f"{one:.0%} right" for one in accuracies)],
        [
            [
                classes,
                each,
                group,
                *(f"{coverage(classes, each, a, group, 2000):.1%}" for a in accuracies),
            ]
            for classes, each, group in designs
        ],
    )
    truths = list(product(np.arange(0.1, 1, 0.1), (0.6, 0.8, 0.95, 0.99)))
    held = {n: np.array([coverage_beside_60(n, *two) for two in truths]) for n in (2, 3, 5, 10)}
    print_table(
        ["images beside 60", "least coverage", "… of plain accuracy"],
        [[count, *(f"{least:.1%}" for least in its.min(axis=0))] for count, its in held.items()],
    )
    designs = product((30, 100, 500), (0.05, 0.2, 0.6), (1.0, 2.0, 4.0))
    print_table(
        ["images", "share with a label", "lead", "mAP", "macro F1", "AP", "AUC"],
        [[*one, *(f"{held:.1%}" for held in ranking_coverage(*one, 400))] for one in designs],
    )


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (probabilities, rare, swaps, copies, frames, intervals)
    }
    with tempfile.TemporaryDirectory(dir=".") as name:
        parts[sys.argv[1]](Path(name).resolve(), *map(Path, sys.argv[2:]))
