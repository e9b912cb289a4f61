"""A run's results in a few lines, for the terminal."""

from ..images.files import some_of
from .outcome import Outcome

_WEAKEST = 5


def summary(outcome: Outcome) -> str:
    first, count = outcome.splits[0], len(outcome.splits)
    lines = [
        *outcome.notes,
        f"{len(outcome.classes)} classes, {len(first.train):,} training and {len(first.test):,} "
        f"test images, {count} split{'s' * (count > 1)}; {len(outcome.skipped):,} skipped, "
        f"{outcome.ignored:,} ignored.",
    ]
    if outcome.mean_class_accuracy is None:
        lines.append("Trained on every image, so there is no score.")
    else:
        spread = f" ± {100 * (outcome.mean_class_accuracy_std or 0):.1f}" * (count > 1)
        lines += [
            f"Mean per-class accuracy: {outcome.mean_class_accuracy:.1%}{spread}",
            f"Plain accuracy:          {outcome.accuracy:.1%}",
        ]
        if weakest := weakest_classes(outcome):
            lines.append(f"Weakest classes:         {weakest}")
        lines += untested_note(outcome)
    return "\n".join([*lines, f"Results are in {outcome.job.out}"])


def weakest_classes(outcome: Outcome) -> str:
    """Empty if no class had a mistake. An imperfect one is never rounded up to 100%."""
    accuracies = outcome.per_class_accuracy.items()
    flawed = sorted((value, name) for name, value in accuracies if value is not None and value < 1)
    return ", ".join(f"{name} {min(value, 0.99):.0%}" for value, name in flawed[:_WEAKEST])


def untested_note(outcome: Outcome) -> list[str]:
    """A sentence that names the classes that the mean lacks, if there are any."""
    untested = [name for name, value in outcome.per_class_accuracy.items() if value is None]
    return [f"No test image, so not in the mean: {some_of(untested, 50)}."] if untested else []
