"""The images that estimators are given: checking the list, reading each, and using the cores."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
import PIL.Image
from threadpoolctl import threadpool_limits

from ..errors import UserError
from ..images.decoding import UnreadableImage
from ..kernels.threads import default_threads, map_on
from ..method.augmenting import ORIGINAL, Transform
from ..method.model import Image
from ..storage.location import Location

Images = Iterable[Any]  # paths, URLs, files' bytes, or arrays of pixels
Item = TypeVar("Item")
Result = TypeVar("Result")


class Row(NamedTuple):
    """One of the given images, or an altered copy of it."""

    number: int
    source: Any
    transform: Transform = ORIGINAL


def rows_of(images: Images) -> list[Row]:
    shape: Sequence[int] = getattr(images, "shape", ())
    is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
    if is_one_array or isinstance(images, str | bytes | os.PathLike | PIL.Image.Image):
        given = f"an array of shape {shape}" if shape else f"one {type(images).__name__}"
        raise UserError(
            f"Expected a list of images, or an array (n, height, width[, channels]), not {given}. "
            "Put a single image in a list."
        )
    if not (rows := [Row(*numbered) for numbered in enumerate(images)]):
        raise UserError("No images were given.")
    return rows


@contextmanager
def opened(row: Row) -> Iterator[Image]:
    """The image's bytes or pixels. If it proves unreadable in this context, the error names it."""
    is_file = isinstance(row.source, str | os.PathLike)
    try:
        yield _read(row.source) if is_file else _in_memory(row.source)
    except UnreadableImage as error:
        name = row.source if is_file else f"the image at index {row.number}"
        raise UserError(f"Cannot read {name}: {error}.") from None


def thread_count(threads: int | None) -> int:
    if threads is not None and threads < 1:
        raise UserError(f"threads must be None or at least 1, not {threads}.")
    return threads or default_threads()


def on_threads(
    task: Callable[[Item], Result], items: Sequence[Item], threads: int | None
) -> list[Result]:
    """The kernels release the interpreter's lock, so threads use the cores."""
    if (count := min(thread_count(threads), len(items))) == 1:
        return [task(item) for item in items]
    with threadpool_limits(1), map_on(count) as each:
        return list(each(task, items))


def _read(path: str | os.PathLike[str]) -> bytes:
    try:
        return Location.of(path).read_bytes()
    except OSError as error:
        raise UnreadableImage((error.strerror or "no such file").lower()) from None


def _in_memory(source: Any) -> Image:
    if isinstance(source, PIL.Image.Image) and source.mode in ("P", "CMYK", "YCbCr", "HSV"):
        source = source.convert("RGBA")  # or its numbers would be taken for grey or RGB
    return source if isinstance(source, bytes) else np.asarray(source)
