"""How unlike the training images a new one is.

A probability only says which class fits best. An image's *strangeness* says how badly even that
class fits. It is a weighted sum of these, less the class's score:

1. The distance of its features from the hull of the class's examples.
2. The distance of its mean descriptor from the class's, in the channel where that is furthest.
   Features are normalised, so they forget how far an image lies from every word. This does not.
3. For a lone class, each channel's worst error in reconstructing a patch, which finds small flaws.

With several labels, all training images are taken as one class and no score counts.

*Novelty* is the share of held-out training images that are less strange. Past the strangest of
them it goes on towards 1, along the tail that they suggest.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .distances import Gaussians, Hull
from .sketch import fold

MAX_NOVELTY = 0.999  # by default, an image above this gets no class
NOVELTY_PLACES = 6  # in our tables; strange images differ only in the last few
WIDTH, MEAN_WIDTH = 4096, 128  # of a folded vector of features, and of a mean descriptor
_DOUBTFUL = 0.95
_WITHIN_HELD_OUT = 0.998  # so the default cut always lies past the strangest held-out image


class Looks(NamedTuple):
    """What is known of some images."""

    features: np.ndarray  # (n, dimension)
    means: np.ndarray  # (n, channels, MEAN_WIDTH)
    errors: np.ndarray  # (n, channels), or (n, 0) where they are not needed


def trust_in(novelty: np.ndarray) -> np.ndarray:
    """How much of its probabilities an image keeps. They assume that it is of a known class.

    >>> trust_in(np.array([np.nan, 0.95, 0.975, 1])).round(2).tolist()
    [1.0, 1.0, 0.5, 0.0]
    """
    return np.nan_to_num((1 - novelty) / (1 - _DOUBTFUL), nan=1).clip(0, 1)


@dataclass(frozen=True)
class Novelty:
    signs: np.ndarray  # int8 (dimension,), for folding
    examples: np.ndarray  # int8 (n, WIDTH), of training images
    classes: np.ndarray  # int32 (n,), of the examples
    centres: np.ndarray  # as in `Gaussians`
    axes: np.ndarray
    weights: np.ndarray  # of the two distances, and then of any errors
    held_out: np.ndarray  # the strangeness of training images, ascending
    tail: np.ndarray  # (1,): the scale of strangeness on which novelty nears 1 past them

    @property
    def needs_errors(self) -> bool:
        return len(self.weights) > 2

    def of(self, looks: Looks, classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """(n,), for images with these best `classes` and `scores`."""
        folded, from_hull = fold(looks.features, self.signs, WIDTH), np.empty(len(classes))
        for number in np.unique(classes).tolist():
            if number not in self._hulls:
                self._hulls[number] = Hull(self.examples[self.classes == number])
            from_hull[classes == number] = self._hulls[number].distances(folded[classes == number])
        sizes = np.bincount(self.classes, minlength=len(self.centres))
        from_centre = Gaussians(self.centres, self.axes, sizes).distances(looks.means, classes)
        measures = np.column_stack([from_hull, from_centre.max(axis=1), looks.errors])
        return self.share(measures @ self.weights - scores)

    def share(self, strangeness: np.ndarray) -> np.ndarray:
        count = len(self.held_out)
        top = min(count / (count + 1), _WITHIN_HELD_OUT)
        within = np.interp(strangeness, self.held_out, np.linspace(top / count, top, count), left=0)
        # An exponential tail, but heavier where few images have told its scale.
        beyond = (strangeness - self.held_out[-1]).clip(0) / self.tail
        return within + (1 - top) * (1 - (1 + beyond / count) ** -count)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        return cls(**arrays) if arrays else None

    def fits(self, classes: int, dimension: int, channels: int) -> bool:
        """Whether a file's arrays are what they should be."""
        count, means = self.classes.size, (channels, MEAN_WIDTH)
        shapes = [(dimension,), (count, WIDTH), (count,), (classes, *means), (*means, MEAN_WIDTH)]
        shapes += [(2 + channels * self.needs_errors,), (max(self.held_out.size, 1),), (1,)]
        has_shapes = [array.shape for array in self.arrays().values()] == shapes
        return has_shapes and self.tail[0] > 0 and bool((self.classes >= 0).all())

    @cached_property
    def _hulls(self) -> dict[int, Hull]:
        """Each is prepared when it is first needed."""
        return {}

    def __getstate__(self) -> dict:
        return self.arrays()
