"""The tasks of a shard of classes. They are narrow, and never see a row's features.

Each shard has a block for its state after each round, of which the last two are kept. Once all
have theirs, a small block records the round.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..cache.blocks import Block, Damaged, key_of
from ..storage.location import Location
from .rounds import Ascent, Problem, Proposal
from .sketch import Sketch
from .stream import TOLERANCE, Epoch, LinearModel

VERSION = 3
# Given the model, and the scores (rows, classes) of the rows that it left out.
Finish = Callable[[LinearModel, np.ndarray], Any]


class Checkpoints(NamedTuple):
    cache: Location | None
    key: str  # of the SVM

    def block(self, *place: int) -> Block:
        return Block(self.cache, "train", key_of(VERSION, self.key, place))

    def history(self) -> list[Epoch]:
        """Of the rounds that are finished."""
        epochs: list[Epoch] = []
        with suppress(Damaged):
            while True:
                epochs.append(Epoch(**self.block(len(epochs)).facts()))
        return epochs


class Place(NamedTuple):
    """Some classes of an SVM, after so many rounds."""

    checkpoints: Checkpoints
    shape: tuple[int, int, int]  # the SVM's classes, rows and dimension
    classes: np.ndarray
    rounds: int

    def block(self, later: int = 0) -> Block:
        return self.checkpoints.block(self.rounds + later, *self.classes.tolist())


def load_state(place: Place) -> Ascent:
    """Raises `Damaged` if it is not there."""
    if not place.rounds:
        return Ascent.start(place.classes, *place.shape)
    return Ascent(**place.block().read().arrays)


def propose(
    place: Place, state: Ascent, problem: Problem, sketch: Sketch, *scores: np.ndarray
) -> Proposal:
    return state.propose(problem, sketch, np.concatenate(scores), place.rounds)


def advance(
    place: Place, state: Ascent, proposal: Proposal, change: np.ndarray
) -> tuple[float, float]:
    """Store the next state. Gives the objective and the gap of this one."""
    place.block(1).arrays(lambda: vars(state.advance(proposal, change)))
    if place.rounds > 1:
        place.block(-1).remove()
    return proposal.objective, proposal.gap


def epoch_of(*parts: tuple[float, float]) -> Epoch:
    objective, gap = map(sum, zip(*parts, strict=True))
    return Epoch(objective, gap / objective if objective else 0.0)


def last_model(place: Place, problem: Problem, origin: np.ndarray) -> tuple[np.ndarray, ...]:
    """The average's weights and bias, and its scores of the rows that were left out, by class."""
    state = load_state(place)
    weights, left_out = state.average_weights, state.average_scores[problem.costs == 0]
    bias = state.average_bias - np.einsum("kd,d->k", weights, origin, dtype=np.float64)
    return weights, bias.astype(np.float32), left_out.T


def end_training(
    finish: Finish, history: Sequence[Epoch], places: Sequence[Place], *parts: tuple
) -> Any:
    weights, bias, scores = map(np.concatenate, zip(*parts, strict=True))
    model = LinearModel(weights, bias, tuple(history), history[-1].gap <= TOLERANCE)
    result = finish(model, np.ascontiguousarray(scores.T))
    for place, later in product(places, (-1, 0)):
        place.block(later).remove()
    return result
