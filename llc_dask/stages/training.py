"""Train: the SVM streams its features from storage."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from ..cache.blocks import key_of
from ..cluster.current import current_workers
from ..errors import UserError
from ..formats.model_file import model_bytes
from ..method.model import Embedding, Model
from ..partitioned.batches import FeatureBatches
from ..partitioned.features import Features
from ..storage.location import Location
from ..svm.batches import BATCH_ROWS
from ..svm.head import Best, Head
from ..svm.head_fitting import fit_head, out_of_fold
from ..svm.out_of_fold import Folds, OutOfFold, mean_class_accuracy
from ..svm.trainer import Trainer


@dataclass(frozen=True, repr=False)
class Classifier:
    """What `train` returns. Its weights stay in the store until `model` is asked for."""

    embedding: Embedding  # with what standardising has learned
    svm: Trainer
    facts: dict[str, Any]  # C, the offsets, the temperature, and how training went

    @property
    def classes(self) -> tuple[str, ...]:
        return self.svm.classes

    def scores(self, features: Features) -> da.Array:
        """float32 (images, classes). The highest wins."""
        made, wanted = ([e.fingerprint for e in one.embedding.encoders] for one in (features, self))
        if made != wanted:
            raise UserError("These features come from another codebook than the classifier's.")
        # The head is loaded on a worker, so that its weights reach the others without the client.
        head = delayed(current_workers().task(self.svm.head))()
        score = partial(score_batch, key_of(self.svm.key, self.svm.offsets))
        return replace(features, embedding=self.embedding).map_batches(
            score, len(self.classes), head
        )

    def predict(self, features: Features) -> np.ndarray:
        """Each row's class (images,), by name."""
        return np.array(self.classes, object)[self.winners(features).classes[:, 0]]

    def winners(self, features: Features) -> Best:
        best = partial(Best.of, temperature=self.svm.temperature)
        chunks = self.scores(features).map_blocks(best, meta=np.empty((0, 0)))
        return Best.joined(current_workers().compute(chunks))

    def accuracy(self, features: Features) -> float:
        """The mean per class, against the rows' own labels."""
        names, labels = np.unique(features.labels, return_inverse=True)
        return mean_class_accuracy(
            np.where(self.predict(features) == names[labels], labels, -1), labels
        )

    @cached_property
    def model(self) -> Model:
        (head,) = current_workers().map(Trainer.head, [self.svm])
        return Model(self.embedding, head)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file or URL, as the command line reads it."""
        Location.of(path).write_bytes(model_bytes(self.model))


def train(
    features: Features,
    labels: Sequence[Any] | np.ndarray | None = None,
    *,
    seed: int = 0,
    validation: Features | None = None,
) -> Classifier:
    """Train and calibrate the linear SVM, as the `svm` settings say.

    Parameters
    ----------
    features : Features
        The training rows. Those of one of its `groups` share a fold.
    labels : array (images,)
        By default, the images' own.
    seed : int
    validation : Features
        If given, C is chosen by the accuracy on these.

    Returns
    -------
    Classifier
    """
    features, trainer = _prepared(features, labels, seed)

    def validate(svm: Trainer) -> float:
        assert validation is not None
        return Classifier(features.embedding, svm, {}).accuracy(validation)

    return Classifier(features.embedding, *fit_head(trainer, validate if validation else None))


def cross_validate(features: Features, *, seed: int = 0) -> tuple[Features, OutOfFold]:
    """The rows in the order of training, and their scores from SVMs that did not see them."""
    features, trainer = _prepared(features, None, seed)
    return features, out_of_fold([trainer], every=True)[0]


def score_batch(key: str, batch: FeatureBatches, head: Head) -> np.ndarray:
    return batch.apply(head.scores, "evaluate", key)


def _prepared(features: Features, labels: Any, seed: int) -> tuple[Features, Trainer]:
    given = (features.labels if labels is None else np.asarray(labels)).tolist()
    if len(given) != len(features):
        raise UserError(f"There are {len(given):,} labels for {len(features):,} rows of features.")
    numbers = {name: number for number, name in enumerate(sorted(set(given)))}
    if len(numbers) < 2:
        raise UserError("Training needs at least two classes, but got only one class.")
    # The partitions' order mixes the classes, and does not depend on which images are tested.
    # A batch's worth of images is followed by each kind of their copies, as they are stored.
    _, ranks = np.unique(features.numbers, return_inverse=True)
    order = np.lexsort((ranks, features.transforms, ranks // BATCH_ROWS))
    features, settings = features[order].standardised(), features.workspace.settings.svm
    folds = Folds.of(
        features.groups.tolist(),
        np.array([numbers[name] for name in given], np.int32)[order],
        features.is_original,
        balanced=settings.class_weights == "equal",
    )
    classes = tuple(map(str, numbers))
    return features, Trainer(
        features.batches(), classes, folds, settings, seed, settings.candidates[0]
    )
