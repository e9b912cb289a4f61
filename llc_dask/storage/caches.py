"""Emptying a cache. Only files that are named as we name ours are ever removed."""

import posixpath
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from ..errors import UserError
from .location import Location
from .markers import OUTPUT_MARKER, our_files

STAGING = "staging"
_PARTIAL = r"\.[0-9a-f]{16}\.partial"
_CACHED = re.compile(
    rf"""[a-z]+/[0-9a-f]{{32}}/
            (\w+/)?(zarr\.json|c(/0)+|(c/(0/)?)?{_PARTIAL})
       | images/unpacked-[0-9a-f]{{32}}/
            (manifest\.json|{_PARTIAL}
             | files/([0-9a-f]{{2}}/)?([0-9a-f]{{30}}|[0-9a-f]{{32}}\.pack|{_PARTIAL}))
       | runs/([0-9a-f]{{32}}|{_PARTIAL})
       | {STAGING}/[0-9a-f]{{32}}/.+""",
    re.VERBOSE,
)


def cached_files(cache: Location) -> dict[str, int]:
    """The size of each of our files in `cache`."""
    return {path: info.size for path, info in cache.files().items() if _CACHED.fullmatch(path)}


def clean(folder: Location) -> int:
    """Drop the cache in or under `folder`, and return the bytes freed."""
    caches = [place for place in (folder, folder / "cache") if our_files(place) is not None]
    if not caches:
        raise UserError(f"{folder} is not the --out or --cache of a run, so nothing was removed.")
    freed = sum(map(remove_cached, caches))
    if (cache := folder / "cache").files().keys() == {OUTPUT_MARKER}:
        cache.remove_tree()
    return freed


def remove_cached(cache: Location, but: Collection[Location] = ()) -> int:
    """Remove our files, `but` for those in some folders. Returns the bytes freed."""
    kept = tuple((folder / "_").url[:-1] for folder in but)
    sizes = {p: n for p, n in cached_files(cache).items() if not (cache / p).url.startswith(kept)}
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
