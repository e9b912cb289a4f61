"""Train: one task for each split streams its features through the SVM."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from ..cache.blocks import Block, Payload, key_of
from ..cluster.workers import Workers
from ..formats.model_file import classifier_arrays, classifier_from
from ..kernels.svm import TOLERANCE, Epoch, fit_stream
from ..kernels.threads import Map, map_on
from ..method.model import Classifier
from ..method.normaliser import Normaliser, learn_normaliser
from ..method.training import CANDIDATES, assign_folds, row_weights, validate
from ..progress import Update
from . import encode
from .codebook import Encoders
from .partitions import Workspace, images_in
from .split import Experiment
from .stream import FeatureStream

VERSION = 1


@dataclass(frozen=True)
class Training:
    """All that decides one SVM. Any process can get the classifier from it, cached or anew."""

    space: Workspace
    experiment: Experiment
    encoders: Encoders
    c: float

    @cached_property
    def key(self) -> str:
        settings, train = self.space.settings, self.experiment.train
        return key_of(
            VERSION,
            [encode.block_of(self.space, rows, e).key for rows in train for e in self.encoders],
            [self._labels().tolist(), self.c, settings.svm.class_weights, self.experiment.seed],
            [[c.pooling for c in settings.channels.values()], settings.channel_lengths],
        )

    def train(self, report: Update, threads: int) -> dict[str, Any]:
        """Make sure that the SVM is trained, and return how that went."""
        block = Block(self.space.cache, "train", self.key)
        with map_on(threads) as each:
            return block.ensure(partial(self._fit, report, each))

    def classifier(self) -> Classifier:
        block = Block(self.space.cache, "train", self.key)
        content = block.load(partial(self._fit, lambda share: None))
        return classifier_from(content.arrays, self.space.settings)

    def validation_accuracy(self) -> float:
        def make() -> Payload:
            stream, labels = self._stream(self._normalisers()), self._labels()
            hashes = [content for rows in self.experiment.train for content in rows.hashes]
            data = stream.read, stream.batch_rows, labels, assign_folds(hashes, labels)
            svm, seed = self.space.settings.svm, self.experiment.seed
            return Payload({"accuracy": validate(*data, svm, c=self.c, seed=seed)})

        return Block(self.space.cache, "train", key_of("folds", self.key)).ensure(make)["accuracy"]

    def _fit(self, report: Update, each: Map = map) -> Payload:
        def on_epoch(epoch: Epoch) -> None:
            # The gap falls by a like factor each epoch, from about 1 to the tolerance.
            report(math.log(min(max(epoch.gap, TOLERANCE), 1), TOLERANCE))

        normalisers, labels = self._normalisers(), self._labels()
        stream = self._stream(normalisers, each)
        svm = fit_stream(
            stream.read,
            stream.batch_rows,
            labels,
            len(self.experiment.classes),
            c=self.c,
            row_weights=row_weights(labels, self.space.settings.svm),
            seed=self.experiment.seed,
            on_epoch=on_epoch,
            each=each,
        )
        facts = {
            "c": self.c,
            "converged": bool(svm.converged),
            "objective": [epoch.objective for epoch in svm.history],
            "gap": [epoch.gap for epoch in svm.history],
        }
        return Payload(facts, classifier_arrays(Classifier(normalisers, svm.weights, svm.bias)))

    def _labels(self) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(self.experiment.classes)}
        return np.array([numbers[image.label] for image in images_in(self.experiment.train)])

    def _normalisers(self) -> tuple[Normaliser, ...]:
        return tuple(
            learn_normaliser(
                encoder.settings.pooling,
                length,
                (encode.read_pooled(self.space, rows, encoder) for rows in self.experiment.train),
            )
            for encoder, length in zip(
                self.encoders, self.space.settings.channel_lengths, strict=True
            )
        )

    def _stream(self, normalisers: Sequence[Normaliser], each: Map = map) -> FeatureStream:
        return FeatureStream(self.space, self.experiment.train, self.encoders, normalisers, each)


@dataclass(frozen=True)
class Trained:
    training: Training
    facts: dict[str, Any]  # for the report

    def classifier(self, workers: Workers) -> Delayed:
        """Loaded on a worker, so that the weights reach other workers without the client."""
        return workers.delayed(self.training.classifier)


def train_classifiers(
    workers: Workers,
    space: Workspace,
    experiments: Sequence[Experiment],
    encoders: Sequence[Encoders],
) -> list[Trained]:
    c = space.settings.svm.c
    trainings = [
        Training(space, experiment, its_encoders, CANDIDATES[0] if c == "auto" else c)
        for experiment, its_encoders in zip(experiments, encoders, strict=True)
    ]
    extra: list[dict[str, Any]] = [{} for _ in trainings]
    if c == "auto":
        trials = [replace(one, c=c).validation_accuracy for one in trainings for c in CANDIDATES]
        accuracies = np.reshape(workers.call(trials), (len(trainings), -1))
        for number, row in enumerate(accuracies):
            trainings[number] = replace(trainings[number], c=CANDIDATES[row.argmax()])
            extra[number] = {
                "validation": dict(zip(map(str, CANDIDATES), row.tolist(), strict=True))
            }
    report, threads = workers.reporter(), workers.spare_threads(len(trainings))
    facts = workers.call([partial(training.train, report, threads) for training in trainings])
    return [Trained(one, a | b) for one, a, b in zip(trainings, facts, extra, strict=True)]
