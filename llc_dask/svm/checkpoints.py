"""An SVM that is trained in rounds, as the cache holds it between them.

Each shard of classes has a block for its state after each round, of which the last two are kept.
Once all have theirs, a small block records the round.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import numpy as np

from ..cache.blocks import Block, Damaged, Payload, key_of
from ..storage.location import Location
from .rounds import Ascent
from .stream import Epoch

VERSION = 2


@dataclass(frozen=True)
class Checkpoints:
    cache: Location | None
    key: str  # of the SVM

    def history(self) -> list[Epoch]:
        """Of the rounds that are finished."""
        epochs = []
        with suppress(Damaged):
            for number in count():
                epochs.append(Epoch(**self._block(number).facts()))
        return epochs

    def record(self, number: int, epoch: Epoch) -> None:
        self._block(number).ensure(lambda: Payload(vars(epoch)))

    def state(self, rounds: int, classes: np.ndarray) -> Ascent:
        """After so many `rounds`. Raises `Damaged` if it is not there."""
        return Ascent(**self._block(rounds, *classes.tolist()).read().arrays)

    def store(self, rounds: int, classes: np.ndarray, make: Callable[[], Ascent]) -> None:
        self._block(rounds, *classes.tolist()).load(lambda: Payload(arrays=vars(make())))
        self.remove(rounds - 2, classes)

    def remove(self, rounds: int, classes: np.ndarray) -> None:
        if rounds > 0:
            self._block(rounds, *classes.tolist()).remove()

    def _block(self, *place: int) -> Block:
        return Block(self.cache, "train", key_of(VERSION, self.key, place))
