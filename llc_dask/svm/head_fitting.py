"""Fitting the head: C, the SVM, its calibration and its novelty, all from training rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .novelty_fitting import Sample
from .out_of_fold import OutOfFold
from .trainer import Trainer, train_all


def fit_head(
    usual: Trainer, validate: Callable[[Trainer], float] | None = None
) -> tuple[Trainer, dict[str, Any]]:
    """Train and calibrate an SVM, choosing its C if the settings say "auto".

    Parameters
    ----------
    usual : Trainer
        With the first of the candidates for C.
    validate : callable, optional
        Gives an SVM's accuracy on validation images. It then chooses C, in place of the folds.

    Returns
    -------
    trainer : Trainer
        Its `head` is in the cache.
    facts : dict
        How training went, for the report.
    """
    by_folds = usual.settings.c == "auto" and not validate
    is_chosen = (by_folds or validate) and not usual.folds.is_one_class
    trials = [replace(usual, c=c) for c in (usual.settings.candidates if is_chosen else [usual.c])]

    # The SVMs of all rows can train beside those of the folds, unless the folds choose among them.
    judged = out_of_fold(trials, every=by_folds, beside=() if by_folds else trials)
    accuracies = {}
    for n, held in enumerate(judged):
        trials[n] = replace(trials[n], offsets=tuple(held.offsets.tolist()), link=held.link)
        if is_chosen:
            accuracies[str(trials[n].c)] = validate(trials[n]) if validate else held.accuracy
    best = max(range(len(trials)), key=lambda n: accuracies.get(str(trials[n].c), 0))
    chosen = replace(trials[best], sample=Sample.of(usual.folds, judged[best]))

    (result,) = train_all([chosen])
    link = {name: np.asarray(value).tolist() for name, value in chosen.link._asdict().items()}
    table = {"validation": accuracies} if accuracies else {}
    return chosen, result.facts | table | {"offsets": chosen.offsets, "temperature": None} | link


def out_of_fold(
    trainers: Sequence[Trainer], *, every: bool, beside: Sequence[Trainer] = ()
) -> list[OutOfFold]:
    """Each trainer's scores in `every` fold, or in enough of them. Others train `beside` them."""
    folds, held = trainers[0].folds, trainers[0].folds.to_hold(every=every)
    folded = [replace(trainer, held_out=fold) for trainer in trainers for fold in held]
    results = iter(train_all([*beside, *folded])[len(beside) :])
    return [folds.judged({fold: next(results).arrays["scores"] for fold in held}) for _ in trainers]
