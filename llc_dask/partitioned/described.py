"""Described images, and their descriptors as Dask arrays."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..cluster.current import current_workers
from ..errors import UserError
from ..method.codebook import appearance
from .descriptors import DescriptorSource
from .partitions import Workspace
from .selection import Selection
from .surveys import Rows

if TYPE_CHECKING:
    import dask.array as da

_CHUNK_BYTES = 64 * 2**20
_Piece = tuple[Rows, tuple[int, ...]]  # and the positions that are wanted of them


class DescriptorArrays(NamedTuple):
    """One channel's patches. Those without contrast are not listed.

    Attributes
    ----------
    values : float32 Dask array (patches, d)
        Each of about unit length, before any whitening.
    centres : float32 Dask array (patches, 2)
        As x and y, in pixels of the image as it was described.
    starts : int array (images + 1,)
        Image i has the rows ``starts[i]:starts[i + 1]``.
    sizes : int array (images, 2)
        Each image's height and width, in the same pixels.
    """

    values: da.Array
    centres: da.Array
    starts: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class DescribedImages(Selection):
    """What `describe` returns: a row for each readable image."""

    source: DescriptorSource | None = None  # if they are one partition, open in this process

    def to_dask(self, channel: str | None = None) -> DescriptorArrays:
        """The descriptors of the channel of that name, by default the first.

        It makes one pass over them, to count each image's patches.
        """
        import dask.array as da  # late, like all of Dask: `predict` does without it
        from dask.delayed import delayed

        channels = self.workspace.settings.channels
        if (name := channel or next(iter(channels))) not in channels:
            raise UserError(f"There is no channel {name}. Choose from {', '.join(channels)}.")
        descriptor, where = channels[name].descriptor, (self.workspace, [*channels].index(name))
        size, width = max(1, _CHUNK_BYTES // (4 * descriptor.most_bytes)), descriptor.dimension + 2
        runs = list(self.by_partition(self.ranges))
        pieces = [
            (rows, rows.positions[n : n + size])
            for rows, _ in runs
            for n in range(0, len(rows), size)
        ]
        shapes = current_workers().map(partial(_shapes, *where), pieces)
        chunks = (
            da.from_delayed(
                delayed(partial(_patches, *where, piece))(), (its[:, 0].sum(), width), "f4"
            )
            for piece, its in zip(pieces, shapes, strict=True)
        )
        whole = da.concatenate([da.zeros((0, width), dtype="f4"), *chunks])

        # From the order in which they are stored to that of the rows.
        places = self.places_in([ids for _, ids in runs])
        stored = np.concatenate([np.zeros((0, 3), int), *shapes])
        counts, starts = stored[places, 0], np.cumsum([0, *stored[places, 0]])
        if not np.array_equal(places, np.arange(len(stored))):
            shifts = np.cumsum([0, *stored[:, 0]])[places] - starts[:-1]
            whole = whole[np.arange(starts[-1]) + shifts.repeat(counts)]
        whole = whole.rechunk((_CHUNK_BYTES // (4 * width), -1), method="tasks")  # as zarr needs
        return DescriptorArrays(whole[:, :-2], whole[:, -2:], starts, stored[places, 1:])


def _shapes(workspace: Workspace, channel: int, piece: _Piece) -> np.ndarray:
    """Each image's count of patches, its height and its width."""
    images = DescriptorSource(workspace, piece[0].partition).described(piece[0], channel, piece[1])
    return np.array([(len(image.values), *image.size) for image in images])


def _patches(workspace: Workspace, channel: int, piece: _Piece) -> np.ndarray:
    """Each patch's values, and then its centre."""
    images = DescriptorSource(workspace, piece[0].partition).described(piece[0], channel, piece[1])
    settings = [*workspace.settings.channels.values()][channel]
    return np.block([[appearance(i.values, settings), i.centres[: len(i.values)]] for i in images])
