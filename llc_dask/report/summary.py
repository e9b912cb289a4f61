"""A run's results in a few lines, for the terminal."""

from ..evaluation.outcome import Outcome
from .rendering import bounds

_WEAKEST = 5
_TITLES = {
    "mean_class_accuracy": "Mean per-class accuracy:",
    "accuracy": "Plain accuracy:",
    "top5_accuracy": "Among the top five:",
}


def summary(outcome: Outcome) -> str:
    first, count = outcome.splits[0], len(outcome.splits)
    repeats = f"{count} {outcome.repeats}" if count > 1 else "1 split"
    sides = f"{len(first.train):,} training and {len(first.test):,} test images, {repeats}"
    if outcome.job.folds:
        sides = f"{len(outcome.tested):,} images tested in {repeats}, and a model of all"
    lines = [
        *outcome.warnings,
        *outcome.notes,
        f"{len(outcome.classes)} classes, {sides}; {len(outcome.skipped):,} skipped, "
        f"{outcome.ignored:,} ignored.",
    ]
    if outcome.mean_class_accuracy is None:
        lines.append("Trained on every image, so there is no score.")
    else:
        lines += [
            f"{_TITLES[key]:<24} {value:.1%} (95% interval {bounds(interval)})"
            for key, (value, interval) in outcome.headlines.items()
        ]
        lines += [
            f"{'Area under ROC:':<24} {one.roc_area:.3f}" for one in outcome.detections.values()
        ][:1]
        if weakest := weakest_classes(outcome):
            lines.append(f"Weakest classes:         {weakest}")
        lines += filter(None, [repeats_in_words(outcome)])
    return "\n".join([*lines, f"Results are in {outcome.job.out}"])


def repeats_in_words(outcome: Outcome) -> str:
    """Empty for one split, and for folds."""
    if (count := outcome.job.splits) == 1:
        return ""
    spread = f"Their sample deviation is {100 * (outcome.mean_class_accuracy_std or 0):.1f} points"
    if outcome.repeats == "seeds":
        return (
            f"Figures are the mean of {count} runs on the given split, with other seeds. {spread}, "
            "which says nothing of other images."
        )
    return f"Figures are the mean of {count} random splits, from seed {outcome.job.seed}. {spread}."


def weakest_classes(outcome: Outcome) -> str:
    """Empty if no class had a mistake. An imperfect one is never rounded up to 100%."""
    accuracies = outcome.per_class_accuracy.items()
    flawed = sorted((value, name) for name, value in accuracies if value is not None and value < 1)
    return ", ".join(f"{name} {min(value, 0.99):.0%}" for value, name in flawed[:_WEAKEST])
