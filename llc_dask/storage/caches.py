"""Emptying a cache. Only files that are named as we name ours are ever removed."""

import posixpath
import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from ..errors import UserError
from .location import Location
from .markers import OUTPUT_MARKER, our_files

STAGING = "staging"
_IN_USE = "last-run/blocks"
_PARTIAL = r"\.[0-9a-f]{16}\.partial"
_CACHED = re.compile(
    rf"""[a-z]+/[0-9a-f]{{32}}/
            (\w+/)?(zarr\.json|c(/0)+|(c/(0/)?)?{_PARTIAL})
       | images/unpacked-[0-9a-f]{{32}}/
            (manifest\.json|{_PARTIAL}
             | files/([0-9a-f]{{2}}/)?([0-9a-f]{{30}}|[0-9a-f]{{32}}\.pack|{_PARTIAL}))
       | {_IN_USE}
       | runs/([0-9a-f]{{32}}|{_PARTIAL})
       | {STAGING}/[0-9a-f]{{32}}/.+""",
    re.VERBOSE,
)


def cached_files(cache: Location) -> dict[str, int]:
    """The size of each of our files in `cache`."""
    return {path: info.size for path, info in cache.files().items() if _CACHED.fullmatch(path)}


def note_in_use(cache: Location, blocks: Iterable[str], sources: Iterable[Location]) -> None:
    """Record a run's `blocks`, and the unpacked images among the `sources` of its images."""
    packs = (one.parent.parent for one in sources if one.url.endswith(".pack"))
    folders = {*blocks, *(f"images/{folder.name}" for folder in packs)}
    (cache / _IN_USE).write_bytes("\n".join(sorted(folders)).encode())


def clean(folder: Location, *, unused: bool = False) -> int:
    """Drop the cache in or under `folder`, or what is `unused` of it. Returns the bytes freed."""
    caches = [place for place in (folder, folder / "cache") if our_files(place) is not None]
    if not caches:
        raise UserError(f"{folder} is not the --out or --cache of a run, so nothing was removed.")
    if unused:
        if not (records := [one / _IN_USE for one in caches if (one / _IN_USE).info()]):
            raise UserError(
                f"No run has finished with a cache in {folder}, so nothing was removed."
            )
        cache, used = records[0].parent.parent, records[0].read_bytes().decode().splitlines()
        return remove_cached(cache, [*(cache / name for name in used), *records])
    freed = sum(map(remove_cached, caches))
    if (cache := folder / "cache").files().keys() == {OUTPUT_MARKER}:
        cache.remove_tree()
    return freed


def remove_cached(cache: Location, but: Collection[Location] = ()) -> int:
    """Remove our files, `but` for some blocks and unpacked folders. Returns the bytes freed."""
    kept, files = set(but), cached_files(cache).items()
    sizes = {path: n for path, n in files if cache / "/".join(path.split("/")[:2]) not in kept}
    with ThreadPoolExecutor(cache.requests_at_once) as threads:
        list(threads.map(Location.remove, (cache / path for path in sizes)))
    staged = (f"{STAGING}/{path}" for path in (cache / STAGING).listing().folders)
    folders = {"runs", STAGING, *staged}
    for path in sizes:
        while path := posixpath.dirname(path):
            folders.add(path)
    for path in sorted(folders, reverse=True):
        (cache / path).remove_if_empty()
    return sum(sizes.values())
