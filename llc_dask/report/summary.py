"""A run's results in a few lines, for the terminal."""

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
        tested = [(v, name) for name, v in outcome.per_class_accuracy.items() if v is not None]
        weakest = ", ".join(f"{name} {value:.0%}" for value, name in sorted(tested)[:_WEAKEST])
        lines += [
            f"Mean per-class accuracy: {outcome.mean_class_accuracy:.1%}{spread}",
            f"Plain accuracy:          {outcome.accuracy:.1%}",
            f"Weakest classes:         {weakest}",
        ]
    return "\n".join([*lines, f"Results are in {outcome.job.out}"])
