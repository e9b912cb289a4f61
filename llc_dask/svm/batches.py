"""What the SVM asks of its training rows, which lie in storage."""

from collections.abc import Iterator
from typing import Any, Protocol, Self

import numpy as np

from ..kernels.machine.threads import Map
from ..storage.location import Location
from .novelty import Looks

BATCH_ROWS = 256
BATCH_BYTES = 64 * 2**20  # as floats
KEPT_BYTES = 256 * 2**20  # of stored rows that stay in a worker's memory between epochs


def rows_in_budget(dimension: int) -> int:
    """The most rows of features that are held as floats at once."""
    return max(1, BATCH_BYTES // (4 * dimension))


class Batches(Protocol):
    """Rows in batches, with the classes mixed in each. A slice has some of the batches."""

    @property
    def cache(self) -> Location | None: ...  # where the SVM keeps its own results
    @property
    def key(self) -> str: ...  # names the rows' values
    @property
    def sizes(self) -> list[int]: ...
    @property
    def dimension(self) -> int: ...
    @property
    def row_bytes(self) -> int: ...  # as stored

    def __getitem__(self, numbers: slice) -> Self: ...

    def __iter__(self) -> Iterator[Any]: ...

    def load(self, number: int) -> Any:
        """A batch as it is stored. Iterating gives them all."""

    def floats(self, loaded: Any, rows: np.ndarray | None = None, each: Map = map) -> np.ndarray:
        """A loaded batch as float32 (rows, dimension), or those `rows` of it."""

    def looks(
        self, number: int, loaded: Any, with_errors: bool, rows: np.ndarray | None = None
    ) -> Looks:
        """All that novelty is judged from, for the `rows` that are marked in a loaded batch."""
