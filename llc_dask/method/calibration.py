"""From an SVM's scores to probabilities: a softmax, with one temperature T.

T maximises the likelihood of the labels of held-out training images. As in Platt's scaling, one
image in n + 2 is taken to belong to its best other class, or a few images that are all right would
make every answer certain. The likelihood is concave in 1 / T, and is flat where the score that the
model expects equals, on average, that of the label. A temperature never changes which class wins.
"""

import numpy as np

_RANGE = 1e-3, 1e2
_HALVINGS = 24
_MOST_SCORES = 10**6  # one number needs no more


def probabilities(scores: np.ndarray, temperature: float) -> np.ndarray:
    """(..., classes), from `scores` of that shape."""
    powers = np.exp((scores - scores.max(axis=-1, keepdims=True)) / temperature, dtype=np.float64)
    return powers / powers.sum(axis=-1, keepdims=True)


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """From `scores` (n, classes) by models that did not see those rows; None if there are none.

    Examples
    --------
    >>> scores, labels = np.tile([1.0, 0.0], (1000, 1)), np.arange(1000) % 4 == 0
    >>> probabilities(scores[0], fit_temperature(scores, labels.astype(int))).round(2).tolist()
    [0.75, 0.25]
    """
    if not len(scores):
        return None
    step = -(-scores.size // _MOST_SCORES)
    scores, labels = scores[::step].astype(np.float64), labels[::step]
    is_own = labels[:, None] == np.arange(scores.shape[1])
    rivals, doubt = np.where(is_own, -np.inf, scores).max(axis=1), 1 / (len(scores) + 2)
    wanted = np.mean((1 - doubt) * scores[is_own] + doubt * rivals)
    cold, hot = _RANGE
    for _ in range(_HALVINGS):
        middle = (cold * hot) ** 0.5
        is_too_sure = (probabilities(scores, middle) * scores).sum(axis=1).mean() > wanted
        cold, hot = (middle, hot) if is_too_sure else (cold, middle)
    return float(f"{hot:.4g}")
