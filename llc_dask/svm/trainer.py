"""Train: a small SVM streams its features in one task, and a large one is spread in rounds.

Some SVMs hold out a fold, to judge the rest.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..cache.blocks import Block, Damaged, Payload, key_of
from ..cluster.on_cluster import Workers
from ..cluster.workers import Threads
from ..kernels.machine.threads import Map, map_on
from ..method import training
from ..method.augmentation import ORIGINAL
from ..method.model import Batch, Embedding, Head
from ..partitioned.features import Features, descriptor_blocks, key_of_embedding
from ..partitioned.partitions import Workspace
from ..progress import Progress, Update
from ..sizing.memory import KEPT_BYTES
from ..splitting.relations import Relations
from ..stages.splitting import Experiment, images_in, rows_in
from .checkpoints import Checkpoints
from .out_of_fold import Folds
from .rounds import Problem
from .shards import shard_count
from .spread import Goal, Rounds
from .stream import LinearModel, progress_of

VERSION = 4


class FeatureStream:
    """Features as the SVM's batches. The first few stay in memory; the rest are read again."""

    def __init__(self, features: Features) -> None:
        self.sizes, self._features = features.sizes, features
        self._kept: dict[int, Batch] = {}
        self._room = KEPT_BYTES

    def pooled(self, number: int) -> Batch:
        if number in self._kept:
            return self._kept[number]
        batch = self._features.pooled(number)
        self._room -= sum(pooled.levels.nbytes for run in batch for pooled in run)
        if self._room >= 0:
            self._kept[number] = batch
        return batch


@dataclass(frozen=True)
class Trainer:
    """All that decides one SVM. Any process can get it from this, cached or anew."""

    space: Workspace
    features: Features
    classes: tuple[str, ...]
    folds: Folds
    seed: int
    c: float = 0.0
    held_out: int | None = None  # the fold that it does not train on
    # What its folds have taught. They go into its head, and do not change its training.
    offsets: tuple[float, ...] = ()
    temperature: float | None = None

    @property
    def labels(self) -> np.ndarray:
        return self.folds.labels

    @cached_property
    def key(self) -> str:
        return key_of(
            [VERSION, key_of_embedding(self.features.embedding)],
            [block.key for block in self.features.blocks],
            [self.labels.tolist(), self.space.settings.svm.model_dump() | {"c": self.c}, self.seed],
            [np.flatnonzero(self._is_held_out).tolist(), self.shards],
        )

    @property
    def shards(self) -> int:
        shape = len(self.labels), self.features.embedding.dimension, len(self.classes)
        return shard_count(self.space.settings.svm, *shape)

    def standardised(self) -> Embedding:
        def make() -> Payload:
            embedding = training.standardised(self.features.embedding, self.features)
            return Payload(arrays=embedding.scaling())

        return self.features.embedding.with_scaling(self._block("scaling").load(make).arrays)

    def train(self, report: Update, threads: int) -> Payload:
        """As a single stream, unless it is cached. Gives what `cached` does."""
        with map_on(threads) as each:
            if self.held_out is None:
                return Payload(self._result.ensure(partial(self._fit, report, each)))
            return self._result.load(partial(self._score_held_out, each))

    def cached(self) -> Payload | None:
        """The held-out scores, or else only how training went."""
        with suppress(Damaged):
            return Payload(self._result.facts()) if self.held_out is None else self._result.read()
        return None

    def goal(self) -> Goal:
        """For training in rounds, which ends in what `cached` gives."""
        svm, used = self.space.settings.svm, ~self._is_held_out
        costs = self.c * training.row_weights(self.labels, svm, used)
        problem = Problem(self.labels, costs, svm.loss == "hinge", self.seed)
        finish = partial(_store_spread, self._result, self.c)
        return Goal(Checkpoints(self.space.cache, self.key), problem, finish)

    def head(self) -> Head:
        def make() -> Payload:
            if self.shards == 1:
                return self._fit(lambda share: None)
            alone = Rounds(Threads(Progress()), self.features, self.shards, len(self.classes))
            goal = self.goal()._replace(finish=lambda svm, _: _payload_of(svm, self.c))
            return alone.train([goal])[0]

        arrays = self._result.load(make).arrays
        bias = arrays["bias"] + np.array(self.offsets, np.float32)
        return Head(self.classes, arrays["weights"], bias, self.temperature)

    @property
    def _is_held_out(self) -> np.ndarray:
        return self.folds.numbers == self.held_out

    @property
    def _result(self) -> Block:
        return self._block("head" if self.held_out is None else "held out")

    def _fit(self, report: Update, each: Map = map) -> Payload:
        svm = self._training(each).fit(self.c, on_epoch=lambda epoch: report(progress_of(epoch)))
        return _payload_of(svm, self.c)

    def _score_held_out(self, each: Map) -> Payload:
        scores = self._training(each).held_out_scores(self.c, self._is_held_out)
        return Payload(arrays={"scores": scores})

    def _training(self, each: Map = map) -> training.Training:
        data = FeatureStream(self.features), self.labels
        return training.Training(self.features.embedding, *data, self.seed, each)

    def _block(self, result: str) -> Block:
        return Block(self.space.cache, "train", key_of(result, self.key))


