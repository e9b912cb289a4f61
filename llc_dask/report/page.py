"""A run's results for a person: the page, and its figures."""

from collections import Counter
from typing import Any

from ..evaluation.mistakes import confident_mistakes, confused_pairs, strangest
from ..evaluation.outcome import TITLES, Outcome
from ..options import as_typed, flatten
from ..splitting.splits import DEFAULT_TEST_FRACTION
from . import confusion
from .curves import coverage_charts, detection_charts, svm_charts, use_chart
from .files import library_versions
from .pictures import Illustrations
from .rendering import render
from .summary import classes_in_words, repeats_in_words

PAGE = "report.html"
FIGURES = ("confusion.png", "confusion.svg", "curves.svg")


def figure_files(outcome: Outcome) -> dict[str, bytes]:
    """Of `FIGURES`, those that the task has. They are blank if nothing was tested."""
    from .figures import charts_figure, confusion_figure  # slow to import

    kinds = ("png", "svg") * outcome.has_accuracy
    files = {
        f"confusion.{k}": confusion_figure(outcome.confusion, outcome.classes, k) for k in kinds
    }
    charts = coverage_charts(outcome) + detection_charts(outcome)
    return files | {"curves.svg": charts_figure(charts, "svg")}


def page_bytes(outcome: Outcome, pictures: Illustrations) -> bytes:
    settings = outcome.model.settings
    return render(
        PAGE,
        outcome=outcome,
        protocol=protocol_in_words(outcome),
        rows=class_rows(outcome),
        confusion=confusion,
        cells=confusion.cells_of(outcome.confusion),
        coverage_charts=coverage_charts(outcome),
        detection_charts=detection_charts(outcome),
        pairs=confused_pairs(outcome),
        mistakes=confident_mistakes(outcome),
        strangest=strangest(outcome),
        titles=TITLES,
        pictures=pictures,
        use_charts=[use_chart(vocabulary) for vocabulary in pictures.vocabularies],
        svm_charts=svm_charts(outcome),
        settings={key: as_typed(value) for key, value in flatten(settings.model_dump()).items()},
        versions=library_versions(),
    ).encode()


def protocol_in_words(outcome: Outcome) -> str:
    job, first = outcome.job, outcome.splits[0]
    train, test = f"{len(first.train):,}", f"{len(first.test):,}"
    classes = classes_in_words(outcome)
    if not first.train:
        return f"A saved model of {classes}, scored on {test} images."
    if not first.test:
        return f"Trained on {train} images of {classes}, and tested on none."
    if job.folds:
        return (
            f"{classes}, with {len(outcome.tested):,} images tested once, "
            f"in {job.folds} folds from seed {job.seed}. The saved model is trained on all images."
        )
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
        f"{classes}, with {train} training and {test} test images.",
        f"{how}.",
        f"Training also used {first.copies:,} altered copies." if first.copies else "",
        f"{len(first.validation):,} more are for validation." if first.validation else "",
        repeats_in_words(outcome) or f"This is one split, from seed {job.seed}.",
    ]
    return " ".join(filter(None, sentences))


def class_rows(outcome: Outcome) -> list[dict[str, Any]]:
    """One for each class. All but `trained` cover every split."""
    counts, classes = outcome.confusion, outcome.classes
    trained = Counter(label for one in outcome.splits[0].train for label in one.image.labels)
    _, predicted, tested = (one.tolist() for one in outcome.counts)
    # The commonest mistake of each class comes last, and so stays.
    cells = sorted(confusion.cells_of(counts), key=lambda cell: (cell[2], -cell[1]))
    taken_for = {row: classes[column] for row, column, _ in cells if row != column}
    return [
        {"number": n + 1, "name": name, "trained": trained[name], "tested": tested[n]}
        | {"predicted": predicted[n], "taken_for": taken_for.get(n, ""), "accuracy": figures.recall}
        | figures._asdict()
        for n, (name, figures) in enumerate(zip(classes, outcome.per_class, strict=True))
    ]
