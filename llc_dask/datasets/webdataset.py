"""WebDataset's tars, in which the files of one example lie together and share a key.

The key is a file's path up to the first dot of its name, as in `0017.jpg` and `0017.cls`.
"""

import json
import posixpath
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import IO, Any

from ..errors import UserError
from .archives import tar_members
from .files import Contents, has_image_suffix
from .unpacking import Member

_LABEL_SUFFIXES = (".cls", ".class", ".label", ".json")


def examples_in(file: IO[bytes], size: int) -> Iterator[tuple[Member, dict[str, Any]]]:
    """Each image, and what the files beside it say."""
    members = tar_members(file, size, lambda path: has_image_suffix(path) or _is_label(path))
    for _, together in groupby(members, lambda member: _key_of(member.path)):
        files = list(together)
        images = [one for one in files if has_image_suffix(one.path)]
        if fields := _fields(one for one in files if _is_label(one.path) and images):
            images = [min(images, key=lambda one: one.path.count("."))]  # and not its `.seg.png`
        yield from ((image, fields) for image in images)


def is_shard(archive: Contents) -> bool:
    """Whether most images have a label beside them. In class folders, JSON is taken for notes."""
    is_flat = len({posixpath.dirname(image.path) for image in archive.images}) == 1
    labels = (name for name in archive.others if _is_label(name))
    keys = {_key_of(name) for name in labels if is_flat or not name.lower().endswith(".json")}
    return 2 * sum(_key_of(image.path) in keys for image in archive.images) > len(archive.images)


def _key_of(path: str) -> str:
    folder, name = posixpath.split(path)
    return posixpath.join(folder, name.partition(".")[0])


def _is_label(path: str) -> bool:
    return path.lower().endswith(_LABEL_SUFFIXES)


def _fields(files: Iterable[Member]) -> dict[str, Any]:
    fields, label = dict[str, Any](), {}
    for path, data, _ in files:
        try:
            text = data.decode("utf-8-sig").strip()
            if not path.lower().endswith(".json"):
                label = {"label": text}
            else:
                fields = found if isinstance(found := json.loads(text), dict) else {"label": found}
        except ValueError as error:
            raise UserError(f"{path} cannot be read: {error}") from None
    return fields | label
