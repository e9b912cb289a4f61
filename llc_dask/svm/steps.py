"""The tasks of a shard of classes. They are narrow, and never see a row's features."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .checkpoints import Checkpoints
from .rounds import Ascent, Problem, Proposal
from .sketch import Sketch
from .stream import TOLERANCE, Epoch, LinearModel

# Given the model, and the scores (rows, classes) of the rows that it left out.
Finish = Callable[[LinearModel, np.ndarray], Any]


class Place(NamedTuple):
    """Some classes of an SVM, after so many rounds."""

    checkpoints: Checkpoints
    shape: tuple[int, int, int]  # the SVM's classes, rows and dimension
    classes: np.ndarray
    rounds: int


def load_state(place: Place) -> Ascent:
    if not place.rounds:
        return Ascent.start(place.classes, *place.shape)
    return place.checkpoints.state(place.rounds, place.classes)


def weights_of(state: Ascent) -> np.ndarray:
    return state.weights


def propose(
    place: Place, state: Ascent, problem: Problem, sketch: Sketch, *scores: np.ndarray
) -> Proposal:
    return state.propose(problem, sketch, np.concatenate(scores), place.rounds)


def amounts_of(proposal: Proposal, rows: slice) -> np.ndarray:
    return proposal.amounts[rows].copy()


def advance(
    place: Place, state: Ascent, proposal: Proposal, change: np.ndarray
) -> tuple[float, float]:
    """Store the next state. Gives the objective and the gap of this one."""
    place.checkpoints.store(
        place.rounds + 1, place.classes, lambda: state.advance(proposal, change)
    )
    return proposal.objective, proposal.gap


def epoch_of(*parts: tuple[float, float]) -> Epoch:
    objective, gap = map(sum, zip(*parts, strict=True))
    return Epoch(objective, gap / objective if objective else 0.0)


def last_model(place: Place, problem: Problem, origin: np.ndarray) -> tuple[np.ndarray, ...]:
    """The weights and bias that the last round scored, and the left-out rows' scores, by class."""
    scored = load_state(place._replace(rounds=place.rounds - 1))
    left_out = load_state(place).last_scores[problem.costs == 0] + scored.bias
    bias = scored.bias - np.einsum("kd,d->k", scored.weights, origin, dtype=np.float64)
    return scored.weights, bias.astype(np.float32), left_out.T.astype(np.float32)


def end_training(
    finish: Finish, history: Sequence[Epoch], places: Sequence[Place], *parts: tuple
) -> Any:
    weights, bias, scores = map(np.concatenate, zip(*parts, strict=True))
    model = LinearModel(weights, bias, tuple(history), history[-1].gap <= TOLERANCE)
    result = finish(model, np.ascontiguousarray(scores.T))
    for checkpoints, _, classes, rounds in places:
        checkpoints.remove(rounds - 1, classes)
        checkpoints.remove(rounds, classes)
    return result
