"""How well novelty tells images of classes that were never trained on.

    python -m benchmarks.unseen SET... [--preset NAME] [--inside] [--one-class]

A SET has `train/` and `test/`. Each third of its classes is left unseen in turn, and the figures
are the means of those three models. With `--one-class`, each of its first three classes is the only
one that trains. With `--inside`, a fifth of the training images stand in for the test images, so
that choices can be made without those.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_table
from llc_dask import stages
from llc_dask.evaluation.metrics import Detection
from llc_dask.svm.head import Best
from llc_dask.svm.novelty import MAX_NOVELTY

COLUMNS = ["AUC", "… of probability", "known over 0.95", "known refused", "unseen refused"]
COLUMNS += ["unseen named at 0.9", "… without novelty"]


def trials(folder: Path, store: str, options: argparse.Namespace) -> Iterator[list[float]]:
    images = stages.read_images(folder / "train" if options.inside else folder, store)
    rows = stages.group_copies(stages.describe(images, store, options.preset))
    is_train = rows.groups % 5 > 0 if options.inside else rows.sides == "train"
    is_test = ~np.isin(rows.groups, rows.groups[is_train])
    classes = np.unique(rows.labels)
    for turn in range(3):
        is_unseen = np.isin(rows.labels, classes[turn::3])
        if options.one_class:
            is_unseen = rows.labels != classes[turn]
        known = rows[is_train & ~is_unseen]
        codebook = stages.learn_codebook(known)
        classifier = stages.train(stages.encode(known, codebook))
        assessed = classifier.assess(stages.encode(rows[is_test], codebook)).compute()
        best, unseen = Best.of(assessed, classifier.svm.link), is_unseen[is_test]
        refused, chances = best.novelty > MAX_NOVELTY, np.nan_to_num(best.probabilities[:, 0])
        plain = np.nan_to_num(classifier.svm.link.probabilities(assessed[:, :-1]).max(axis=1))
        yield [
            Detection.of(best.novelty, unseen).roc_area,
            Detection.of(-plain, unseen).roc_area,
            np.mean(best.novelty[~unseen] > 0.95),
            np.mean(refused[~unseen]),
            np.mean(refused[unseen]),
            np.mean(chances[unseen] >= 0.9),
            np.mean(plain[unseen] >= 0.9),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--inside", action="store_true")
    parser.add_argument("--one-class", action="store_true")
    options, rows = parser.parse_args(), []
    for folder in options.sets:
        with tempfile.TemporaryDirectory(dir=".") as store:
            rows.append([folder.name, *100 * np.mean(list(trials(folder, store, options)), axis=0)])
    print_table(["set", *COLUMNS], [*rows, ["mean", *np.mean([row[1:] for row in rows], axis=0)]])


if __name__ == "__main__":
    main()
