"""Evaluate: score every image of a split, where its features lie."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cluster.workers import Workers
from ..method.model import Classifier
from ..method.normaliser import join
from ..report.outcome import Prediction, SplitOutcome
from . import encode
from .codebook import Encoders
from .partitions import Rows, Workspace, bundled, images_in
from .train import Trained

VERSION = 1
_IMAGES_PER_TASK = 512  # scoring one partition is too little work for a task


def evaluate_split(workers: Workers, space: Workspace, trained: Trained) -> SplitOutcome:
    experiment, encoders = trained.training.experiment, trained.training.encoders
    groups = [*experiment.test, *experiment.originals]
    task = partial(score_rows, space, trained.training.key)
    shared = workers.shared(encoders), trained.classifier(workers)
    bundles = bundled(groups, _IMAGES_PER_TASK)
    results = workers.run(lambda items: workers.map_blocks(task, items, *shared), bundles)
    winners = (winner for result in results for winner in result)
    predictions = [
        Prediction(image, experiment.classes[number], score)
        for image, (number, score) in zip(images_in(groups), winners, strict=True)
    ]
    tested = len(images_in(experiment.test))
    return SplitOutcome(
        classes=experiment.classes,
        test=sorted(predictions[:tested], key=lambda prediction: prediction.image.path),
        train=predictions[tested:],
        unscored=experiment.unscored,
        copies=len(images_in(experiment.copies)),
        words=[len(encoder.codebook.words) for encoder in encoders],
        svm=trained.facts,
    )


def score_rows(
    space: Workspace,
    trained: str,
    groups: Sequence[Rows],
    encoders: Encoders,
    classifier: Classifier,
) -> list[tuple[int, float]]:
    """The number of each row's winning class, and its score."""

    def make() -> Payload:
        winners: list[tuple[int, float]] = []
        for rows in groups:
            pooled = [encode.read_pooled(space, rows, encoder) for encoder in encoders]
            scores = classifier.scores(join(classifier.normalisers, pooled))
            winners += zip(np.argmax(scores, 1).tolist(), np.max(scores, 1).tolist(), strict=True)
        return Payload({"winners": winners})

    key = key_of(VERSION, trained, [(rows.hashes, rows.partition.treatment) for rows in groups])
    return Block(space.cache, "evaluate", key).ensure(make)["winners"]
