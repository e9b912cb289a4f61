"""The one way to publish results: under a lease, written aside first, and only over our own.

A folder that we write into holds a marker file, which lists the results that we put there.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import StorageError, UserError
from .caches import STAGING, remove_cached
from .leases import LEASES, Lease, leased
from .location import Location
from .markers import OUTPUT_MARKER, mark, our_files

Say = Callable[[str], None]


@dataclass(frozen=True)
class Output:
    """A folder that only this command writes to, for now."""

    folder: Location
    lease: Lease

    def staging(self, cache: Location) -> Location:
        """For results that are not yet whole. A killed command's workers may still fill theirs."""
        return cache / f"{STAGING}/{self.lease.name}"

    def publish(
        self, files: Mapping[str, bytes | Location], replaced: Collection[str] = ()
    ) -> None:
        """Put `files` in place together, in their order, and then remove the rest of `replaced`.

        Each is given as its bytes, or as where it is staged.
        """
        ours = {*(our_files(self.folder) or ()), *replaced}
        _check_ours(self.folder, files.keys() - ours)
        staged = {name: one for name, one in files.items() if isinstance(one, Location)}
        try:
            for name, content in files.items():
                if isinstance(content, bytes):
                    staged[name] = self.folder / f".{os.urandom(8).hex()}.partial"
                    staged[name].write_bytes(content)
            mark(self.folder, sorted({*files, *ours}))
        except BaseException:
            with suppress(StorageError):
                for location in staged.values():
                    location.remove()
            raise
        obsolete = dict.fromkeys(set(replaced) - files.keys())
        self.swap(*({name: staged[name]} for name in files), obsolete)
        if obsolete:
            mark(self.folder, sorted({*files, *ours} - obsolete.keys()))

    def swap(self, *steps: Mapping[str, Location | None]) -> None:
        """Step by step, move staged files to their names, or remove the names that have none."""
        self.lease.check()

        def change(name: str, staged: Location | None) -> None:
            return staged.move_to(self.folder / name) if staged else (self.folder / name).remove()

        def take_steps() -> None:
            with ThreadPoolExecutor(self.folder.requests_at_once) as threads:
                for step in steps:
                    list(threads.map(change, step, step.values()))

        # Ctrl-C only interrupts the main thread, which then waits here for the other.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(take_steps).result()


@contextmanager
def open_output(folder: Location, names: Collection[str], say: Say) -> Iterator[Output]:
    """Claim `folder` for the results of these `names`, once no other command writes there."""
    with _made(folder), leased(folder, say) as lease:
        _check_ours(folder, set(names) - set(our_files(folder) or ()))
        with _marked(folder):
            yield Output(folder, lease)


@contextmanager
def open_cache(folder: Location) -> Iterator[None]:
    """Any number of commands may share a cache, so it has no lease."""
    with _made(folder), _marked(folder):
        yield


@contextmanager
def open_scratch(folder: Location, say: Say) -> Iterator[Output]:
    """A cache beside one result. It outlasts a failure, for the rerun, but not a success."""
    if folder.info():
        raise not_ours(folder)
    with _made(folder), leased(folder, say) as lease:
        if _visible_files(folder) and our_files(folder) is None:
            raise not_ours(folder)
        with _marked(folder):
            yield Output(folder, lease)
        lease.check()
        remove_cached(folder)
        if not _visible_files(folder):
            listing = folder.listing(skip=LEASES.__eq__)
            for name in listing.files:
                (folder / name).remove()
            for name in sorted(listing.folders, reverse=True):
                (folder / name).remove_if_empty()
    folder.remove_if_empty()


def check_replaceable(target: Location, signature: bytes, *, at_end: bool = False) -> None:
    """Refuse to replace a file that has content, but not our `signature` near its start or end."""
    if target.exists():
        info, near = target.info(), slice(-16384, None) if at_end else slice(4096)
        if not info or (info.size and signature not in target.read_bytes()[near]):
            raise not_ours(target)


def check_suffix(target: Location, option: str, *suffixes: str) -> None:
    """Refuse a name that promises another format than we write. The first is the usual one."""
    if (suffix := os.path.splitext(target.name)[1].lower()) not in (*suffixes, ""):
        kind = suffixes[0][1:].upper()
        raise UserError(f"{option} writes {kind}, so it must end in {suffixes[0]}, not {suffix}.")


def not_ours(target: Location) -> UserError:
    return UserError(
        f"{target} exists, and llc-dask did not write it. Move it, or choose another --out."
    )


def _check_ours(folder: Location, unlisted: Collection[str]) -> None:
    for name in sorted(unlisted):
        if (folder / name).exists():
            raise not_ours(folder / name)


def _visible_files(folder: Location) -> Collection[str]:
    return folder.listing(skip=lambda name: name.startswith(".")).files


@contextmanager
def _made(folder: Location) -> Iterator[None]:
    """Undone if the job is then refused, so that a mistake leaves nothing behind."""
    lineage = [Path(folder.url), *Path(folder.url).parents] if folder.is_local else []
    missing = [path for path in lineage if not os.path.lexists(path)]
    try:
        folder.check_writable()
        yield
    except UserError:
        for path in missing:
            Location.of(path).remove_if_empty()
        raise


@contextmanager
def _marked(folder: Location) -> Iterator[None]:
    """Undone like `_made`."""
    if is_new := our_files(folder) is None:
        mark(folder, [])
    try:
        yield
    except UserError:
        with suppress(StorageError):
            # Another run may have started on the same cache since.
            if is_new and our_files(folder) == [] and not (folder / "runs").files():
                remove_cached(folder)
                (folder / OUTPUT_MARKER).remove()
        raise
