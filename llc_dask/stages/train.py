"""Train: one task for each split streams its features through the SVM."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cache.features import Features, descriptor_blocks, key_of_embedding
from ..cache.partitions import Workspace
from ..cluster.workers import Workers
from ..kernels.svm import TOLERANCE, Epoch
from ..kernels.threads import Map, map_on
from ..method import training
from ..method.model import Batch, Embedding, Head
from ..progress import Update
from .memory import KEPT_BYTES
from .split import Experiment, rows_in

VERSION = 1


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
    labels: np.ndarray
    folds: np.ndarray
    seed: int
    c: float = 0.0

    @cached_property
    def key(self) -> str:
        return key_of(
            [VERSION, key_of_embedding(self.features.embedding)],
            [block.key for block in self.features.blocks],
            [self.labels.tolist(), self.space.settings.svm.model_dump() | {"c": self.c}, self.seed],
        )

    def standardised(self) -> Embedding:
        def make() -> Payload:
            embedding = training.standardised(self.features.embedding, self.features)
            return Payload(arrays=embedding.scaling())

        return self.features.embedding.with_scaling(self._block("scaling").load(make).arrays)

    def validation_accuracy(self) -> float:
        def make() -> Payload:
            return Payload(arrays={"scores": self._training().out_of_fold(self.c)})

        scores = self._block("out of fold").load(make).arrays["scores"]
        return training.mean_class_accuracy(scores, self.labels)

    def train(self, report: Update, threads: int) -> dict[str, Any]:
        """Make sure that the SVM is trained, and return how that went."""
        with map_on(threads) as each:
            return self._block("head").ensure(partial(self._fit, report, each))

    def head(self) -> Head:
        arrays = self._block("head").load(partial(self._fit, lambda share: None)).arrays
        return Head(self.classes, arrays["weights"], arrays["bias"])

    def _fit(self, report: Update, each: Map = map) -> Payload:
        def on_epoch(epoch: Epoch) -> None:
            # The gap falls by a like factor each epoch, from about 1 to the tolerance.
            report(math.log(min(max(epoch.gap, TOLERANCE), 1), TOLERANCE))

        svm = self._training(each).fit(self.c, on_epoch=on_epoch)
        facts = {
            "c": self.c,
            "converged": bool(svm.converged),
            "objective": [epoch.objective for epoch in svm.history],
            "gap": [epoch.gap for epoch in svm.history],
        }
        return Payload(facts, {"weights": svm.weights, "bias": svm.bias})

    def _training(self, each: Map = map) -> training.Training:
        data = FeatureStream(self.features), self.labels, self.folds
        return training.Training(self.features.embedding, *data, self.seed, each)

    def _block(self, result: str) -> Block:
        return Block(self.space.cache, "train", key_of(result, self.key))


def train_heads(
    workers: Workers,
    space: Workspace,
    experiments: Sequence[Experiment],
    embeddings: Sequence[Embedding],
) -> list[tuple[Trainer, dict[str, Any]]]:
    """Each split's trainer, with its SVM in the cache, and the facts for the report."""
    trainers = list(map(partial(_trainer, space), experiments, embeddings))
    if any(channel.pooling.standardise for channel in space.settings.channels.values()):
        embeddings = workers.call([trainer.standardised for trainer in trainers])
        trainers = list(map(partial(_trainer, space), experiments, embeddings))

    svm, candidates = space.settings.svm, training.candidates(space.settings.svm)
    trials = [replace(one, c=c).validation_accuracy for one in trainers for c in candidates]
    table = np.reshape(workers.call(trials), (len(trainers), len(candidates))).tolist()
    trainers = [
        replace(trainer, c=training.choose_c(svm, accuracies))
        for trainer, accuracies in zip(trainers, table, strict=True)
    ]

    report, threads = workers.reporter(), workers.spare_threads(len(trainers))
    facts = workers.call([partial(trainer.train, report, threads) for trainer in trainers])
    for its_facts, accuracies in zip(facts, table, strict=True):
        if accuracies:
            its_facts["validation"] = dict(zip(map(str, candidates), accuracies, strict=True))
    return list(zip(trainers, facts, strict=True))


def _trainer(space: Workspace, experiment: Experiment, embedding: Embedding) -> Trainer:
    blocks = descriptor_blocks(space, rows_in(experiment.train), embedding, training.BATCH_ROWS)
    labels = experiment.labels(experiment.train)
    names = [content for group in experiment.train for content in group.hashes]
    folds = training.assign_folds(names, labels)
    features = Features(blocks, embedding)
    return Trainer(space, features, experiment.classes, labels, folds, experiment.seed)
