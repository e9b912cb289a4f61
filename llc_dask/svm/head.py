"""A trained SVM, from features to scores, probabilities and novelty."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from ..datasets.files import BAR
from ..errors import UserError
from .calibration import Softmax
from .novelty import Looks, Novelty, trust_in
from .sigmoids import Sigmoids

NOVELTY_PREFIX = "novelty_"  # of its arrays, in a model's file
_COLUMNS = 1024  # that are widened at once

Link = Softmax | Sigmoids  # from scores to probabilities, for one class to an image or several


class Best(NamedTuple):
    """Some images' answers. The first three arrays are (images, top), the likeliest first."""

    classes: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray  # NaN if the model gives none
    novelty: np.ndarray  # (images,), likewise
    given: np.ndarray  # (images, labels or 0): the probability of each given label, and else NaN

    @classmethod
    def of(cls, assessed: np.ndarray, link: Link, top: int = 1) -> Self:
        """From what `Head.assess` gives."""
        scores, novelty = assessed[:, :-1], assessed[:, -1].copy()
        chances, is_multilabel = probabilities_of(assessed, link), isinstance(link, Sigmoids)
        ranked = link.probabilities(scores) if is_multilabel else scores
        best = np.argsort(-ranked, axis=1, kind="stable")[:, :top].copy()
        best_scores, best_chances = (np.take_along_axis(one, best, 1) for one in (scores, chances))
        given = np.where(scores > 0, chances, np.nan) if is_multilabel else chances[:, :0]
        return cls(best, best_scores, best_chances, novelty, given.astype(np.float32))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def names(self, classes: Sequence[str], min_probability: float = 0) -> list[str]:
        """Each image's best class, or else those of its labels that reach `min_probability`."""
        if not self.given.shape[1]:
            return [classes[number] for number in self.classes[:, 0].tolist()]
        marks = self.given.round(4) >= min_probability
        return [BAR.join(compress(classes, row)) for row in marks.tolist()]


@dataclass(frozen=True)
class Head:
    classes: tuple[str, ...]
    weights: np.ndarray  # (classes, dimension)
    bias: np.ndarray  # (classes,)
    link: Link = Softmax()  # noqa: RUF009  # it is immutable
    novelty: Novelty | None = None

    @property
    def is_multilabel(self) -> bool:
        return isinstance(self.link, Sigmoids)

    @property
    def is_one_class(self) -> bool:
        return len(self.classes) == 1 and not self.is_multilabel

    @property
    def has_probabilities(self) -> bool:
        return isinstance(self.link, Sigmoids) or self.link.temperature is not None

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"weights": self.weights, "bias": self.bias}
        if isinstance(self.link, Sigmoids):
            arrays |= self.link._asdict()
        if self.novelty:
            arrays |= {
                NOVELTY_PREFIX + name: array for name, array in self.novelty.arrays().items()
            }
        return arrays

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(n, classes), from `features` (n, dimension).

        The highest wins. With several labels, each that is above 0 is given.
        """
        # In float32 an image's last digits would depend on the others in its batch.
        scores = np.tile(self.bias.astype(np.float64), (len(features), 1))
        for start in range(0, features.shape[1], _COLUMNS):
            rows, weights = (one[:, start : start + _COLUMNS] for one in (features, self.weights))
            scores += rows.astype(np.float64) @ weights.astype(np.float64).T
        return scores.astype(np.float32)

    def assess(self, looks: Looks) -> np.ndarray:
        """The scores, and last the novelty: (n, classes + 1)."""
        scores, novelty = self.scores(looks.features), np.full(len(looks.features), np.nan)
        if self.novelty:
            novelty = self.novelty.of(looks, *best_classes(scores, self.is_multilabel))
        return np.column_stack([scores, novelty.astype(np.float32)])

    def probabilities(self, assessed: np.ndarray) -> np.ndarray:
        """(n, classes), from what `assess` gives."""
        if not self.has_probabilities:
            raise UserError(self.why_no_probabilities)
        return probabilities_of(assessed, self.link)

    @property
    def why_no_probabilities(self) -> str:
        if self.is_one_class:
            return "A model of one class gives no probabilities. Use its novelty."
        return (
            "This model gives no probabilities: it was saved before version 0.3.0, or no class had "
            "two unrelated training images to calibrate them with. Train it again to get them."
        )

    def require_novelty(self) -> None:
        if not self.novelty:
            raise UserError(
                "This model gives no novelty: it was saved before version 0.4.0, or had too few "
                "unrelated training images to calibrate it with. Train it again to get it."
            )


def probabilities_of(assessed: np.ndarray, link: Link) -> np.ndarray:
    """A very novel image's fade: towards equal ones, or with several labels towards 0."""
    scores, trust = assessed[:, :-1], trust_in(assessed[:, -1:])
    ignorant = 0 if isinstance(link, Sigmoids) else 1 / scores.shape[1]
    return trust * link.probabilities(scores) + (1 - trust) * ignorant


def best_classes(scores: np.ndarray, is_multilabel: bool) -> tuple[np.ndarray, np.ndarray]:
    """The class that each row's novelty is judged against, and the score that counts in it."""
    if is_multilabel:  # an image may rightly have no label
        return np.zeros(len(scores), int), np.zeros(len(scores))
    return scores.argmax(axis=1), scores.max(axis=1)