def trainers_for(
    workers: Workers,
    space: Workspace,
    experiments: Sequence[Experiment],
    embeddings: Sequence[Embedding],
    relations: Relations,
) -> list[Trainer]:
    """One for each experiment, with its standardising learned and no C yet."""
    trainers = list(map(partial(_trainer, space, relations), experiments, embeddings))
    if any(channel.pooling.standardise for channel in space.settings.channels.values()):
        embeddings = workers.call([trainer.standardised for trainer in trainers])
        trainers = list(map(partial(_trainer, space, relations), experiments, embeddings))
    return trainers


def train_all(workers: Workers, trainers: Sequence[Trainer]) -> list[Payload]:
    """What `Trainer.cached` gives for each, once it is trained."""
    streams = [trainer for trainer in trainers if trainer.shards == 1]
    report, threads = workers.reporter(), workers.spare_threads(max(len(streams), 1))
    streamed = workers.call([partial(trainer.train, report, threads) for trainer in streams])
    results = dict(zip((trainer.key for trainer in streams), streamed, strict=True))

    by_rows: dict[int, dict[str, Trainer]] = defaultdict(dict)
    with workers.accounting():
        for trainer in trainers:
            if trainer.shards > 1 and (cached := trainer.cached()):
                results[trainer.key] = cached
            elif trainer.shards > 1:
                by_rows[id(trainer.features)][trainer.key] = trainer
    for _, together in zip(workers.parts(len(by_rows)), by_rows.values(), strict=True):
        first, goals = next(iter(together.values())), [one.goal() for one in together.values()]
        rounds = Rounds(workers, first.features, first.shards, len(first.classes))
        results.update(zip(together, rounds.train(goals), strict=True))
    return [results[trainer.key] for trainer in trainers]


def _payload_of(svm: LinearModel, c: float) -> Payload:
    facts = {
        "c": c,
        "converged": bool(svm.converged),
        "objective": [epoch.objective for epoch in svm.history],
        "gap": [epoch.gap for epoch in svm.history],
    }
    return Payload(facts, {"weights": svm.weights, "bias": svm.bias})


def _store_spread(block: Block, c: float, svm: LinearModel, held_out: np.ndarray) -> Payload:
    payload = Payload(arrays={"scores": held_out}) if len(held_out) else _payload_of(svm, c)
    block.store(payload, time.perf_counter())
    return payload if len(held_out) else Payload(payload.facts)


def _trainer(
    space: Workspace, relations: Relations, experiment: Experiment, embedding: Embedding
) -> Trainer:
    blocks = descriptor_blocks(space, rows_in(experiment.train), embedding, training.BATCH_ROWS)
    labels = experiment.labels(experiment.train)
    units = [relations.unit_of(image.path) for image in images_in(experiment.train)]
    is_original = [rows.transform == ORIGINAL for rows, images in experiment.train for _ in images]
    folds = training.folds_for(units, labels, is_original, space.settings.svm)
    return Trainer(space, Features(blocks, embedding), experiment.classes, folds, experiment.seed)
