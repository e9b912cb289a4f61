"""Between an estimator's parameters and the method's settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..method.settings import Settings
from ..options import flatten
from ..overrides import resolve

RandomState = int | np.random.RandomState | None

_KEYS = {
    "longest_side": "descriptor.longest_side",
    "step": "descriptor.step",
    "bins": "descriptor.bins",
    "words": "codebook.words",
    "neighbours": "coding.neighbours",
    "levels": "pooling.levels",
    "C": "svm.c",
}


def settings_of(parameters: Mapping[str, Any]) -> Settings:
    """The `preset`, changed by `settings`, and then in every channel by the plain keywords.

    Examples
    --------
    >>> given = {"preset": "fast", "settings": {"codebook.words": 64}, "words": 16}
    >>> settings_of(given).channels["sift"].codebook.words
    16
    """
    changes = flatten(parameters["settings"] or {})
    for keyword, key in _KEYS.items():
        if (value := parameters.get(keyword)) is not None:
            # A named channel's own value would win, and a search would then change nothing.
            changes = {k: v for k, v in changes.items() if not k.endswith(key)} | {key: value}
    # Parameter grids are often made with NumPy.
    return resolve(parameters["preset"], {key: _plain(value) for key, value in changes.items()})


def changes_for(settings: Settings) -> dict[str, Any]:
    """The changes that make these settings from any preset."""
    return {"channels": list(settings.channels), **flatten(settings.model_dump())}


def seed_from(random_state: RandomState) -> int:
    """A number is the seed of `run`."""
    if isinstance(random_state, int | np.integer):
        return int(random_state) % 2**64
    return int(check_random_state(random_state).randint(2**31 - 1))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
