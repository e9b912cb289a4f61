"""Which patches a score comes from.

A class's score is its bias plus Σ weight · feature. Each feature is one pooled value, rescaled,
and each pooled value came from known patches: under maximum pooling from one, otherwise from a
sum. Handing every term back to its patches splits the score exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..images.decoding import Source
from ..kernels.pooling import pyramid_cells
from .describing import Descriptors, decoding_for, describe, patch_sides
from .encoder import ChannelEncoder, Codes
from .model import Model, pixel_source
from .normaliser import Normaliser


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
    pixels = pixel_source(image, model.ranges)
    weights = np.split(
        model.classifier.weights[label], np.cumsum([e.dimension for e in model.encoders])[:-1]
    )
    boxes, shares = [], []
    for encoder, normaliser, part in zip(
        model.encoders, model.classifier.normalisers, weights, strict=True
    ):
        settings = encoder.settings.descriptor
        seen = pixels(**decoding_for(settings))
        descriptors = describe(seen, settings)
        pooled = encoder.encode(descriptors)
        worth, unowned = _worth(pooled, normaliser, part)
        credit = _credit(encoder, descriptors, pooled, worth)
        shares.append(credit + unowned / max(len(credit), 1))
        reach = patch_sides(seen, settings)[:, None] / 2
        corners = np.hstack([descriptors.centres - reach, descriptors.centres + reach]) + 0.5
        boxes.append(corners / np.tile(descriptors.size[::-1], 2))
    return Evidence(np.vstack(boxes), np.concatenate(shares), float(model.classifier.bias[label]))


def _worth(
    pooled: np.ndarray, normaliser: Normaliser, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """What each pooled value adds to the score, and what standardising's centring adds.

    The latter comes from no patch in particular, so all share it alike.
    """
    values = pooled.astype(np.float64)
    if normaliser.sqrt:
        values = np.sign(values) * np.sqrt(np.abs(values))
    offset = np.zeros_like(values)
    if len(normaliser.mean):
        values, offset = values * normaliser.gain, -normaliser.mean * normaliser.gain
    norm = np.linalg.norm(values + offset)
    factor = normaliser.length / norm if norm else 0.0
    return factor * weights * values, float(factor * weights @ offset)


def _entries(encoder: ChannelEncoder, descriptors: Descriptors) -> Iterator[tuple[slice, Codes]]:
    """What the patches put into a cell: at which columns, and how much."""
    if encoder.settings.pooling.method != "residual":
        yield from encoder.codes(descriptors)
        return
    words = encoder.codebook.words
    for patches, rows, nearest in encoder.neighbourhoods(descriptors):
        columns = nearest[..., None] * words.shape[1] + np.arange(words.shape[1])
        residuals = rows[:, None] - words[nearest]
        yield patches, (columns.reshape(len(rows), -1), residuals.reshape(len(rows), -1))


def _credit(
    encoder: ChannelEncoder, descriptors: Descriptors, pooled: np.ndarray, worth: np.ndarray
) -> np.ndarray:
    """Divide each pooled value's worth among the patches, as they contributed to it."""
    pooling = encoder.settings.pooling
    cells = pyramid_cells(descriptors.centres, descriptors.size, pooling.levels)
    width = encoder.dimension // pooling.cells

    def contributions() -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        for patches, (columns, amounts) in _entries(encoder, descriptors):
            for level in cells[patches].T:
                at = level[:, None] * width + columns
                # Patches that tie for a maximum, as all weak ones do, share it.
                won = (amounts == pooled[at]) & (amounts > 0)
                yield patches, at, won if pooling.method == "max" else amounts

    totals = np.zeros(len(pooled))
    for _, at, amounts in contributions():
        np.add.at(totals, at, amounts.astype(np.float64))
    rates = np.divide(worth, totals, out=np.zeros_like(totals), where=totals != 0)
    credit = np.zeros(len(cells))
    for patches, at, amounts in contributions():
        credit[patches] += (rates[at] * amounts).sum(axis=1)
    return credit
