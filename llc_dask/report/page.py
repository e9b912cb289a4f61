"""A run's results for a person: the page, and its figure."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..images.splits import DEFAULT_TEST_FRACTION
from ..kernels.svm import TOLERANCE
from ..options import as_typed, flatten
from . import confusion
from .charts import Axis, Chart, Point
from .files import library_versions
from .mistakes import confident_mistakes, confused_pairs
from .outcome import Outcome
from .pictures import Vocabulary
from .rendering import render

NAMES = ("report.html", "confusion.png")
_CURVE_POINTS = 256


@dataclass(frozen=True)
class ClassRow:
    """One class. All but `trained` cover every split."""

    number: int
    name: str
    trained: int
    tested: int
    predicted: int
    accuracy: float | None
    precision: float | None
    taken_for: str


def page_files(outcome: Outcome) -> dict[str, bytes]:
    pictures = outcome.pictures
    assert pictures is not None
    settings, counts = outcome.model.settings, outcome.confusion
    page = render(
        "report.html",
        outcome=outcome,
        protocol=protocol_in_words(outcome),
        rows=class_rows(outcome),
        confusion=confusion,
        cells=[
            [row, column, int(counts[row, column])] for row, column in np.argwhere(counts).tolist()
        ],
        pairs=confused_pairs(outcome),
        mistakes=confident_mistakes(outcome),
        pictures=pictures,
        use_charts=[_use_chart(vocabulary) for vocabulary in pictures.vocabularies],
        svm_charts=_svm_charts(outcome),
        settings={key: as_typed(value) for key, value in flatten(settings.model_dump()).items()},
        versions=library_versions(),
    )
    # Drawn even when nothing was tested, or an earlier run's figure would pass for this one's.
    figure = confusion.figure_png(counts, outcome.classes)
    return {"report.html": page.encode(), "confusion.png": figure}


def protocol_in_words(outcome: Outcome) -> str:
    job, first = outcome.job, outcome.splits[0]
    train, test = f"{len(first.train):,}", f"{len(first.test):,}"
    if not first.test:
        return f"Trained on {train} images of {len(outcome.classes)} classes, and tested on none."
    if first.test[0].image.side:
        how = "The images came with their own division into training and test"
        if job.train_per_class:
            how += f", and at most {job.train_per_class} of each class were trained on"
    elif job.train_per_class and job.test_fraction is None:
        how = f"Of each class, {job.train_per_class} were drawn at random to train on, "
        how += "and the rest were left to test"
    else:
        share = job.test_fraction or DEFAULT_TEST_FRACTION
        how = f"Of each class, {100 * share:g}% were drawn at random to test"
    if job.test_per_class:
        how += f" (at most {job.test_per_class} of a class were tested)"
    sentences = [
        f"{len(outcome.classes)} classes, with {train} training and {test} test images.",
        f"{how}.",
        f"Training also used {first.copies:,} altered copies." if first.copies else "",
        f"Figures are the mean ± the sample deviation of {job.splits} splits, from seed {job.seed}."
        if job.splits > 1
        else f"This is one split, from seed {job.seed}.",
    ]
    return " ".join(filter(None, sentences))


def class_rows(outcome: Outcome) -> list[ClassRow]:
    counts, accuracies = outcome.confusion, outcome.per_class_accuracy
    trained = Counter(one.image.label for one in outcome.splits[0].train)
    wrong = counts - np.diag(counts.diagonal())
    tested, predicted = counts.sum(axis=1).tolist(), counts.sum(axis=0).tolist()
    return [
        ClassRow(
            n + 1,
            name,
            trained[name],
            tested[n],
            predicted[n],
            accuracies[name],
            float(counts[n, n] / predicted[n]) if predicted[n] else None,
            outcome.classes[wrong[n].argmax()] if wrong[n].any() else "",
        )
        for n, name in enumerate(outcome.classes)
    ]


def _use_chart(vocabulary: Vocabulary) -> Chart:
    uses = np.sort(vocabulary.uses)[::-1] / (vocabulary.uses.mean() or 1)
    ranks = np.linspace(0, len(uses) - 1, min(len(uses), _CURVE_POINTS)).astype(int)
    return Chart(
        Axis(
            "Words, the most used first",
            sorted({1, *(len(uses) * n // 4 or 1 for n in (1, 2, 3, 4))}),
        ),
        Axis.around("Use, against the average word", [0, 1, uses[0]]),
        {"": [Point(rank + 1, uses[rank]) for rank in ranks]},
        ("even use", 1),
    )


def _svm_charts(outcome: Outcome) -> list[Chart]:
    def lines(key: str) -> dict[str, list[Point]]:
        return {
            # Both are estimates, and may fall to zero, which a logarithmic axis cannot show.
            f"split {n}": [Point(x, max(y, 1e-4), 0) for x, y in enumerate(split.svm[key], start=1)]
            for n, split in enumerate(outcome.splits)
        }

    objectives, gaps = lines("objective"), lines("gap")
    epochs = Axis.around("Epoch", [0, *map(len, gaps.values())], least_step=1)
    objective = Axis.decades("Objective", [p.y for line in objectives.values() for p in line])
    gap = Axis.decades("Relative gap", [TOLERANCE, *(p.y for line in gaps.values() for p in line)])
    return [Chart(epochs, objective, objectives), Chart(epochs, gap, gaps, ("stop", TOLERANCE))]
