"""Folders that we write into, and the rule that only our own files are replaced or removed.

Such a folder holds a marker file that lists the results we put there.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import StorageError, UserError
from .location import Location
from .markers import OUTPUT_MARKER, mark, our_files

STAGING = "export"  # in a scratch folder, for results that are not yet whole
_PARTIAL = r"\.[0-9a-f]{16}\.partial"
_CACHED = re.compile(
    rf"""[a-z]+/[0-9a-f]{{32}}/
            (\w+/)?(zarr\.json|c(/0)+|(c/(0/)?)?{_PARTIAL})
       | images/unpacked-[0-9a-f]{{32}}/
            (manifest\.json|{_PARTIAL}
             | files/([0-9a-f]{{2}}/)?([0-9a-f]{{30}}|[0-9a-f]{{32}}\.pack|{_PARTIAL}))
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
        mark(folder, [])


@contextmanager
def claimed(folder: Location, names: Collection[str] = ()) -> Iterator[None]:
    """`claim`, undone if the job is then refused, so that a mistake leaves nothing behind."""
    was_ours = folder.exists() and not folder.info() and our_files(folder) is not None
    made = _missing_folders(folder)
    try:
        claim(folder, names)
        yield
    except UserError:
        with suppress(StorageError, OSError):
            # Another run may have started in the same folder since.
            if not was_ours and our_files(folder) == [] and not (folder / "runs").files():
                _remove_cached(folder)
                (folder / OUTPUT_MARKER).remove()
            for path in made:
                os.rmdir(path)
        raise


@contextmanager
def scratch_folder(folder: Location) -> Iterator[Location]:
    """A cache that outlasts a failure, for the rerun, and is removed after a success."""
    if folder.info() or (folder.files() and our_files(folder) is None):
        raise not_ours(folder)
    with claimed(folder):
        yield folder
    (folder / STAGING).remove_tree()
    _remove_cached(folder)
    if all(name.startswith(".") for name in folder.files()):
        folder.remove_tree()


def check_replaceable(target: Location, signature: bytes, *, at_end: bool = False) -> None:
    """Refuse to replace a file that has content, but not our `signature` near its start or end."""
    if target.exists():
        info, near = target.info(), slice(-16384, None) if at_end else slice(4096)
        if not info or (info.size and signature not in target.read_bytes()[near]):
            raise not_ours(target)


def _missing_folders(folder: Location) -> list[Path]:
    lineage = [Path(folder.url), *Path(folder.url).parents] if folder.is_local else []
    return [path for path in lineage if not os.path.lexists(path)]


def not_ours(target: Location) -> UserError:
    return UserError(
        f"{target} exists, and llc-dask did not write it. Move it, or choose another --out."
    )


def publish(folder: Location, files: Mapping[str, bytes]) -> None:
    """Replace a set of results together. All are written aside before any is touched."""
    claim(folder, files)
    aside = {name: folder / f".{os.urandom(8).hex()}.partial" for name in files}
    try:
        for name, content in files.items():
            aside[name].write_bytes(content)
        mark(folder, sorted({*files, *(our_files(folder) or ())}))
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
    freed = sum(map(_remove_cached, caches))
    if (cache := folder / "cache").files().keys() == {OUTPUT_MARKER}:
        cache.remove_tree()
    return freed


def drop_stages(cache: Location) -> None:
    """Empty a cache of all but the images that were unpacked into it."""
    _remove_cached(cache, but="images/")


def _remove_cached(cache: Location, but: str = "/") -> int:
    sizes = {path: size for path, size in cached_files(cache).items() if not path.startswith(but)}
    with ThreadPoolExecutor(cache.requests_at_once) as threads:
        list(threads.map(Location.remove, (cache / path for path in sizes)))
    if cache.is_local:
        for parent in {"runs", *map(os.path.dirname, sizes)}:
            with suppress(OSError):  # it holds something else; so do those above it
                os.removedirs(str(cache / parent))
    return sum(sizes.values())
