"""From stored descriptors, which are bytes, to points in the space of the words."""

import numpy as np

from ..kernels.patches import normalise_contrast, weigh_tints
from ..kernels.positions import with_weighted_positions
from ..kernels.whitening import Projection, to_unit_length
from .settings import Channel, Descriptor


def appearance(values: np.ndarray, scale: float, settings: Descriptor) -> np.ndarray:
    """What the patches (n, d) look like, at about unit length; their positions are left out."""
    floats = (values[:, :-2] if settings.position else values).astype(np.float32)
    if settings.root:
        floats /= np.maximum(floats.sum(axis=1, keepdims=True), np.float32(1e-9))
        return np.sqrt(floats, out=floats)
    floats *= np.float32(scale / 2 if settings.kind == "groups" else scale)
    if settings.kind == "colour":
        return normalise_contrast(floats)
    return weigh_tints(floats) if settings.kind == "tint" else floats


def prepare(
    values: np.ndarray, scale: float, channel: Channel, projection: Projection | None
) -> np.ndarray:
    """Appearance, whitened if there is a `projection`, and then position if it counts."""
    rows = appearance(values, scale, channel.descriptor)
    if projection:
        rows = projection.apply(rows)
        if channel.whitening.unit_length:
            to_unit_length(rows)
    if weight := channel.descriptor.position:
        rows = with_weighted_positions(rows, values, np.float32(weight * scale))
    return rows
