"""Validate: each split's C and the temperature of its probabilities, without its test images."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from ..cache.blocks import Payload
from ..cluster.workers import Workers
from ..method.training import OutOfFold, candidates, folds_to_hold
from .evaluate import validation_accuracy
from .split import Experiment
from .train import Trainer, train_all


class Trained(NamedTuple):
    trainer: Trainer  # whose SVM is in the cache
    facts: dict[str, Any]  # for the report
    temperature: float | None


def train_and_validate(
    workers: Workers, trainers: Sequence[Trainer], experiments: Sequence[Experiment], fixes_c: bool
) -> list[Trained]:
    svm = trainers[0].space.settings.svm
    has_validation = all(experiment.validation for experiment in experiments)
    chooses_c = svm.c == "auto" or (has_validation and not fixes_c)
    choices = candidates(svm)[: None if chooses_c else 1]
    trials = [replace(trainer, c=c) for trainer in trainers for c in choices]

    accuracies = [0.0] * len(trials)
    if chooses_c and has_validation:
        train_all(workers, trials)
        of_trials = (experiment for experiment in experiments for _ in choices)
        accuracies = [
            validation_accuracy(workers, *pair) for pair in zip(of_trials, trials, strict=True)
        ]
    elif chooses_c:
        accuracies = [scores.accuracy for scores in out_of_fold(workers, trials)]
    remaining = iter(accuracies)
    tables = [dict(zip(choices, islice(remaining, len(choices)), strict=True)) for _ in trainers]
    chosen = [
        replace(trainer, c=max(table, key=table.__getitem__))
        for trainer, table in zip(trainers, tables, strict=True)
    ]

    # All at once, since the folds' SVMs can run beside the final ones.
    folded = [_folded(trainer, every=False) for trainer in chosen]
    results = iter(train_all(workers, [*chosen, *(one for its in folded for one in its)]))
    facts = [result.facts for result in islice(results, len(chosen))]
    trained = []
    for trainer, its_facts, its_folded, table in zip(chosen, facts, folded, tables, strict=True):
        if chooses_c:
            its_facts["validation"] = {str(c): accuracy for c, accuracy in table.items()}
        trained.append(
            Trained(trainer, its_facts, _joined(trainer, its_folded, results).temperature)
        )
    return trained


def out_of_fold(workers: Workers, trainers: Sequence[Trainer]) -> list[OutOfFold]:
    """Each trainer's scores of all its rows that have a fold."""
    folded = [_folded(trainer, every=True) for trainer in trainers]
    results = iter(train_all(workers, [one for its in folded for one in its]))
    return [_joined(*pair, results) for pair in zip(trainers, folded, strict=True)]


def _folded(trainer: Trainer, *, every: bool) -> list[Trainer]:
    return [replace(trainer, held_out=fold) for fold in folds_to_hold(trainer.folds, every=every)]


def _joined(trainer: Trainer, folded: Sequence[Trainer], results: Iterator[Payload]) -> OutOfFold:
    """Takes the next of the `results` for each of the `folded`."""
    scores = {one.held_out or 0: next(results).arrays["scores"] for one in folded}
    return OutOfFold.of(scores, trainer.folds, trainer.labels)
