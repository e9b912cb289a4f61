"""Altered copies of training images."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from .settings import Augment


@dataclass(frozen=True)
class Transform:
    mirror: bool = False
    degrees: float = 0.0

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        if self.mirror:
            pixels = cv2.flip(pixels, 1)
        if self.degrees:
            height, width = pixels.shape[:2]
            turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), self.degrees, 1)
            # Black corners would add edges that only the copies have.
            pixels = cv2.warpAffine(pixels, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)
        return pixels


ORIGINAL = Transform()


def transforms_of(settings: Augment) -> list[Transform]:
    """`ORIGINAL`, and then the copies in the order in which they are added."""
    angles = [0.0, settings.degrees, -settings.degrees] if settings.degrees else [0.0]
    mirrors = [False, True] if settings.mirror else [False]
    return [Transform(mirror, angle) for angle in angles for mirror in mirrors]


def copies_by_class(labels: Iterable[str], settings: Augment) -> dict[str, int]:
    """How many copies to make of each training image, by its class.

    A small class gets as many as fit without its outgrowing the largest.

    Examples
    --------
    >>> copies_by_class("aab", Augment(classes="small"))
    {'a': 0, 'b': 1}
    """
    counts, most = Counter(labels), len(transforms_of(settings)) - 1
    if settings.classes != "small":
        return dict.fromkeys(counts, most if settings.classes == "all" else 0)
    largest = max(counts.values())
    return {label: min(largest // count - 1, most) for label, count in counts.items()}
