"""The images that estimators are given: checking the list, and taking it through the stages."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import IOBase
from typing import Any

import numpy as np
import PIL.Image

from ..cluster.workers import Threads
from ..datasets.files import ImageFile, ImageInMemory, in_parts
from ..errors import UserError
from ..method.model import Embedding
from ..method.settings import Cache, Settings
from ..partitioned.described import DescribedImages
from ..partitioned.features import Features
from ..partitioned.partitions import by_path_hash, to_bag
from ..partitioned.selection import Selection
from ..stages import describe
from ..stages.encoding import features_of
from ..storage.addresses import with_slashes
from ..storage.location import Location

Images = Iterable[Any]  # paths, URLs, open files, files' bytes, Pillow images or arrays
_LEAST_LIKENESS = 0.5  # the correlation of neighbouring pixels; in photographs it is over 0.8
_MOST_IMAGES_PER_TASK = 32


def records_of(images: Images) -> list[ImageFile]:
    shape: Sequence[int] = getattr(images, "shape", ())
    is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
    if is_one_array or isinstance(images, str | bytes | os.PathLike | PIL.Image.Image | IOBase):
        given = f"an array of shape {shape}" if shape else f"one {type(images).__name__}"
        raise UserError(
            f"Expected a list of images, or an array (n, height, width[, channels]), not {given}. "
            "Put a single image in a list."
        )
    if not (sources := list(map(_rereadable, images))):
        raise UserError("No images were given.")
    if _look_like_descriptors(sources):
        raise UserError(
            "These arrays look like local descriptors, not grey images. Give LLCEncoder "
            "Patches(descriptors, centres, size) for each image. If they are images, give each "
            "the shape (height, width, 1)."
        )
    return [
        ImageFile(with_slashes(os.fspath(one)), Location.of(one), "", 0, "")
        if isinstance(one, str | os.PathLike)
        else ImageInMemory.of(f"the image at index {number}", one)
        for number, one in enumerate(sources)
    ]


@contextmanager
def described(
    images: Sequence[ImageFile],
    settings: Settings,
    threads: int | None,
    *,
    fingerprints: bool,
    all_encoded: bool = False,
) -> Iterator[DescribedImages]:
    """Meanwhile the stages run on threads, and keep features in a temporary folder.

    Descriptors are quicker to compute again than to store, unless a network made them and
    `all_encoded` says that each will be needed.
    """
    if not (settings.networks and all_encoded):
        settings = settings.model_copy(update={"cache": Cache(descriptors="recompute")})
    with (
        tempfile.TemporaryDirectory(prefix="llc-dask-") as folder,
        threads_of(threads).as_current(),
    ):
        bag, store = to_bag(by_path_hash(images), None), Location.of(folder)
        rows = describe(bag, store, settings=settings, missing_ok=True, fingerprints=fingerprints)
        check_all_read(rows)
        yield rows


def map_features(
    function: Callable[[Features], Any], images: Images, embedding: Embedding, threads: int | None
) -> list[Any]:
    """`function` of the features of a few images at a time, in order."""

    def task(some: Sequence[ImageFile]) -> Any:
        check_all_read(features := features_of(some, embedding))
        return function(features)

    records, workers = records_of(images), threads_of(threads)
    size = min(-(-len(records) // (4 * workers.count())), _MOST_IMAGES_PER_TASK)
    return workers.map(task, in_parts(records, size))


def threads_of(count: int | None) -> Threads:
    if count is not None and count < 1:
        raise UserError(f"threads must be None or at least 1, not {count}.")
    return Threads(threads=count)


def check_all_read(rows: Selection) -> None:
    for name, reason in rows.unreadable.items():
        raise UserError(f"Cannot read {name}: {reason}.")


def _look_like_descriptors(sources: Sequence[Any]) -> bool:
    """Tables of one width and many heights, whose neighbouring columns are unalike."""
    if not all(
        isinstance(one, np.ndarray) and one.ndim == 2 and one.dtype.kind in "uif" for one in sources
    ):
        return False
    heights, widths = map(set, zip(*(one.shape for one in sources), strict=True))
    if len(widths) > 1 or (len(heights) == 1 and max(heights) <= 2 * max(widths)):
        return False
    tables = [one[:256].astype(np.float64) for one in sources[:16] if one[:256, 1:].size]
    votes = [_likeness(table) < _LEAST_LIKENESS for table in tables if table.var()]
    return 2 * sum(votes) > len(votes)


def _likeness(table: np.ndarray) -> float:
    return float(1 - np.square(np.diff(table)).mean() / (2 * table.var()))


def _rereadable(source: Any) -> Any:
    """An open file as its bytes, since fitting reads each image several times."""
    if not hasattr(source, "read"):
        return source
    if source.seekable():
        source.seek(0)
    return source.read()
