"""Evaluate: `map_blocks` from features to scores. Of training images, only winners are fetched."""

import math
from dataclasses import replace

import numpy as np

from ..cluster.current import current_workers
from ..evaluation.outcome import Prediction, SplitOutcome, StoredSplit
from ..partitioned.features import Features
from ..svm.head import Best
from .splitting import TEST, TRAIN, VALIDATION, Experiment
from .training import Classifier


def evaluate(classifier: Classifier, features: Features, experiment: Experiment) -> SplitOutcome:
    features = replace(features, embedding=classifier.embedding)
    trained, test, validation = (features[experiment.sides == s] for s in (TRAIN, TEST, VALIDATION))
    originals = trained[trained.is_original]
    chunks = current_workers().compute(classifier.scores(test))

    def predictions(rows: Features, winners: Best) -> list[Prediction]:
        columns = (column[:, 0].tolist() for column in winners)
        return [
            Prediction(image, classifier.classes[n], score, None if math.isnan(chance) else chance)
            for image, n, score, chance in zip(rows.images, *columns, strict=True)
        ]

    return SplitOutcome(
        classes=classifier.classes,
        train=predictions(originals, classifier.winners(originals)),
        test=predictions(
            test, Best.joined(Best.of(one, classifier.svm.temperature) for one in chunks)
        ),
        scores=np.concatenate(chunks),
        unscored=experiment.unscored,
        copies=len(trained) - len(originals),
        words=[len(words) for words in classifier.embedding.words.values()],
        svm=classifier.facts,
        stored=StoredSplit(originals, test, classifier.scores),
        validation=validation.images,
        validation_accuracy=classifier.accuracy(validation) if validation else None,
    )
