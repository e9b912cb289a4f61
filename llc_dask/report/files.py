"""A run's results as files for programs. docs/formats.md describes them."""

import json
import platform
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from ..formats.model_file import model_bytes
from ..storage.tables import csv_bytes
from ..version import __version__
from .outcome import Outcome, SplitOutcome

FORMAT_VERSION = 1
NAMES = ("model.npz", "predictions.csv", "skipped.csv", "report.json")
_LIBRARIES = "dask distributed dask-ml numba numpy opencv-python-headless pillow scipy zarr"


def result_files(outcome: Outcome) -> dict[str, bytes]:
    predictions = (
        (index, one.image.path, one.image.label, one.predicted, f"{one.score:.4f}")
        for index, split in enumerate(outcome.splits)
        for one in sorted(split.test, key=lambda one: one.image.path)
    )
    return {
        "model.npz": model_bytes(outcome.model),
        "predictions.csv": csv_bytes(["split", "path", "label", "predicted", "score"], predictions),
        "skipped.csv": csv_bytes(["path", "reason"], outcome.skipped),
        "report.json": json_bytes(report(outcome)),
    }


def report(outcome: Outcome) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "mean_class_accuracy": outcome.mean_class_accuracy,
        "mean_class_accuracy_std": outcome.mean_class_accuracy_std,
        "accuracy": outcome.accuracy,
        "images": {
            "used": outcome.used,
            "skipped": len(outcome.skipped),
            "ignored": outcome.ignored,
        },
        "classes": list(outcome.classes),
        "notes": list(outcome.notes),
        "stages": [asdict(stage) for stage in outcome.stages],
        "job": outcome.job.model_dump(mode="json", exclude={"set"}),
        "settings": outcome.model.settings.model_dump(mode="json"),
        "versions": library_versions(),
        "splits": [_split_report(split) for split in outcome.splits],
    }


def json_bytes(document: dict[str, Any]) -> bytes:
    """One top-level key to a line: readable, without a line for every cell of a matrix."""
    lines = (f"  {json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in document.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def library_versions() -> dict[str, str]:
    versions = {"llc-dask": __version__, "python": platform.python_version()}
    for name in [*_LIBRARIES.split(), "scikit-learn"]:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:  # conda installs some under other names
            versions[name] = "unknown"
    return versions


def _split_report(split: SplitOutcome) -> dict[str, Any]:
    return {
        "mean_class_accuracy": split.mean_class_accuracy,
        "accuracy": split.accuracy,
        "training_accuracy": split.training_accuracy,
        "train_images": len(split.train),
        "test_images": len(split.test),
        "augmented_copies": split.copies,
        "words": split.words,
        "svm": split.svm,
        "per_class_accuracy": split.per_class_accuracy,
        "confusion_matrix": split.confusion.tolist(),
    }
