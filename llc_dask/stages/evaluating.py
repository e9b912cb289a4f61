"""Evaluate: `map_blocks` from features to scores. Of training images, only winners are fetched."""

import math
from dataclasses import replace

import numpy as np

from ..cluster.current import current_workers
from ..evaluation.split_outcome import Prediction, SplitOutcome, StoredSplit
from ..partitioned.features import Features
from ..svm.calibration import Softmax
from ..svm.head import Best
from ..svm.novelty import MAX_NOVELTY
from .splitting import TEST, TRAIN, VALIDATION, Experiment
from .training import Classifier


def evaluate(classifier: Classifier, features: Features, experiment: Experiment) -> SplitOutcome:
    features = replace(features, embedding=classifier.embedding)
    trained, test, validation = (features[experiment.sides == s] for s in (TRAIN, TEST, VALIDATION))
    originals = trained[trained.is_original]
    chunks = current_workers().compute(classifier.assess(test))
    link = classifier.svm.link
    is_one_class = len(classifier.classes) == 1 and isinstance(link, Softmax)
    unscored = dict(experiment.unscored)
    is_validated = len(validation) and not is_one_class

    def predictions(rows: Features, best: Best) -> list[Prediction]:
        names = best.names(classifier.classes)
        if is_one_class:  # its only answer is whether an image is of it
            names = np.where(best.novelty > MAX_NOVELTY, "", np.array(names, object)).tolist()
        columns = best.scores[:, 0], best.probabilities[:, 0], best.novelty
        figures = ([None if math.isnan(x) else x for x in column.tolist()] for column in columns)
        return list(map(Prediction, rows.images, names, *figures))

    return SplitOutcome(
        classes=classifier.classes,
        train=predictions(originals, classifier.winners(originals)) if originals else [],
        test=predictions(test, Best.joined(Best.of(one, link) for one in chunks)),
        scores=np.concatenate([one[:, :-1] for one in chunks]),
        unscored=experiment.unscored,
        copies=len(trained) - len(originals),
        words=[len(words) for words in classifier.embedding.words.values()],
        svm=classifier.facts,
        stored=StoredSplit(originals, test, classifier.scores),
        validation=validation.images,
        validation_accuracy=classifier.accuracy(validation) if is_validated else None,
        link=link,
        left_out=[image for image in features.image_set.images if image.path in unscored],
    )
