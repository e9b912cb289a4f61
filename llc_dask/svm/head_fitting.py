"""Validate: each split's C, offsets and temperature, without its test images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..cluster.on_cluster import Workers
from ..method.training import candidates
from ..stages.evaluating import validation_accuracy
from ..stages.splitting import Experiment
from .out_of_fold import OutOfFold
from .trainer import Trainer, train_all


class Trained(NamedTuple):
    trainer: Trainer  # whose SVM is in the cache
    facts: dict[str, Any]  # for the report


def train_and_validate(
    workers: Workers, trainers: Sequence[Trainer], experiments: Sequence[Experiment], fixes_c: bool
) -> list[Trained]:
    svm = trainers[0].space.settings.svm
    has_validation = all(experiment.validation for experiment in experiments)
    chooses_c = svm.c == "auto" or (has_validation and not fixes_c)
    by_folds = chooses_c and not has_validation
    choices = candidates(svm)[: None if chooses_c else 1]
    trials = [replace(trainer, c=c) for trainer in trainers for c in choices]

    # The SVMs of all rows can train beside those of the folds, unless the folds choose among them.
    judged = out_of_fold(workers, trials, every=by_folds, beside=() if by_folds else trials)
    chosen, tables = [], []
    for number, experiment in enumerate(experiments):
        part = slice(number * len(choices), (number + 1) * len(choices))
        calibrated, table = {}, {}
        for trial, held in zip(trials[part], judged[part], strict=True):
            offsets = tuple(held.offsets.tolist())
            calibrated[trial.c] = replace(trial, offsets=offsets, temperature=held.temperature)
            table[trial.c] = held.accuracy
            if chooses_c and has_validation:
                table[trial.c] = validation_accuracy(workers, experiment, calibrated[trial.c])
        chosen.append(calibrated[max(table, key=table.__getitem__)])
        tables.append({"validation": {str(c): table[c] for c in table}} if chooses_c else {})
    return [
        Trained(trainer, result.facts | table)
        for trainer, result, table in zip(chosen, train_all(workers, chosen), tables, strict=True)
    ]


def out_of_fold(
    workers: Workers, trainers: Sequence[Trainer], *, every: bool, beside: Sequence[Trainer] = ()
) -> list[OutOfFold]:
    """Each trainer's scores in `every` fold, or in enough of them. Others train `beside` them."""
    folds = [trainer.folds.to_hold(every=every) for trainer in trainers]
    pairs = list(zip(trainers, folds, strict=True))
    folded = [replace(trainer, held_out=fold) for trainer, its in pairs for fold in its]
    results = iter(train_all(workers, [*beside, *folded])[len(beside) :])
    return [
        trainer.folds.judged({fold: next(results).arrays["scores"] for fold in its})
        for trainer, its in pairs
    ]
