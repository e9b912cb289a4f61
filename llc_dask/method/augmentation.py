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


def copies_by_class(labels: Iterable[str], settings: Augment) -> dict[str, list[Transform]]:
    """The copies to make of each training image, by its class.

    A small class gets as many as fit without its outgrowing the largest.

    Examples
    --------
    >>> copies_by_class("aab", Augment(classes="small"))
    {'a': [], 'b': [Transform(mirror=True, degrees=0.0)]}
    """
    angles = [0.0, settings.degrees, -settings.degrees] if settings.degrees else [0.0]
    mirrors = [False, True] if settings.mirror else [False]
    transforms = [Transform(mirror, angle) for angle in angles for mirror in mirrors][1:]
    counts = Counter(labels)
    largest = max(counts.values())
    return {
        label: {
            "none": [],
            "small": transforms[: largest // count - 1],
            "all": transforms,
        }[settings.classes]
        for label, count in counts.items()
    }
