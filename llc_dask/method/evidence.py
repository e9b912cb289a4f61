"""Which patches a score comes from.

A class's score is its bias plus Σ weight · feature. Each feature is one pooled value, rescaled,
and each pooled value came from known patches: under maximum pooling from one, otherwise from a
sum. Handing every term back to its patches splits the score exactly.
"""

from dataclasses import dataclass

import numpy as np

from ..decoding.pictures import Source, read_pictures
from .model import Model
from .normaliser import Normaliser, Pooled


@dataclass(frozen=True)
class Evidence:
    """`shares.sum() + constant` is the class's score.

    Attributes
    ----------
    boxes : (patches, 4) left, top, right and bottom, as fractions of the image's sides.
    shares : (patches,) for the class if positive, against it if negative.
    constant : the class's bias.
    """

    boxes: np.ndarray
    shares: np.ndarray
    constant: float


def explain(model: Model, image: Source, label: int) -> Evidence:
    """The evidence in `image` for the class numbered `label`."""
    embedding, head = model.embedding, model.classifier
    pictures = read_pictures(image, model.settings.decodings, embedding.ranges)
    ends = np.cumsum([encoder.dimension for encoder in embedding.encoders])
    weights = np.split(head.weights[label], ends[:-1])
    boxes, shares = [], []
    for encoder, normaliser, picture, its_weights in zip(
        embedding.encoders, embedding.normalisers, pictures, weights, strict=True
    ):
        descriptor = encoder.settings.descriptor
        descriptors = descriptor.describe(picture.pixels)
        worth, unowned = _worth(encoder.pool([descriptors], 1), normaliser, its_weights)
        credit = encoder.credit(descriptors, worth)
        shares.append(credit + unowned / max(len(credit), 1))
        reach = descriptor.patch_sides(picture.pixels)[:, None] / 2
        corners = np.hstack([descriptors.centres - reach, descriptors.centres + reach]) + 0.5
        boxes.append(corners / np.tile(descriptors.size[::-1], 2))
    return Evidence(np.vstack(boxes), np.concatenate(shares), float(head.bias[label]))


def _worth(pooled: Pooled, normaliser: Normaliser, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """What each pooled value adds to the score, and what standardising's centring adds.

    The latter comes from no patch in particular, so all share it alike.
    """
    (values,) = normaliser.rooted(pooled)
    offset = np.zeros_like(values)
    if len(normaliser.mean):
        values, offset = values * normaliser.gain, -normaliser.mean * normaliser.gain
    norm = np.linalg.norm(values + offset)
    factor = normaliser.length / norm if norm else 0.0
    return factor * weights * values, float(factor * weights @ offset)
