"""What a run found, and the figures that follow from it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from ..datasets.files import some_of
from ..datasets.targets import NONE
from ..job import Job
from ..method.model import Model
from ..splitting.folds import numbered
from ..splitting.relations import Relations
from ..svm.novelty import MAX_NOVELTY
from .intervals import Answers, Interval
from .metrics import (
    LEAST_CLASSES_FOR_TOP,
    ClassFigures,
    Confidence,
    Detection,
    among_the_top,
    class_figures,
    refusals,
)
from .rankings import Rankings
from .split_outcome import Prediction, SplitOutcome, counts_of, deviation_of, mean_of, recalls

TITLES = {
    "mean_class_accuracy": "mean per-class accuracy",
    "accuracy": "plain accuracy",
    "top5_accuracy": "among the top five",
    "mean_average_precision": "mean average precision",
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
    "roc_auc": "area under ROC",
}
_LEAST_TESTED = 10  # of a class; with fewer, its accuracy's interval may be over 50 points wide


@dataclass(frozen=True)
class StageRecord:
    name: str
    seconds: float  # on the clock, in this run
    computed: int = 0
    reused: int = 0
    work_seconds: float = 0.0  # summed over its blocks, whenever they were computed
    run_work_seconds: float = 0.0  # its part of this run's work, and of its span
    run_span_seconds: float = 0.0


@dataclass
class Timing:
    """Seconds in this run: of all tasks and the client, and along their longest chain."""

    work: float = 0.0
    span: float = 0.0


@dataclass(frozen=True)
class Outcome:
    job: Job
    splits: list[SplitOutcome]
    model: Model  # the first split's; with folds, that of all images
    stages: list[StageRecord]
    unreadable: dict[str, str]  # reason by path
    ignored: int
    notes: tuple[str, ...]
    relations: Relations
    timing: Timing = field(default_factory=Timing)

    def __repr__(self) -> str:
        score = "no score" if self.score is None else f"{self.score:.1%} {TITLES[self.metric]}"
        return f"<Outcome: {len(self.classes)} classes, {score}, in {self.job.out!r}>"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classifier.classes

    @cached_property
    def tested(self) -> list[Prediction]:
        """Of all splits."""
        return [one for split in self.splits for one in split.test]

    @property
    def has_accuracy(self) -> bool:
        return self.splits[0].has_accuracy

    @property
    def metric(self) -> str:
        """The main figure's key in the report."""
        if self.has_accuracy:
            return "mean_class_accuracy"
        return "roc_auc" if self.model.classifier.is_one_class else "mean_average_precision"

    @property
    def score(self) -> float | None:
        """The main figure; None if the test images give none."""
        return self.headlines[self.metric][0] if self.headlines else None

    @property
    def interval(self) -> Interval | None:
        """The 95% bounds of `score`."""
        return self.headlines[self.metric][1] if self.headlines else None

    @property
    def shortfall(self) -> str:
        """Why it fails --min-accuracy; empty if it does not."""
        if not (least := self.job.min_accuracy) or (self.score or 0) >= least - 1e-12:
            return ""
        if self.score is None:
            return f"{self.why_no_score} So --min-accuracy is not met."
        return f"The {TITLES[self.metric]} is {self.score:.4f}, under --min-accuracy {least:g}."

    @property
    def why_no_score(self) -> str:
        if not self.tested:
            return "Trained on every image, so there is no score."
        if self.model.classifier.is_multilabel:
            return "No test image has a label that was trained on, so there is no score."
        return f"A score needs test images both of {self.classes[0]} and of other classes."

    @cached_property
    def split_scores(self) -> list[float | None]:
        """The main figure of each split."""
        if self.has_accuracy:
            return [split.mean_class_accuracy for split in self.splits]
        each = (self.rankings[self.split_numbers == n].figures for n in range(len(self.splits)))
        return [figures[self.metric].value if figures else None for figures in each]

    @cached_property
    def split_numbers(self) -> np.ndarray:
        """Of each of `tested`."""
        return np.repeat(range(len(self.splits)), [len(split.test) for split in self.splits])

    @cached_property
    def answers(self) -> Answers:
        labels, right = (
            [one.image.label for one in self.tested],
            [one.is_right for one in self.tested],
        )
        return Answers(np.array(right, bool), numbered(labels), *self._rounds_and_units)

    @cached_property
    def rankings(self) -> Rankings:
        """Of each label by its probability; or of all but a lone class, by their novelty."""
        if self.model.classifier.is_one_class:
            novelty, is_other = self._novelty[:, None], ~self._is_known[:, None]
            return Rankings(
                novelty, is_other, novelty > MAX_NOVELTY, *self._rounds_and_units, by_roc=True
            )
        parts = [
            (s.link.probabilities(s.scores), s.targets.marks(), s.scores > 0) for s in self.splits
        ]
        scores, marks, given = map(np.concatenate, zip(*parts, strict=True))
        return Rankings(scores, marks, given, *self._rounds_and_units)

    @property
    def _rounds_and_units(self) -> tuple[np.ndarray, np.ndarray]:
        units = [self.relations.unit_of(one.image.path) for one in self.tested]
        return self.split_numbers * (not self.job.folds), numbered(units)

    @cached_property
    def _novelty(self) -> np.ndarray:
        return np.array([one.novelty for one in self.tested], float)

    @cached_property
    def _is_known(self) -> np.ndarray:
        is_known = np.concatenate([split.targets.labels != NONE for split in self.splits])
        return is_known | self.model.classifier.is_multilabel

    @cached_property
    def refusals(self) -> list[dict[str, Any]]:
        """What some values of --max-novelty would do to the test images, the default first."""
        is_rated = ~np.isnan(self._novelty)
        return refusals(self._novelty[is_rated], self._is_known[is_rated]) * bool(is_rated.any())

    @cached_property
    def counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each class, the test images that rightly got it, that got it, and that have it."""
        if self.has_accuracy:
            return counts_of(self.confusion)
        marks, given = self.rankings.marks, self.rankings.given
        if self.rankings.by_roc:
            marks, given = ~marks, ~given
        return (marks & given).sum(axis=0), given.sum(axis=0), marks.sum(axis=0)

    @cached_property
    def per_class(self) -> list[ClassFigures]:
        return class_figures(*self.counts)

    @cached_property
    def confusion(self) -> sparse.csr_array:
        """Test images by true class (rows) and predicted class (columns), over all splits."""
        return reduce(add, (split.confusion for split in self.splits))

    @cached_property
    def mean_class_accuracy(self) -> float | None:
        """The mean over the splits, or that of all folds together; None if nothing was tested."""
        return self.score if self.has_accuracy else None

    @property
    def mean_class_accuracy_std(self) -> float | None:
        return deviation_of([split.mean_class_accuracy for split in self.splits])

    @property
    def accuracy(self) -> float | None:
        return self.headlines.get("accuracy", (None,))[0]

    @cached_property
    def headlines(self) -> dict[str, tuple[float, Interval]]:
        """Each figure that there is, with its 95% bounds, by its key in the report."""
        if not self.tested:
            return {}
        if not self.has_accuracy:
            return {key: (one.value, one.interval) for key, one in self.rankings.figures.items()}
        kinds = {"mean_class_accuracy": (self.answers, True), "accuracy": (self.answers, False)}
        if len(self.classes) >= LEAST_CLASSES_FOR_TOP:
            right = [among_the_top(split.scores, split.targets.labels) for split in self.splits]
            kinds["top5_accuracy"] = replace(self.answers, right=np.concatenate(right)), False
        return {
            key: (answers.accuracy(by_class=by_class), answers.interval(by_class=by_class))
            for key, (answers, by_class) in kinds.items()
        }

    @cached_property
    def per_class_accuracy(self) -> dict[str, float | None]:
        return recalls(self.classes, self.confusion)

    @cached_property
    def unknown_classes(self) -> dict[str, int]:
        """How many held-out images have each class that the model lacks."""
        images = {one.image for one in self.tested if not self.has_accuracy}
        images.update(image for split in self.splits for image in split.left_out)
        counts, known = (
            Counter(label for image in images for label in image.labels),
            {*self.classes},
        )
        return {name: counts[name] for name in sorted(counts) if name not in known}

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Why the score may not mean what it seems to."""
        if self.interval is None:
            return ()
        units = {
            (label if is_known else "other classes", self.relations.unit_of(one.image.path))
            for one, is_known in zip(self.tested, self._is_known, strict=True)
            for label in one.image.labels
        }
        counts, sentences = Counter(label for label, _ in units), [*filter(None, [self.shortfall])]
        if self.unknown_classes and not self.model.classifier.is_one_class:
            unknown = some_of((f"{name} ({n:,})" for name, n in self.unknown_classes.items()), 50)
            sentences.append(f"The model lacks these, so they are not in the mean: {unknown}.")
        chance = 1 / max(len(counts), 2)
        if self.model.classifier.is_multilabel:
            chance = float(np.mean(self.counts[2][self.counts[2] > 0]) / len(self.tested))
        if self.interval[0] <= chance:
            sentences.append(
                "As far as the test images can tell, the model is no better than chance: "
                f"guessing scores {chance:.1%}."
            )
        if untested := [name for name in self.classes if name not in counts]:
            sentences.append(f"No test image, so not in the mean: {some_of(untested, 50)}.")
        if few := sorted((n, name) for name, n in counts.items() if n < _LEAST_TESTED):
            what = "unrelated test images" if self.relations.units else "test images"
            is_all = self.job.folds or not self.splits[0].train
            remedy = "Add images." if is_all else "Add images, or test all with --folds 5."
            sentences.append(
                f"Too few {what} to judge: {some_of(f'{name} ({n})' for n, name in few)}. "
                f"A class needs {_LEAST_TESTED}. {remedy}"
            )
        return tuple(sentences)

    @property
    def validation_accuracy(self) -> float | None:
        return mean_of([split.validation_accuracy for split in self.splits])

    @cached_property
    def confidence(self) -> Confidence | None:
        """None if no test image has a probability, or images have several labels."""
        rated = [one for one in self.tested if one.probability is not None and self.has_accuracy]
        probabilities = np.array([one.probability for one in rated])
        right = np.array([one.is_right for one in rated])
        return Confidence.of(probabilities, right) if rated else None

    @cached_property
    def detections(self) -> dict[str, Detection]:
        """By class, if there are two and both were tested."""
        if len(self.classes) != 2 or None in self.per_class_accuracy.values():
            return {}
        leads = np.concatenate([np.diff(split.scores)[:, 0] for split in self.splits])
        is_second = np.concatenate([split.targets.labels for split in self.splits]) == 1
        both = Detection.of(-leads, ~is_second), Detection.of(leads, is_second)
        return dict(zip(self.classes, both, strict=True))

    @cached_property
    def average_precision(self) -> dict[str, float | None]:
        """By label; or by class, if there are two."""
        if not (self.model.classifier.is_multilabel and self.tested):
            return {name: one.average_precision for name, one in self.detections.items()}
        pairs = zip(self.classes, self.rankings.average_precisions, strict=True)
        return {name: one and one.value for name, one in pairs}

    @cached_property
    def average_precision_intervals(self) -> dict[str, Interval]:
        if not (self.model.classifier.is_multilabel and self.tested):
            return {}
        pairs = zip(self.classes, self.rankings.average_precisions, strict=True)
        return {name: one.interval for name, one in pairs if one}

    @property
    def repeats(self) -> str:
        """What its `splits` are, in the plural."""
        if self.job.folds:
            return "folds"
        return "seeds" if any(one.image.side for one in self.tested[:1]) else "splits"

    @cached_property
    def skipped(self) -> list[tuple[str, str]]:
        """Path and reason: the unreadable images, and test images that a split left unscored."""
        unscored = {path: why for split in self.splits for path, why in split.unscored}
        return sorted((unscored | self.unreadable).items())

    @cached_property
    def used(self) -> int:
        """Images that some split trained on or scored."""
        paths = {p.image.path for split in self.splits for p in chain(split.train, split.test)}
        return len(paths) + len({image.path for s in self.splits for image in s.validation})
