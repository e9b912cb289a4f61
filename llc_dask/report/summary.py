"""A run's results in a few lines, for the terminal."""

from ..evaluation.outcome import TITLES, Outcome
from ..evaluation.split_outcome import deviation_of
from .rendering import bounds, capitalised

_WEAKEST = 5


def summary(outcome: Outcome) -> str:
    first, count = outcome.splits[0], len(outcome.splits)
    repeats = f"{count} {outcome.repeats}" if count > 1 else "1 split"
    sides = f"{len(first.train):,} training and {len(first.test):,} test images, {repeats}"
    if not first.train:
        sides = f"{len(first.test):,} test images"
    elif outcome.job.folds:
        sides = f"{len(outcome.tested):,} images tested in {repeats}, and a model of all"
    lines = [
        *outcome.warnings,
        *outcome.notes,
        f"{classes_in_words(outcome)}, {sides}; {len(outcome.skipped):,} skipped, "
        f"{outcome.ignored:,} ignored.",
    ]
    if outcome.score is None:
        lines.append(outcome.why_no_score)
    else:
        lines += [
            f"{capitalised(TITLES[key]) + ':':<24} {value:.1%} (95% interval {bounds(interval)})"
            for key, (value, interval) in outcome.headlines.items()
        ]
        lines += [
            f"{'Area under ROC:':<24} {one.roc_area:.3f}" for one in outcome.detections.values()
        ][:1]
        if weakest := weakest_classes(outcome):
            lines.append(f"Weakest classes:         {weakest}")
        lines += filter(None, [repeats_in_words(outcome)])
    for usual in outcome.refusals[:1]:
        others = (
            ""
            if usual["unknown_share"] is None
            else f", and {usual['unknown_share']:.0%} of the others"
        )
        lines.append(
            f"Too novel for a class:   {usual['known_refused']:,} of the known test images{others}"
        )
    lines.append(f"{'Model:':<24} {outcome.model.id} {outcome.model.date}".rstrip())
    return "\n".join([*lines, *[f"Results are in {outcome.job.out}"] * (not outcome.shortfall)])


def classes_in_words(outcome: Outcome) -> str:
    count, is_multilabel = len(outcome.classes), outcome.model.classifier.is_multilabel
    return (
        f"{count} {'label' + 's' * (count > 1) if is_multilabel else 'class' + 'es' * (count > 1)}"
    )


def repeats_in_words(outcome: Outcome) -> str:
    """Empty for one split, and for folds."""
    if (count := outcome.job.splits) == 1:
        return ""
    spread = (
        f"Their sample deviation is {100 * (deviation_of(outcome.split_scores) or 0):.1f} points"
    )
    if outcome.repeats == "seeds":
        return (
            f"Figures are the mean of {count} runs on the given split, with other seeds. {spread}, "
            "which says nothing of other images."
        )
    return f"Figures are the mean of {count} random splits, from seed {outcome.job.seed}. {spread}."


def weakest_classes(outcome: Outcome) -> str:
    """Empty if no class had a mistake. An imperfect one is never rounded up to 100%."""
    accuracies = (
        outcome.per_class_accuracy if outcome.has_accuracy else outcome.average_precision
    ).items()
    flawed = sorted((value, name) for name, value in accuracies if value is not None and value < 1)
    return ", ".join(f"{name} {min(value, 0.99):.0%}" for value, name in flawed[:_WEAKEST])
