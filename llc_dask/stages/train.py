"""Train: a task for each SVM streams its features. Some SVMs hold out a fold, to judge the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cache.features import Features, descriptor_blocks, key_of_embedding
from ..cache.partitions import Workspace
from ..cluster.workers import Workers
from ..images.folds import assign_folds
from ..images.relations import Relations
from ..kernels.svm import TOLERANCE, Epoch
from ..kernels.threads import Map, map_on
from ..method import training
from ..method.model import Batch, Embedding, Head
from ..progress import Update
from .memory import KEPT_BYTES
from .split import Experiment, images_in, rows_in

VERSION = 2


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
    held_out: int | None = None  # the fold that it does not train on

    @cached_property
    def key(self) -> str:
        return key_of(
            [VERSION, key_of_embedding(self.features.embedding)],
            [block.key for block in self.features.blocks],
            [self.labels.tolist(), self.space.settings.svm.model_dump() | {"c": self.c}, self.seed],
            [] if self.held_out is None else np.flatnonzero(self.folds == self.held_out).tolist(),
        )

    def standardised(self) -> Embedding:
        def make() -> Payload:
            embedding = training.standardised(self.features.embedding, self.features)
            return Payload(arrays=embedding.scaling())

        return self.features.embedding.with_scaling(self._block("scaling").load(make).arrays)

    def train(self, report: Update, threads: int) -> Payload:
        """Make sure that it is trained. Gives the held-out scores, or else only how it went."""
        with map_on(threads) as each:
            if self.held_out is None:
                return Payload(self._block("head").ensure(partial(self._fit, report, each)))
            return self._block("held out").load(partial(self._score_held_out, each))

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

    def _score_held_out(self, each: Map) -> Payload:
        scores = self._training(each).held_out_scores(self.c, self.folds == self.held_out)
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
    """What `Trainer.train` gives for each."""
    report, threads = workers.reporter(), workers.spare_threads(max(len(trainers), 1))
    return workers.call([partial(trainer.train, report, threads) for trainer in trainers])


def _trainer(
    space: Workspace, relations: Relations, experiment: Experiment, embedding: Embedding
) -> Trainer:
    blocks = descriptor_blocks(space, rows_in(experiment.train), embedding, training.BATCH_ROWS)
    labels = experiment.labels(experiment.train)
    units = [relations.unit_of(image.path) for image in images_in(experiment.train)]
    folds = assign_folds(units, labels.tolist(), training.FOLDS)
    features = Features(blocks, embedding)
    return Trainer(space, features, experiment.classes, labels, folds, experiment.seed)
