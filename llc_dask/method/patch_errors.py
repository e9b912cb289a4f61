"""Where an image is strange: how badly the words reconstruct its patches."""

import cv2
import numpy as np

from ..decoding.pictures import Source, read_pictures
from .encoder import ChannelEncoder, Image, in_blocks
from .model import Embedding

CELLS = 32  # along each side of a map
_BLUR = 0.8  # in cells; one odd patch is noise, and several together are a flaw
_SPARSE = 0.1  # of the most patches near any cell; an error among fewer counts for less


def error_map(image: Image, encoder: ChannelEncoder) -> np.ndarray:
    """The mean of ‖x − Bc‖² over the patches near each cell: float32 (CELLS, CELLS)."""
    patches, coder = encoder.settings.descriptor.describe(image), encoder.coder
    errors = np.zeros(len(patches.values))
    for block in in_blocks(0, len(errors)):
        found = coder.search(encoder.project(patches.values[block]))
        words, weights = coder.solve(found)
        left = found.points.copy()
        for its_words, its_weights in zip(words.T, weights.T, strict=True):
            left -= its_weights[:, None] * coder.words[its_words]
        errors[block] = np.einsum("nd,nd->n", left, left)

    places = (patches.centres[: len(errors)] + 0.5) / patches.size[::-1]
    columns, rows = (CELLS * places).clip(0, CELLS - 1).astype(int).T

    def near(values: np.ndarray | None) -> np.ndarray:
        sums = np.bincount(rows * CELLS + columns, values, CELLS**2).reshape(CELLS, CELLS)
        return cv2.GaussianBlur(sums.astype(np.float32), (0, 0), _BLUR)

    counts = near(None)
    return near(errors) / (counts + (_SPARSE * counts.max() or 1))


def strange_places(embedding: Embedding, image: Source) -> np.ndarray:
    """The channels' maps in one, each as a multiple of its own mean where it has patches."""
    pictures = read_pictures(image, embedding.settings.decodings, embedding.ranges)
    maps = map(error_map, (picture.pixels for picture in pictures), embedding.encoders)
    relative = [one / one[one > 0].mean() if one.any() else one for one in maps]
    return np.average(relative, axis=0, weights=np.square(embedding.settings.channel_lengths))
