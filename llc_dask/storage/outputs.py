"""Folders that we write into, and the rule that only our own files are replaced or removed.

Such a folder holds a marker file that lists the results we put there.
"""

import os
import re
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ..errors import StorageError, UserError
from ..images.folders import OUTPUT_MARKER
from .location import Location

_HEADING = "# llc-dask writes in this folder, and may replace these files:"
_PARTIAL = r"\.[0-9a-f]{16}\.partial"
_CACHED = re.compile(
    rf"""(describe|codebook|encode|train|evaluate|report)/[0-9a-f]{{32}}/
            (\w+/)?(zarr\.json|c(/0)+|(c/(0/)?)?{_PARTIAL})
       | images/unpacked-[0-9a-f]{{32}}/
            (manifest\.json|{_PARTIAL}|files/[0-9a-f]{{2}}/([0-9a-f]{{30}}|{_PARTIAL}))
       | runs/([0-9a-f]{{32}}|{_PARTIAL})""",
    re.VERBOSE,
)


def claim(folder: Location, names: Collection[str] = ()) -> None:
    """Check that `folder` can be written, and that none of `names` in it is someone else's."""
    folder.check_writable()
    ours = our_files(folder)
    for name in names:
        if name not in (ours or ()) and (folder / name).exists():
            raise not_ours(folder / name)
    if ours is None:
        _mark(folder, [])


def not_ours(target: Location) -> UserError:
    return UserError(
        f"{target} exists, and llc-dask did not write it. Move it, or choose another --out."
    )


def our_files(folder: Location) -> list[str] | None:
    """The results that we wrote in `folder`; None if we never wrote there."""
    try:
        return (folder / OUTPUT_MARKER).read_bytes().decode(errors="replace").splitlines()[1:]
    except FileNotFoundError:
        return None


def publish(folder: Location, files: Mapping[str, bytes]) -> None:
    """Replace a set of results together. All are written aside before any is touched."""
    claim(folder, files)
    aside = {name: folder / f".{os.urandom(8).hex()}.partial" for name in files}
    try:
        for name, content in files.items():
            aside[name].write_bytes(content)
        _mark(folder, sorted({*files, *(our_files(folder) or ())}))
    except BaseException:
        with suppress(StorageError):
            for location in aside.values():
                location.remove()
        raise

    def replace_all() -> None:
        for name in files:
            aside[name].move_to(folder / name)

    # Ctrl-C only interrupts the main thread, which then waits here for the other.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(replace_all).result()


def cached_files(cache: Location) -> dict[str, int]:
    """The size of each file in `cache` that is named as we name ours."""
    return {path: info.size for path, info in cache.files().items() if _CACHED.fullmatch(path)}


def clean(folder: Location) -> int:
    """Drop the cache in or under `folder`, and return the bytes freed."""
    caches = [place for place in (folder, folder / "cache") if our_files(place) is not None]
    if not caches:
        raise UserError(f"{folder} is not the --out or --cache of a run, so nothing was removed.")
    freed = 0
    for cache in caches:
        sizes = cached_files(cache)
        with ThreadPoolExecutor(1 if cache.is_local else 16) as threads:
            list(threads.map(Location.remove, (cache / path for path in sizes)))
        freed += sum(sizes.values())
        if cache.is_local:
            for parent in {os.path.dirname(path) for path in sizes}:
                with suppress(OSError):  # it holds something else; so do those above it
                    os.removedirs(str(cache / parent))
    if (cache := folder / "cache").files().keys() == {OUTPUT_MARKER}:
        cache.remove_tree()
    return freed


def _mark(folder: Location, names: list[str]) -> None:
    (folder / OUTPUT_MARKER).write_bytes("\n".join([_HEADING, *names, ""]).encode())
