"""The images that estimators are given: checking the list, reading each, and using the cores."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import IOBase
from typing import Any, NamedTuple, TypeVar

import numpy as np
import PIL.Image
from threadpoolctl import threadpool_limits

from ..decoding.depth import Extent, Ranges, shared_ranges
from ..decoding.pictures import Source, UnreadableImage, read_picture
from ..errors import UserError
from ..kernels.machine.threads import default_threads, map_on
from ..method.augmentation import ORIGINAL, Transform
from ..storage.location import Location

Images = Iterable[Any]  # paths, URLs, open files, files' bytes, Pillow images or arrays
_LEAST_LIKENESS = 0.5  # the correlation of neighbouring pixels; in photographs it is over 0.8
Item = TypeVar("Item")
Result = TypeVar("Result")


class Example(NamedTuple):
    """One of the given images, or an altered copy of it."""

    number: int
    source: Any
    transform: Transform = ORIGINAL


def examples_of(images: Images) -> list[Example]:
    shape: Sequence[int] = getattr(images, "shape", ())
    is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
    if is_one_array or isinstance(images, str | bytes | os.PathLike | PIL.Image.Image | IOBase):
        given = f"an array of shape {shape}" if shape else f"one {type(images).__name__}"
        raise UserError(
            f"Expected a list of images, or an array (n, height, width[, channels]), not {given}. "
            "Put a single image in a list."
        )
    if not (examples := [Example(number, _rereadable(one)) for number, one in enumerate(images)]):
        raise UserError("No images were given.")
    if _look_like_descriptors([example.source for example in examples]):
        raise UserError(
            "These arrays look like local descriptors, not grey images. Give LLCEncoder "
            "Patches(descriptors, centres, size) for each image. If they are images, give each "
            "the shape (height, width, 1)."
        )
    return examples


@contextmanager
def opened(example: Example) -> Iterator[Source]:
    """The image's bytes or pixels. If it proves unreadable in this context, the error names it."""
    is_file = isinstance(example.source, str | os.PathLike)
    try:
        yield _read(example.source) if is_file else example.source
    except UnreadableImage as error:
        name = example.source if is_file else f"the image at index {example.number}"
        raise UserError(f"Cannot read {name}: {error}.") from None


def ranges_of(examples: Sequence[Example], threads: int | None) -> Ranges:
    """The ranges that the deep ones among these images share."""

    def extent(example: Example) -> Extent | None:
        with opened(example) as image:
            return read_picture(image, longest_side=1).extent

    return shared_ranges(filter(None, on_threads(extent, examples, threads)))


def thread_count(threads: int | None) -> int:
    if threads is not None and threads < 1:
        raise UserError(f"threads must be None or at least 1, not {threads}.")
    return threads or default_threads()


def on_threads(
    task: Callable[[Item], Result], items: Sequence[Item], threads: int | None
) -> list[Result]:
    """The kernels release the interpreter's lock, so threads use the cores."""
    if (count := min(thread_count(threads), len(items))) <= 1:
        return [task(item) for item in items]
    with threadpool_limits(1), map_on(count) as each:
        return list(each(task, items))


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


def _read(path: str | os.PathLike[str]) -> bytes:
    try:
        return Location.of(path).read_bytes()
    except OSError as error:
        raise UnreadableImage((error.strerror or "no such file").lower()) from None


def _rereadable(source: Any) -> Any:
    """An open file as its bytes, since fitting reads each image several times."""
    if not hasattr(source, "read"):
        return source
    if source.seekable():
        source.seek(0)
    return source.read()
