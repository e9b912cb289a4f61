"""Evaluate: `map_blocks` from features to scores. Of training images, only winners are fetched."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed

from ..cache.blocks import key_of
from ..cache.scores import Scores
from ..cluster.on_cluster import Workers
from ..evaluation.outcome import Prediction, SplitOutcome, StoredSplit
from ..partitioned.features import Features, descriptor_blocks
from ..svm.calibration import probabilities
from ..svm.out_of_fold import mean_class_accuracy
from ..svm.trainer import Trainer
from .splitting import Experiment, Group, images_in, rows_in

_IMAGES_PER_TASK = 256  # scoring one partition is too little work for a task


def evaluate_split(
    workers: Workers, experiment: Experiment, trainer: Trainer, facts: dict[str, Any]
) -> SplitOutcome:
    sides = experiment.test, experiment.originals
    test, train = (_scores(trainer, groups) for groups in sides)
    summarise = partial(winners, trainer.temperature, len(test.features.blocks))
    chunks = _compute(workers, trainer, [test, train], summarise)
    best = (row for rows, _ in chunks for row in rows)
    tested, trained = (
        [
            Prediction(i, experiment.classes[n], *rest)
            for i, (n, *rest) in zip(images, best, strict=False)
        ]
        for images in map(images_in, sides)
    )
    return SplitOutcome(
        classes=experiment.classes,
        train=trained,
        test=tested,
        scores=np.concatenate([scores for _, scores in chunks]),
        unscored=experiment.unscored,
        copies=len(trainer.labels) - len(trained),
        words=[len(encoder.codebook.words) for encoder in trainer.features.embedding.encoders],
        svm=facts | {"offsets": trainer.offsets, "temperature": trainer.temperature},
        stored=StoredSplit(train, test),
        validation=images_in(experiment.validation),
        validation_accuracy=(
            validation_accuracy(workers, experiment, trainer) if experiment.validation else None
        ),
    )


def validation_accuracy(workers: Workers, experiment: Experiment, trainer: Trainer) -> float:
    scores = _scores(trainer, experiment.validation)
    chunks = _compute(workers, trainer, [scores], partial(winners, None, 0))
    predicted = np.array([number for rows, _ in chunks for number, _, _ in rows])
    return mean_class_accuracy(predicted, experiment.labels(experiment.validation))


def winners(
    temperature: float | None, whole_chunks: int, scores: np.ndarray, number: int
) -> tuple[list[tuple], np.ndarray]:
    """Each row's winning class, score and probability; and all scores, of the first few chunks."""
    chances = probabilities(scores, temperature).max(axis=1).tolist() if temperature else []
    best = scores.argmax(axis=1).tolist(), scores.max(axis=1).tolist()
    rows = list(zip(*best, chances or [None] * len(scores), strict=True))
    return rows, scores if number < whole_chunks else scores[:0]


def _scores(trainer: Trainer, groups: Sequence[Group]) -> Scores:
    embedding = trainer.features.embedding
    blocks = descriptor_blocks(trainer.space, rows_in(groups), embedding, _IMAGES_PER_TASK)
    head = delayed(trainer.head, pure=False)()
    key = key_of(trainer.key, trainer.offsets)
    return Scores(Features(blocks, embedding), head, key, len(trainer.classes))


def _compute(workers: Workers, trainer: Trainer, sides: Sequence[Scores], summarise: Any) -> list:
    blocks = [block for side in sides for block in side.features.blocks]
    # The head is loaded on a worker, so that its weights reach the others without the client.
    head, features = workers.delayed(trainer.head), Features(blocks, trainer.features.embedding)
    array = replace(sides[0], features=features, head=head).to_dask(workers.checked)
    return workers.compute(array, summarise)
