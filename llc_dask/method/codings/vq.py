"""Vector quantisation: a patch as its nearest word."""

from typing import Any, ClassVar

import numpy as np

from ...kernels.coding.neighbours import WordIndex
from .base import Coding, Solver


class HardAssignment(Coding):
    # It is at its best as the root of counts.
    POOLING: ClassVar[dict[str, Any]] = {"method": "mean", "sqrt": True}

    def solver(self, words: np.ndarray, index: WordIndex) -> Solver:
        return lambda found: (found.first(1)[0], np.ones((len(found.points), 1), np.float32))
