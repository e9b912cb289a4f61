"""A run's results as files for programs. docs/formats.md describes them."""

import io
import json
import platform
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np

from ..decoding.regions import Region
from ..evaluation.outcome import Outcome
from ..evaluation.split_outcome import SplitOutcome
from ..storage.tables import csv_bytes, in_decimals
from ..svm.novelty import NOVELTY_PLACES
from ..version import __version__
from .confusion import cells_of

FORMAT_VERSION = 1
MODEL, REPORT = "model.npz", "report.json"
NAMES = ("predictions.csv", "scores.npz", "skipped.csv", REPORT)
_PREDICTION_COLUMNS = ("split", "path", "label", "predicted", "score", "probability")
# The main figure's bounds are always under "interval".
_INTERVAL_KEYS = dict.fromkeys(
    ["mean_class_accuracy", "mean_average_precision", "roc_auc"], "interval"
)
_INTERVAL_KEYS |= {key: f"{key}_interval" for key in ("accuracy", "macro_f1", "micro_f1")}
_INTERVAL_KEYS |= {"top5_accuracy": "top5_interval"}
_MOST_CLASSES_IN_A_MATRIX = 500  # its size is their square
_LIBRARIES = "dask distributed dask-ml numba numpy opencv-python-headless pillow scipy zarr"


def result_files(outcome: Outcome) -> dict[str, bytes]:
    """All but `REPORT`."""
    orders = [
        sorted(range(len(split.test)), key=[one.image.path for one in split.test].__getitem__)
        for split in outcome.splits
    ]
    of_regions = Region._fields * any(one.image.region for one in outcome.tested)
    rows = (
        (
            index,
            one.image.file_path,
            one.image.label,
            one.predicted,
            *in_decimals(one.score, one.probability),
            *(one.image.region or [None] * len(of_regions)),
            *in_decimals(one.novelty, places=NOVELTY_PLACES),
        )
        for index, (split, order) in enumerate(zip(outcome.splits, orders, strict=True))
        for one in map(split.test.__getitem__, order)
    )
    return {
        "predictions.csv": csv_bytes((*_PREDICTION_COLUMNS, *of_regions, "novelty"), rows),
        "scores.npz": _scores_bytes(outcome, orders),
        "skipped.csv": csv_bytes(["path", "reason"], outcome.skipped),
    }


def _scores_bytes(outcome: Outcome, orders: list[list[int]]) -> bytes:
    pairs, file = list(zip(outcome.splits, orders, strict=True)), io.BytesIO()
    np.savez(
        file,
        format_version=FORMAT_VERSION,
        classes=np.array(outcome.classes),
        split=np.repeat(np.arange(len(orders)), list(map(len, orders))),
        labels=np.concatenate([split.numbers(split.test)[order] for split, order in pairs]),
        scores=np.concatenate([split.scores[order] for split, order in pairs]),
    )
    return file.getvalue()


def report(outcome: Outcome) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for key, interval_key in _INTERVAL_KEYS.items():
        figures[key], figures[interval_key] = outcome.headlines.get(key, (None, None))
    for one in list(outcome.detections.values())[:1]:
        figures["roc_auc"] = one.roc_area
    confidence, copies = outcome.confidence, outcome.relations.copies
    return {
        "format_version": FORMAT_VERSION,
        "warnings": outcome.warnings,
        "model_id": outcome.model.id,
        "model_date": outcome.model.date or None,
        "metric": outcome.metric,
        **figures,
        "interval": outcome.interval,
        "mean_class_accuracy_std": outcome.mean_class_accuracy_std,
        "validation_accuracy": outcome.validation_accuracy,
        "average_precision": outcome.average_precision,
        "average_precision_intervals": outcome.average_precision_intervals,
        "refusals": outcome.refusals,
        "calibration_error": confidence.calibration_error if confidence else None,
        "coverage": confidence.coverage() if confidence else [],
        "per_class": {
            n: its._asdict() for n, its in zip(outcome.classes, outcome.per_class, strict=True)
        },
        "duplicates": {"sets": len(copies), "copies": sum(map(len, copies)) - len(copies)},
        "groups": len(outcome.relations.groups),
        "images": {
            "used": outcome.used,
            "skipped": len(outcome.skipped),
            "ignored": outcome.ignored,
        },
        "classes": list(outcome.classes),
        "unknown_classes": outcome.unknown_classes,
        "notes": [*outcome.warnings, *outcome.notes],
        "stages": [asdict(stage) for stage in outcome.stages],
        "work_seconds": outcome.timing.work,
        "span_seconds": outcome.timing.span,
        "job": outcome.job.model_dump(mode="json", exclude={"set"}),
        "settings": outcome.model.settings.model_dump(mode="json"),
        "versions": library_versions(),
        "splits": [
            _split_report(split) | {outcome.metric: score}
            for split, score in zip(outcome.splits, outcome.split_scores, strict=True)
        ],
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
    is_small = split.has_accuracy and len(split.classes) <= _MOST_CLASSES_IN_A_MATRIX
    return {
        "mean_class_accuracy": split.mean_class_accuracy,
        "accuracy": split.accuracy,
        "training_accuracy": split.training_accuracy,
        "train_images": len(split.train),
        "test_images": len(split.test),
        "validation_images": len(split.validation),
        "augmented_copies": split.copies,
        "words": split.words,
        "svm": split.svm,
        "per_class_accuracy": split.per_class_accuracy,
        "confusion_matrix": split.confusion.toarray().tolist() if is_small else None,
        "confusion_cells": cells_of(split.confusion),
    }
