"""Drawing the sample of training descriptors that a codebook is learned from."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np


def quotas(labels: Sequence[str], total: int, lump: int = 1) -> list[int]:
    """How many descriptors each image gives: `total` in all, evenly over classes and their images.

    They are given a `lump` at a time, so that of very many images only some need be described.

    Examples
    --------
    >>> quotas(["a", "a", "a", "b"], 8)
    [1, 1, 2, 4]
    >>> quotas(["a", "a", "a", "b"], 8, lump=4)
    [0, 0, 4, 4]
    """
    counts, seen = Counter(labels), Counter[str]()
    shares = []
    for label in labels:
        share, number = max(total // lump // len(counts), 1), seen[label]
        shares.append((number + 1) * share // counts[label] - number * share // counts[label])
        seen[label] += 1
    return [lump * share for share in shares]


def draw(values: np.ndarray, count: int, *, seed: int) -> np.ndarray:
    """`count` of one image's descriptors (n, d), or all of them if it has fewer."""
    if count >= len(values):
        return values.copy()
    return values[np.random.default_rng(seed).choice(len(values), count, replace=False)]


def seed_of(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=4).digest())
