"""A split's training features as batches, read from storage when they are asked for."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ..kernels.threads import Map
from ..method.normaliser import Normaliser
from .codebook import Encoders
from .encode import read_pooled
from .memory import KEPT_BYTES, rows_in_budget
from .partitions import Rows, Workspace, bundled, images_in

_BATCH_ROWS = 256


class FeatureStream:
    def __init__(
        self,
        space: Workspace,
        groups: Sequence[Rows],
        encoders: Encoders,
        normalisers: Sequence[Normaliser],
        each: Map = map,
    ) -> None:
        self._space, self._encoders, self._normalisers = space, encoders, normalisers
        self._each = each
        self._dimension = sum(encoder.dimension for encoder in encoders)
        self._kept: dict[int, np.ndarray] = {}
        self._room = KEPT_BYTES

        enough = min(_BATCH_ROWS, rows_in_budget(self._dimension))
        self._batches = bundled(groups, enough)
        self.batch_rows = [len(images_in(batch)) for batch in self._batches]

    def read(self, number: int) -> np.ndarray:
        """One batch (rows, dimension), normalised, with its channels side by side."""
        if number in self._kept:
            return self._kept[number]
        batch = np.empty((self.batch_rows[number], self._dimension), np.float32)

        def fill(rows: Rows, row: int) -> None:
            column = 0
            for encoder, normaliser in zip(self._encoders, self._normalisers, strict=True):
                normaliser.write(read_pooled(self._space, rows, encoder), batch, row, column)
                column += encoder.dimension

        groups = self._batches[number]
        starts = accumulate((len(rows.positions) for rows in groups[:-1]), initial=0)
        list(self._each(fill, groups, starts))
        if batch.nbytes <= self._room:
            self._kept[number] = batch
            self._room -= batch.nbytes
        return batch
