"""Fitting the head: C, the SVM, its offsets and its temperature, all from training rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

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
    choices = usual.settings.candidates if by_folds or validate else [usual.c]
    trials = [replace(usual, c=c) for c in choices]

    # The SVMs of all rows can train beside those of the folds, unless the folds choose among them.
    judged = out_of_fold(trials, every=by_folds, beside=() if by_folds else trials)
    calibrated, accuracies = {}, {}
    for trial, held in zip(trials, judged, strict=True):
        offsets = tuple(held.offsets.tolist())
        calibrated[trial.c] = replace(trial, offsets=offsets, temperature=held.temperature)
        accuracies[trial.c] = validate(calibrated[trial.c]) if validate else held.accuracy
    chosen = calibrated[max(choices, key=accuracies.__getitem__)]

    (result,) = train_all([chosen])
    table = {"validation": {str(c): accuracies[c] for c in choices}} if choices[1:] else {}
    calibration = {"offsets": chosen.offsets, "temperature": chosen.temperature}
    return chosen, result.facts | table | calibration


def out_of_fold(
    trainers: Sequence[Trainer], *, every: bool, beside: Sequence[Trainer] = ()
) -> list[OutOfFold]:
    """Each trainer's scores in `every` fold, or in enough of them. Others train `beside` them."""
    folds, held = trainers[0].folds, trainers[0].folds.to_hold(every=every)
    folded = [replace(trainer, held_out=fold) for trainer in trainers for fold in held]
    results = iter(train_all([*beside, *folded])[len(beside) :])
    return [folds.judged({fold: next(results).arrays["scores"] for fold in held}) for _ in trainers]
