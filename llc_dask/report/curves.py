"""A run's charts: of its answers, its words and its SVM."""

import numpy as np

from ..evaluation.metrics import Detection
from ..evaluation.outcome import Outcome
from ..svm.stream import TOLERANCE
from .charts import Axis, Chart, Point
from .pictures import Vocabulary

_CURVE_POINTS = 256
_PERCENT = [0, 20, 40, 60, 80, 100]


def coverage_charts(outcome: Outcome) -> list[Chart]:
    """One, if there are probabilities."""
    if not outcome.confidence:
        return []
    line = _in_percent(*outcome.confidence.curve())
    y = Axis.around("Answers that are right, %", [100, *(point.y for point in line)], least_step=1)
    return [Chart(Axis("Images answered, the surest first, %", _PERCENT), y, {"": line})]


def detection_charts(outcome: Outcome) -> list[Chart]:
    """The ROC and precision-recall curves: of two classes, of all labels at once, or of novelty."""
    detections = outcome.detections
    if outcome.score is not None and not outcome.has_accuracy:
        scores, marks = outcome.rankings.scores.ravel(), outcome.rankings.marks.ravel()
        name = "other classes" if outcome.rankings.by_roc else "all labels"
        detections = {} if marks.all() else {name: Detection.of(scores, marks)}
    if not (pairs := detections.items()):
        return []
    roc = {f"{name}: area {one.roc_area:.3f}": _in_percent(*one.roc()) for name, one in pairs}
    precision = {
        f"{name}: area {one.average_precision:.3f}": _in_percent(*one.precision_recall())
        for name, one in pairs
    }
    return [
        Chart(Axis("False positives, %", _PERCENT), Axis("True positives, %", _PERCENT), roc),
        Chart(Axis("Recall, %", _PERCENT), Axis("Precision, %", _PERCENT), precision),
    ]


def _in_percent(x: np.ndarray, y: np.ndarray) -> list[Point]:
    kept = np.linspace(0, len(x) - 1, min(len(x), _CURVE_POINTS)).round().astype(int)
    return [Point(100 * x[n], 100 * y[n]) for n in kept]


def use_chart(vocabulary: Vocabulary) -> Chart:
    uses = np.sort(vocabulary.uses)[::-1] / (np.mean(vocabulary.uses) or 1)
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


def svm_charts(outcome: Outcome) -> list[Chart]:
    """None for a saved model, or one of a lone class."""
    if not outcome.splits[0].svm or outcome.model.classifier.is_one_class:
        return []

    def lines(key: str) -> dict[str, list[Point]]:
        return {
            # Both are estimates, and may fall to zero, which a logarithmic axis cannot show.
            f"split {n}": [
                Point(x, max(y, 1e-4), True) for x, y in enumerate(split.svm[key], start=1)
            ]
            for n, split in enumerate(outcome.splits)
        }

    objectives, gaps = lines("objective"), lines("gap")
    epochs = Axis.around("Epoch", [0, *map(len, gaps.values())], least_step=1)
    objective = Axis.decades("Objective", [p.y for line in objectives.values() for p in line])
    gap = Axis.decades("Relative gap", [TOLERANCE, *(p.y for line in gaps.values() for p in line)])
    return [Chart(epochs, objective, objectives), Chart(epochs, gap, gaps, ("stop", TOLERANCE))]
