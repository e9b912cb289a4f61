"""Evaluate: `map_blocks` from features to scores. Only each image's winner reaches the client."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed

from ..cache.features import Features, descriptor_blocks
from ..cache.scores import Scores
from ..cluster.workers import Workers
from ..report.outcome import Prediction, SplitOutcome, StoredSplit
from .split import Experiment, Group, images_in, rows_in
from .train import Trainer

_IMAGES_PER_TASK = 256  # scoring one partition is too little work for a task


def evaluate_split(
    workers: Workers, experiment: Experiment, trainer: Trainer, facts: dict[str, Any]
) -> SplitOutcome:
    embedding = trainer.features.embedding
    sides = experiment.originals, experiment.test

    def scores(groups: Sequence[Group], head: Delayed) -> Scores:
        blocks = descriptor_blocks(trainer.space, rows_in(groups), embedding, _IMAGES_PER_TASK)
        return Scores(Features(blocks, embedding), head, trainer.key, len(experiment.classes))

    # The head is loaded on a worker, so that its weights reach the others without the client.
    train, test = (scores(groups, delayed(trainer.head, pure=False)()) for groups in sides)
    both = Features([*train.features.blocks, *test.features.blocks], embedding)
    array = replace(train, features=both, head=workers.delayed(trainer.head)).to_dask(
        workers.checked
    )
    best = (pair for chunk in workers.compute(array, winners) for pair in chunk)
    predictions = [
        [Prediction(image, experiment.classes[number], score) for image, (number, score) in pairs]
        for pairs in (zip(images_in(groups), best, strict=False) for groups in sides)
    ]
    return SplitOutcome(
        classes=experiment.classes,
        train=predictions[0],
        test=predictions[1],
        unscored=experiment.unscored,
        copies=len(trainer.labels) - len(predictions[0]),
        words=[len(encoder.codebook.words) for encoder in embedding.encoders],
        svm=facts,
        stored=StoredSplit(train, test),
    )


def winners(scores: np.ndarray, number: int) -> list[tuple[int, float]]:
    """The number of each row's winning class, and its score."""
    return list(zip(scores.argmax(axis=1).tolist(), scores.max(axis=1).tolist(), strict=True))
