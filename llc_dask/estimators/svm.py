"""The streamed linear SVM as a scikit-learn classifier."""

import hashlib
import warnings
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from ..datasets.targets import Targets
from ..options import suggestion
from ..svm.batches import BATCH_ROWS
from ..svm.out_of_fold import Folds
from ..svm.stream import TOLERANCE, DualSVM, LinearModel

FLOATS = [np.float32, np.float64]


class StreamingSVC(ClassifierMixin, BaseEstimator):
    """A linear SVM, one class against the rest, that needs no learning rate.

    It minimises ½‖w‖² + C·Σ sᵢ·max(0, 1 − yᵢ(w·xᵢ + b))², with row weights sᵢ of mean 1.
    Sparse rows, such as `LLCCoder`'s, are made dense a batch at a time.

    Parameters
    ----------
    C : float
        The cost of the loss, against that of the weights.
    class_weight : "balanced", dict or None
        Weigh every class alike, each class's rows as given, or every row alike. With "balanced",
        `fit` also learns `offsets_` that make up for the rarity of a class.
    tol : float
        `fit` stops within about this share of the optimal objective.
    random_state : int, RandomState or None
        Seeds the order of the rows.

    Attributes
    ----------
    classes_ : (classes,) array
    coef_ : (classes, features) array, or (1, features) for two classes
    intercept_ : (classes,) array, or (1,) for two classes
    offsets_ : array, shaped as `intercept_`
        The part of `intercept_` that `fit` learned from out-of-fold scores.
    n_iter_ : int
        The passes completed over the rows.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [3, 0], [3, 1]], ["left", "left", "right", "right"]
    >>> StreamingSVC().fit(X, y).predict([[0.5, 2], [4, 0]]).tolist()
    ['left', 'right']
    >>> svm = StreamingSVC().partial_fit(X[:2], y[:2], classes=["left", "right"])
    >>> svm.partial_fit(X[2:], y[2:]).score(X, y)
    1.0
    """

    classes_: np.ndarray
    _rows_this_pass: int

    def __init__(
        self,
        C: float = 10.0,
        *,
        class_weight: Literal["balanced"] | Mapping[Any, float] | None = "balanced",
        tol: float = TOLERANCE,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.C = C
        self.class_weight = class_weight
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train from scratch on X (rows, features) and y (rows,), until converged.

        A `sample_weight` (rows,) of 2 is the same as giving the row twice.
        """
        features, targets = validate_data(self, X, y, accept_sparse="csr", dtype=FLOATS)
        check_classification_targets(targets)
        self._start(targets)
        kept, labels, weights, _ = self._distinct_rows(features, targets, sample_weight)
        batches, row_weights = self._batches(len(kept)), weights * self._class_weights()[labels]
        numbered = Targets.numbered(labels, len(self.classes_))

        def read(number: int) -> np.ndarray:
            return _dense(features[kept[batches[number]]])

        def train(svm: DualSVM, used: np.ndarray | bool = True) -> LinearModel:
            return svm.fit(read, batches, numbered, row_weights * used, tolerance=self.tol)

        def scores_of(held: np.ndarray) -> np.ndarray:
            model = train(DualSVM(len(self.classes_), c=self.C, seed=self._seed), ~held)
            return features[kept[held]] @ model.weights.T + model.bias

        if self.class_weight == "balanced" and np.ptp(numbered.sizes) and numbered.sizes.all():
            folds = Folds.of(
                np.arange(len(labels)), numbered, np.ones(len(labels), bool), balanced=True
            )
            scores = {n: scores_of(folds.numbers == n) for n in folds.to_hold(every=False)}
            self._offsets = folds.judged(scores).offsets
        model = train(self._svm)
        if not model.converged:
            message = (
                f"The SVM did not converge: it stopped after {len(model.history)} passes with a "
                f"gap of {model.history[-1].gap:.2g}, above tol={self.tol}. "
                "Standardise the features, or lower C."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self._publish()

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Pass once over a block of rows; the first call must name all `classes`.

        Rows seen before are recognised by their values and label, so repeated passes approach
        the optimum that `fit` finds. Equal rows in different blocks therefore count as one.
        The estimator remembers about 150 + 4·classes bytes for every row, and a few whole rows
        of each class, which join any block that lacks the class. It holds no row out, so it
        learns no `offsets_`.
        """
        first = not hasattr(self, "classes_")
        features, targets = validate_data(
            self, X, y, accept_sparse="csr", dtype=FLOATS, reset=first
        )
        features = _dense(features)
        check_classification_targets(targets)
        if first:
            if classes is None:
                raise ValueError("The first call to partial_fit must be given all classes.")
            self._start(classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"The classes differ from those first given, {self.classes_}.")

        known = len(self._row_numbers)
        kept, labels, weights, rows = self._distinct_rows(features, targets, sample_weight)
        # The first row to come round again ends the first pass; later passes are counted out.
        repeats = np.count_nonzero(rows < known)
        if repeats and self._rows_this_pass >= known:
            self._svm.end_epoch()
            self._rows_this_pass = 0
        self._rows_this_pass += len(rows)

        features, rows, labels, weights = self._with_absent_classes(
            features[kept], rows, labels, weights
        )
        row_weights = weights * self._class_weights()[labels]
        numbered = Targets.numbered(labels, len(self.classes_))
        for batch in self._batches(len(rows)):
            self._svm.partial_fit(features[batch], rows[batch], numbered[batch], row_weights[batch])
        return self._publish()

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores (rows, classes); for two classes (rows,), positive for the second."""
        check_is_fitted(self)
        features = validate_data(self, X, accept_sparse="csr", dtype=FLOATS, reset=False)
        scores = features @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class (rows,) with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def _start(self, classes: ArrayLike) -> None:
        distinct = np.unique(classes)
        if len(distinct) < 2:
            raise ValueError("Training needs at least two classes, but got only one class.")
        if not (self.class_weight in ("balanced", None) or isinstance(self.class_weight, Mapping)):
            raise ValueError(
                f"class_weight must be 'balanced', a dict or None, not {self.class_weight!r}."
            )
        for name in self.class_weight if isinstance(self.class_weight, Mapping) else ():
            if name not in distinct.tolist():
                hint = suggestion(str(name), map(repr, distinct.tolist()))
                raise ValueError(f"class_weight names {name!r}, which is not a class.{hint}")
        self._seed = check_random_state(self.random_state).randint(2**31 - 1)
        self._svm = DualSVM(len(distinct), c=self.C, seed=self._seed)
        self._offsets = np.zeros(len(distinct), np.float32)
        self.classes_ = distinct
        self._random = np.random.default_rng(self._seed)
        self._row_numbers: dict[bytes, int] = {}
        self._class_sizes = np.zeros(len(distinct))
        self._examples: dict[int, list[np.ndarray]] = {}
        self._rows_this_pass = 0

    def _distinct_rows(
        self, features: Any, targets: np.ndarray, sample_weight: ArrayLike | None
    ) -> tuple[np.ndarray, ...]:
        """The position, label, summed weight and number of each distinct row that has a weight.

        A row keeps the number that it got when it was first seen. The order is that of the rows'
        hashes, so neither their own order nor their repeats change the result.
        """
        if len(unknown := np.setdiff1d(targets, self.classes_)):
            raise ValueError(f"y holds labels that are not among the classes: {unknown}.")
        labels = np.searchsorted(self.classes_, targets)
        weights = _check_sample_weight(sample_weight, labels, ensure_non_negative=True)
        if not len(weighed := np.flatnonzero(weights)):
            raise ValueError("Every sample_weight is zero.")
        contents = (_dense(features[n : n + 1]).astype(np.float32).tobytes() for n in weighed)
        hashes = [
            hashlib.sha256(content + label.tobytes()).digest()[:16]
            for content, label in zip(contents, labels[weighed], strict=True)
        ]
        _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        kept, weights = weighed[firsts], np.bincount(inverse, weights[weighed])
        numbers, known = self._row_numbers, len(self._row_numbers)
        rows = np.array([numbers.setdefault(hashes[n], len(numbers)) for n in firsts])
        np.add.at(self._class_sizes, labels[kept], weights * (rows >= known))
        return kept, labels[kept], weights, rows

    def _with_absent_classes(self, *block: np.ndarray) -> list[np.ndarray]:
        """Add remembered rows of the classes that a block lacks, or it would unlearn them."""
        _, _, labels, _ = block
        present = set(labels.tolist())
        for label in sorted(present):
            members = self._random.permutation(np.flatnonzero(labels == label))
            chosen = members[: max(1, BATCH_ROWS // len(self.classes_))]
            self._examples[label] = [column[chosen] for column in block]
        absent = (examples for label, examples in self._examples.items() if label not in present)
        return [np.concatenate(column) for column in zip(block, *absent, strict=True)]

    def _class_weights(self) -> np.ndarray:
        """The weight of a row of each class, with a mean of 1 over the rows seen so far."""
        sizes = self._class_sizes
        if isinstance(self.class_weight, Mapping):
            weights = np.array([self.class_weight.get(name, 1.0) for name in self.classes_])
        else:
            weights = 1 / np.where(sizes, sizes, 1) if self.class_weight else np.ones(len(sizes))
        total = weights @ sizes
        return weights * sizes.sum() / total if total else weights

    def _batches(self, count: int) -> list[np.ndarray]:
        return np.array_split(self._random.permutation(count), -(-count // BATCH_ROWS))

    def _publish(self) -> Self:
        weights, bias = self._svm.coefficients()
        self.offsets_ = self._offsets
        if len(self.classes_) == 2:  # one score, which is half the second's lead
            weights, bias, self.offsets_ = weights[1:], bias[1:], np.diff(self._offsets) / 2
        self.coef_, self.intercept_ = weights, bias + self.offsets_
        self.n_iter_ = len(self._svm.history)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if issparse(rows) else rows
