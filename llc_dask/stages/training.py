"""Train: the SVM streams its features from storage."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from ..cluster.current import current_workers
from ..datasets.targets import Targets
from ..errors import UserError
from ..formats.model_file import model_bytes
from ..method.model import Embedding, Model, today
from ..partitioned.batches import FeatureBatches
from ..partitioned.features import Features
from ..storage.location import Location
from ..svm.batches import BATCH_ROWS
from ..svm.head import Best, Head, Link
from ..svm.head_fitting import fit_head, out_of_fold
from ..svm.out_of_fold import Folds, OutOfFold, accuracy_of
from ..svm.trainer import Trainer


@dataclass(frozen=True)
class Saved:
    """A head that was trained earlier, in the place of its `Trainer`."""

    saved: Head
    head_key: str
    sample: None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.saved.classes

    @property
    def link(self) -> Link:
        return self.saved.link

    def head(self) -> Head:
        return self.saved


@dataclass(frozen=True, repr=False)
class Classifier:
    """What `train` returns. Its weights stay in the store until `model` is asked for."""

    embedding: Embedding  # with what standardising has learned
    svm: Trainer | Saved
    facts: dict[str, Any]  # C, the calibration, and how training went

    @property
    def classes(self) -> tuple[str, ...]:
        return self.svm.classes

    def scores(self, features: Features) -> da.Array:
        """float32 (images, classes). The highest wins, or with several labels each above 0."""
        return self._without_novelty.assess(features)[:, :-1]

    @property
    def _without_novelty(self) -> "Classifier":
        """It is quicker, where only scores are wanted."""
        return replace(self, svm=replace(self.svm, sample=None))

    def novelty(self, features: Features) -> da.Array:
        """float32 (images,): the share of held-out training images that look less strange."""
        return self.assess(features)[:, -1]

    def assess(self, features: Features) -> da.Array:
        """The scores and then the novelty, from one reading: float32 (images, classes + 1)."""
        made, wanted = ([e.fingerprint for e in one.embedding.encoders] for one in (features, self))
        if made != wanted:
            raise UserError("These features come from another codebook than the classifier's.")
        # The head is loaded on a worker, so that its weights reach the others without the client.
        head = delayed(current_workers().task(self.svm.head))()
        return replace(features, embedding=self.embedding).map_batches(
            partial(score_batch, self.svm.head_key), len(self.classes) + 1, head
        )

    def predict(self, features: Features) -> np.ndarray:
        """Each row's class (images,) by name, however novel. Several labels are joined by "|"."""
        return np.array(self.winners(features).names(self.classes), object)

    def winners(self, features: Features) -> Best:
        """Without their novelty."""
        assessed = self._without_novelty.assess(features)
        chunks = assessed.map_blocks(partial(Best.of, link=self.svm.link), meta=np.empty((0, 0)))
        return Best.joined(current_workers().compute(chunks))

    def accuracy(self, features: Features) -> float:
        """Against the rows' own labels: the mean per class, or the mean average precision."""
        scores = np.concatenate(current_workers().compute(self.scores(features)))
        # Classes that it lacks are never right.
        names = [*self.classes, *sorted({*features.targets.classes} - {*self.classes})]
        lacking = (0, 0), (0, len(names) - len(self.classes))
        scores = np.pad(scores, lacking, constant_values=np.finfo(np.float32).min)
        return accuracy_of(scores, Targets.of_images(features.images, names))

    @cached_property
    def model(self) -> Model:
        (head,) = current_workers().map(type(self.svm).head, [self.svm])
        return Model(self.embedding, head, today())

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
    labels : array (images,), or (images, labels) of 0 and 1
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

    trainer, facts = fit_head(trainer, validate if validation else None)
    if trainer.folds.is_one_class and not trainer.sample:
        raise UserError(
            "A model of one class needs at least 3 unrelated training images, to learn how much "
            "they vary. Copies of a picture, and the images of a group, count as one."
        )
    current_workers().map(learn_novelty, [trainer])
    return Classifier(features.embedding, trainer, facts)


def cross_validate(features: Features, *, seed: int = 0) -> tuple[Features, OutOfFold]:
    """The rows in the order of training, and their scores from SVMs that did not see them."""
    features, trainer = _prepared(features, None, seed)
    if trainer.folds.is_one_class:
        raise UserError("Finding wrong labels needs at least two classes, but there is only one.")
    return features, out_of_fold([trainer], every=True)[0]


def score_batch(key: str, batch: FeatureBatches, head: Head) -> np.ndarray:
    return batch.assess(head, "evaluate", key)


def learn_novelty(trainer: Trainer) -> None:
    """Into the cache, where the head finds it."""
    trainer.novelty()


def _targets_of(labels: np.ndarray) -> Targets:
    if labels.ndim == 1:
        return Targets.of(zip(labels.tolist()))
    if labels.ndim != 2 or not np.isin(labels, (0, 1)).all():
        raise UserError("Give a label for each row, or an array (rows, labels) of 0 and 1.")
    rows = (tuple(np.flatnonzero(row).tolist()) for row in labels)
    return Targets.of(rows, range(labels.shape[1]), is_multilabel=True)


def _prepared(features: Features, labels: Any, seed: int) -> tuple[Features, Trainer]:
    targets = features.targets if labels is None else _targets_of(np.asarray(labels))
    if len(targets) != len(features):
        raise UserError(
            f"There are {len(targets):,} labels for {len(features):,} rows of features."
        )
    if not any(targets.classes):
        raise UserError("Training needs labels, and these rows have none.")
    # The partitions' order mixes the classes, and does not depend on which images are tested.
    # A batch's worth of images is followed by each kind of their copies, as they are stored.
    _, ranks = np.unique(features.numbers, return_inverse=True)
    order = np.lexsort((ranks, features.transforms, ranks // BATCH_ROWS))
    settings = features.workspace.settings.svm.suited_to(is_multilabel=targets.is_multilabel)
    suited = features.embedding.settings.model_copy(update={"svm": settings})  # for the model
    features = replace(features, embedding=replace(features.embedding, settings=suited))
    features = features[order].standardised()
    is_balanced = settings.class_weights == "equal"
    folds = Folds.of(features.groups, targets[order], features.is_original, is_balanced)
    return features, Trainer(features.batches(), folds, settings, seed, settings.candidates[0])
