"""Whether probabilities, suspects, copies and intervals can be believed, at default settings.

    python -m benchmarks.trust probabilities|swaps|copies SET...
    python -m benchmarks.trust unknown SET STRANGERS BACKGROUND
    python -m benchmarks.trust intervals

A SET has `train/` and `test/`. For `swaps` and `copies`, any folder of class folders will do.
"""

import csv
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import LLC_DASK, measure, print_table, run_job
from llc_dask.images.copies import (
    GLANCE,
    are_copies,
    exact_size,
    glance_of,
    is_lossless,
    likely_pairs,
)
from llc_dask.images.decoding import read_picture
from llc_dask.images.files import has_image_suffix
from llc_dask.images.relations import joined
from llc_dask.report.intervals import Answers
from llc_dask.report.metrics import Detection
from llc_dask.storage.tables import csv_bytes

PLANTED = 300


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


def copies(scratch: Path, *sets: Path) -> None:
    rows = []
    for folder in sets:
        files = list(dict.fromkeys(path.read_bytes() for path in images_in(folder)))
        count = len(files)
        sources = np.random.default_rng(0).permutation(count)[:PLANTED].tolist()
        files += [copy_of(files[source], n % 3) for n, source in enumerate(sources)]
        pictures = [read_picture(data, longest_side=GLANCE.longest_side) for data in files]
        sizes = [
            exact_size(one.size, is_lossless(data))
            for one, data in zip(pictures, files, strict=True)
        ]
        likely = likely_pairs(b"".join(glance_of(one.pixels) for one in pictures), np.array(sizes))
        pairs = [(a, b) for a, b in likely.tolist() if are_copies(files[a], files[b])]
        first = {member: members[0] for members in joined(pairs) for member in members}
        found = [first.get(source, -1) == first.get(count + n) for n, source in enumerate(sources)]
        others = sum(member != head and member < count for member, head in first.items())
        shares = (f"{np.mean(found[kind::3]):.0%}" for kind in range(3))
        rows.append([folder.name, *shares, f"{others} of {count:,}"])
    print_table(
        ["set", "half the size", "quality 60", "WebP", "other files taken for copies"], rows
    )


def unknown(scratch: Path, known: Path, strangers: Path, background: Path) -> None:
    """How often images of no known class get one, without and with a background class."""
    rows = []
    for extra in ([], images_in(background)[::3]):
        table = [(path, path.parent.name) for path in images_in(known / "train")]
        table += [(path, "background") for path in extra]
        (scratch / "train.csv").write_bytes(csv_bytes(["path", "label"], table))
        run_job(scratch / "train.csv", scratch / "out", "--test-fraction", 0)
        chances = []
        for folder in (known / "test", strangers):
            command = [*LLC_DASK, "predict", scratch / "out", folder]
            answers = rows_of(subprocess.check_output(command, text=True))
            chances.append(
                np.array(
                    [float(a["probability"]) * (a["predicted"] != "background") for a in answers]
                )
            )
        is_known = np.repeat([True, False], list(map(len, chances)))
        area = Detection.of(np.concatenate(chances), is_known).roc_area
        shares = (f"{np.mean(one >= least):.0%}" for one in chances for least in (1e-9, 0.5, 0.9))
        rows.append([len(extra), *shares, area])
    sure = [f"{who} {how}" for who in ("known", "strange") for how in ("named", "≥ 0.5", "≥ 0.9")]
    print_table(["background images", *sure, "area under ROC"], rows)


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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (probabilities, swaps, copies, unknown, intervals)}
    with tempfile.TemporaryDirectory(dir=".") as name:
        parts[sys.argv[1]](Path(name).resolve(), *map(Path, sys.argv[2:]))
