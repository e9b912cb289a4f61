"""The streamed SVM beside `LinearSVC` and the exact optimum, on one split's features, on one core.

python -m benchmarks.svm CALTECH_101 [CACHE]
"""

import sys
import tempfile
import time
from pathlib import Path

import dask
import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import llc_dask
from benchmarks.measuring import print_table
from benchmarks.peers.svm_optimum import exact_optimum, objective
from llc_dask.datasets.targets import Targets
from llc_dask.svm.stream import DualSVM


def main(folder: Path, out: str, cache: str) -> None:
    outcome = llc_dask.run(folder, out, cache=cache, preset="llc", train_per_class=30, quiet=True)
    threadpool_limits(1)
    (split,) = outcome.splits
    train, labels, test, test_labels = dask.compute(
        split.train_features, split.train_labels, split.test_features, split.test_labels
    )
    stored, classes, rows = split.stored.train.batches(), len(split.classes), []

    def read(number):
        """A batch from the cache, as a job's SVM reads it in every epoch."""
        return stored.floats(stored.load(number))

    def note(name, c, seconds, weights, bias):
        value = objective(train, labels, weights, bias, c=c, row_weights=np.ones(len(labels)))
        accuracy = balanced_accuracy_score(test_labels, (test @ weights.T + bias).argmax(axis=1))
        rows.append([name, c, seconds, f"{accuracy:.2%}", value])

    for c in (0.1, 1.0, 10.0):
        options = {"c": c, "row_weights": np.ones(len(labels))}
        note("exact optimum", c, "", *exact_optimum(train, labels, classes, **options))
        started = time.perf_counter()
        batches = np.split(np.arange(len(labels)), np.cumsum(stored.sizes)[:-1])
        svm = DualSVM(classes, c=c, seed=0).fit(
            read, batches, Targets.numbered(labels), options["row_weights"]
        )
        note("ours, from storage", c, time.perf_counter() - started, svm.weights, svm.bias)
    started = time.perf_counter()
    peer = LinearSVC(C=10).fit(train, labels)
    note("`LinearSVC`", 10.0, time.perf_counter() - started, peer.coef_, peer.intercept_)

    least = {c: value for name, c, *_, value in rows if name == "exact optimum"}
    print_table(
        ["solver", "C", "seconds", "accuracy", "objective above the optimum"],
        [[*row[:-1], f"{row[-1] / least[row[1]] - 1:.1%}"] for row in rows],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        main(Path(sys.argv[1]), scratch, sys.argv[2] if sys.argv[2:] else f"{scratch}/cache")
