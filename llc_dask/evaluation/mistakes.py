"""Which of a run's mistakes are worth a look."""

from collections import defaultdict
from dataclasses import dataclass

from ..datasets.files import ImageFile
from .outcome import Outcome
from .split_outcome import Prediction

_PAIRS = 9
_EXAMPLES_OF_A_PAIR = 3
_CONFIDENT = 18


@dataclass(frozen=True)
class ConfusedPair:
    label: str
    predicted: str
    count: int  # over all splits, as is `tested`
    tested: int
    examples: list[Prediction]


def confused_pairs(outcome: Outcome) -> list[ConfusedPair]:
    """Those that take the largest share of a class, so that big classes do not fill the list."""
    tested = dict(zip(outcome.classes, outcome.confusion.sum(axis=1).tolist(), strict=True))
    groups = defaultdict(list)
    for one in _mistakes(outcome):
        groups[one.image.label, one.predicted].append(one)
    # A single mistake is no pattern, however small its class.
    ranked = sorted(groups, key=lambda p: (len(groups[p]) == 1, -len(groups[p]) / tested[p[0]]))
    return [
        ConfusedPair(
            *pair, len(groups[pair]), tested[pair[0]], _once_each(groups[pair], _EXAMPLES_OF_A_PAIR)
        )
        for pair in ranked[:_PAIRS]
    ]


def confident_mistakes(outcome: Outcome) -> list[Prediction]:
    return _once_each(_mistakes(outcome), _CONFIDENT)


def strangest(outcome: Outcome) -> list[Prediction]:
    """They are shown where there are no mistakes to show."""
    rated = (one for one in outcome.tested if one.novelty and not outcome.has_accuracy)
    return _once_each(sorted(rated, key=lambda one: -(one.novelty or 0)), _CONFIDENT)


def pictured_images(outcome: Outcome) -> list[ImageFile]:
    examples = [one for pair in confused_pairs(outcome) for one in pair.examples]
    shown = examples + confident_mistakes(outcome) + strangest(outcome)
    return list({one.image.path: one.image for one in shown}.values())


def _mistakes(outcome: Outcome) -> list[Prediction]:
    """Of all splits, the highest probability first."""
    wrong = (one for one in outcome.tested if outcome.has_accuracy and not one.is_right)
    return sorted(wrong, key=lambda one: (-(one.probability or 0), -one.score))


def _once_each(predictions: list[Prediction], most: int) -> list[Prediction]:
    """The first few; several splits may have tested one image."""
    firsts: dict[str, Prediction] = {}
    for one in predictions:
        firsts.setdefault(one.image.path, one)
    return list(firsts.values())[:most]
