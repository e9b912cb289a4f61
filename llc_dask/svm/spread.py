"""Training spread over workers: each round of `svm/rounds.py` as a Dask graph.

    load_state  ─  score_rows  ─  propose  ─  sum_rows  ─  add_up  ─  advance
    by classes     by rows        by classes  by rows      a tree     by classes

A round starts from blocks and ends in blocks, so a failure costs at most that round. SVMs on the
same rows take their rounds together, and share each reading of them.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import TaskRef

from ..cache.blocks import Block, Damaged, Payload, key_of
from ..cluster.graph import Graph
from ..cluster.workers import Workers
from ..progress import Update, redirected
from . import shards, steps
from .batches import KEPT_BYTES, Batches
from .rounds import Problem
from .shards import Shard
from .steps import VERSION, Checkpoints
from .stream import Epoch, has_ended, progress_of

_RESTARTS = 2  # after a state is found damaged


class Goal(NamedTuple):
    """An SVM to train, and the task that ends it."""

    checkpoints: Checkpoints
    problem: Problem
    finish: steps.Finish


@dataclass(eq=False)
class _Svm:
    goal: Goal  # with its problem on the workers
    history: list[Epoch] = field(default_factory=list)


_Band = tuple[_Svm, list[steps.Place]]


class Rounds:
    """Some training rows, cut into shards and sketched, for any number of SVMs."""

    def __init__(self, workers: Workers, batches: Batches, count: int, classes: int) -> None:
        self._workers, self._shards = workers, Shard.all_of(batches, count)
        self._shape = classes, sum(batches.sizes), batches.dimension
        self._bands = shards.class_bands(*self._shape)
        # A task between every shard of rows and every shard of classes would swamp the scheduler.
        size = math.isqrt(len(self._shards))
        self._groups = [slice(first, first + size) for first in range(0, len(self._shards), size)]

        graph, room = Graph(workers), workers.count() * KEPT_BYTES
        fits = np.cumsum([shard.stored_bytes for shard in self._shards]) <= room
        fits &= 4 * fits.sum() >= len(fits)  # or they would take much memory, and save little
        placed = [graph.add(shards.place, *two) for two in zip(self._shards, fits, strict=True)]
        first, *blocks = (
            Block(batches.cache, "train", key_of(VERSION, batches.key, count, number))
            for number in range(1 + len(placed))
        )
        basis = graph.add(shards.learn_basis, first, batches)
        parts = [graph.add(shards.sketch, *two, basis) for two in zip(blocks, placed, strict=True)]
        shared = graph.add(part_of, basis, "origin"), graph.add(shards.join_sketches, *parts)
        self._origin, self._sketch, *self._placed = graph.keep([*shared, *placed])

    def train(self, goals: Sequence[Goal]) -> list[Any]:
        """What each goal's `finish` gives."""
        graph = Graph(self._workers)
        problems = graph.keep([graph.add(Problem, *goal.problem) for goal in goals])
        svms = [
            _Svm(goal._replace(problem=problem), goal.checkpoints.history())
            for goal, problem in zip(goals, problems, strict=True)
        ]
        with redirected() as update:  # the gap tells the progress, and not the tasks
            for _ in range(_RESTARTS):
                with suppress(Damaged):
                    return self._train(svms, update)
                svms = [_Svm(svm.goal) for svm in svms]
            return self._train(svms, update)

    def _train(self, svms: Sequence[_Svm], update: Update) -> list[Any]:
        while going := [svm for svm in svms if not has_ended(svm.history)]:
            for svm, epoch in zip(going, self._round(going), strict=True):
                svm.goal.checkpoints.block(len(svm.history)).ensure(partial(Payload, vars(epoch)))
                svm.history.append(epoch)
            update(min(progress_of(svm.history) for svm in going))
        graph = Graph(self._workers)
        return graph.compute([self._add_end(graph, svm) for svm in svms])

    def _round(self, svms: Sequence[_Svm]) -> list[Epoch]:
        graph, ends = Graph(self._workers), {svm: list[TaskRef]() for svm in svms}
        bands = [(svm, self._places(svm, band)) for svm in svms for band in self._bands]
        at_once = max(1, shards.band_classes(self._shape[2]) // sum(map(len, self._bands[0])))
        for start in range(0, len(bands), at_once):
            for svm, task in self._add_round(graph, bands[start : start + at_once]):
                ends[svm].append(task)
        return graph.compute([graph.add(steps.epoch_of, *its) for its in ends.values()])

    def _add_round(self, graph: Graph, bands: Sequence[_Band]) -> Iterator[tuple[_Svm, TaskRef]]:
        """A round of some bands. Yields the task that ends it for each shard of classes."""
        add = graph.add
        states = [[add(steps.load_state, place) for place in places] for _, places in bands]
        weights = [add(stack, 0, *(add(getattr, one, "weights") for one in its)) for its in states]
        by_shard = [add(shards.score_rows, shard, self._origin, *weights) for shard in self._placed]
        scores = [add(stack_rows, *by_shard[group]) for group in self._groups]

        proposals: list[list[TaskRef]] = [[] for _ in bands]
        for number, (svm, places) in enumerate(bands):
            for place, state, span in zip(places, states[number], _spans(places), strict=True):
                its = (add(part_of, rows, number, np.s_[:, span]) for rows in scores)
                proposals[number] += [
                    add(steps.propose, place, state, svm.goal.problem, self._sketch, *its)
                ]

        total = graph.total(
            [task for group in self._groups for task in self._add_sums(graph, group, proposals)]
        )

        for number, (svm, places) in enumerate(bands):
            changes = (add(part_of, total, number, span) for span in _spans(places))
            for inputs in zip(places, states[number], proposals[number], changes, strict=True):
                yield svm, add(steps.advance, *inputs)

    def _add_sums(
        self, graph: Graph, group: slice, proposals: Sequence[Sequence[TaskRef]]
    ) -> Iterator[TaskRef]:
        """For each shard of a `group`, its rows' sums in the amounts proposed for each band."""
        add, members = graph.add, self._shards[group]
        first, last = members[0].rows.start, members[-1].rows.stop
        parts = (
            [add(part_of, one, "amounts", slice(first, last)) for one in its] for its in proposals
        )
        amounts = [add(stack, 1, *its) for its in parts]
        for shard, placed in zip(members, self._placed[group], strict=True):
            rows = slice(shard.rows.start - first, shard.rows.stop - first)
            yield add(
                shards.sum_rows,
                placed,
                self._origin,
                *(add(part_of, a, ..., rows) for a in amounts),
            )

    def _add_end(self, graph: Graph, svm: _Svm) -> TaskRef:
        places = [place for band in self._bands for place in self._places(svm, band)]
        parts = (graph.add(steps.last_model, one, svm.goal.problem, self._origin) for one in places)
        return graph.add(steps.end_training, svm.goal.finish, svm.history, places, *parts)

    def _places(self, svm: _Svm, band: Sequence[np.ndarray]) -> list[steps.Place]:
        checkpoints, rounds = svm.goal.checkpoints, len(svm.history)
        return [steps.Place(checkpoints, self._shape, classes, rounds) for classes in band]


def stack(axis: int, *arrays: np.ndarray) -> np.ndarray:
    return np.concatenate(arrays, axis)


def stack_rows(*by_shard: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.concatenate(band) for band in zip(*by_shard, strict=True)]


def part_of(whole: Any, which: Any, index: Any = ...) -> np.ndarray:
    """Of one of its arrays. It is copied, so that the whole can be freed."""
    return (getattr(whole, which) if isinstance(which, str) else whole[which])[index].copy()


def _spans(places: Sequence[steps.Place]) -> list[slice]:
    ends = np.cumsum([0, *(len(place.classes) for place in places)])
    return [slice(*two) for two in pairwise(ends.tolist())]
