"""`similar`: the indexed images that are most like each query, as CSV and as a page."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..cluster.workers import Threads
from ..datasets.catalogue import find_images
from ..datasets.files import ImageFile, in_parts
from ..formats.index_folder import Index, Match
from ..progress import Progress
from ..stages.encoding import features_of
from ..storage.location import Location
from ..storage.outputs import check_replaceable, check_suffix
from ..storage.tables import csv_bytes, in_decimals
from .application import tell_unread

HEADER = ("query", "rank", "path", "similarity")
_SIGNATURE = b'content="llc-dask search"'
_QUERIES_AT_ONCE, _QUERIES_PER_TASK = 256, 8
_QUERIES_SHOWN, _MATCHES_SHOWN = 100, 30


def similar(
    folder: str,
    sources: Sequence[str],
    top: int,
    html: str | None,
    show: Callable[[bytes], None],
    progress: Progress,
) -> bool:
    """`show` the table as it comes, and return whether every query could be read."""
    index, threads = Index.open(Location.of(folder)), Threads(progress)
    if html:
        check_suffix(Location.of(html), "--html", ".html", ".htm")
        check_replaceable(Location.of(html), _SIGNATURE)
    with tempfile.TemporaryDirectory(prefix="llc-dask-") as scratch:
        with progress.activities():
            queries = find_images(
                sources, scratch=Location.of(scratch), exclude=[index.folder], say=progress.say
            )
        header, answered, shown = list(HEADER), 0, list[tuple[ImageFile, list[Match]]]()
        for batch in in_parts(queries, _QUERIES_AT_ONCE):
            found = index.following_updates(partial(_search, index, threads, batch, top))
            rows = (
                (query.path, rank, match.image.path, *in_decimals(match.similarity))
                for query, matches in found
                for rank, match in enumerate(matches, start=1)
            )
            show(csv_bytes(header, rows))
            header, answered = [], answered + len(found)
            shown += [
                (query, its[:_MATCHES_SHOWN]) for query, its in found[: _QUERIES_SHOWN - len(shown)]
            ]
        if html:
            command = ["llc-dask", "similar", folder, *sources, "--top", str(top), "--html", html]
            Location.of(html).write_bytes(_page(index, threads, shown, answered, command))
    return tell_unread(progress, len(queries) - answered, len(queries))


def _search(
    index: Index, threads: Threads, queries: Sequence[ImageFile], top: int
) -> list[tuple[ImageFile, list[Match]]]:
    def encode(images: Sequence[ImageFile]) -> tuple[list[ImageFile], np.ndarray]:
        features = features_of(images, index.embedding)
        for path, reason in features.unreadable.items():
            threads.progress.say(f"Cannot read {path}: {reason}.")
        return features.images, features.batches().apply()

    images, features = zip(*threads.map(encode, in_parts(queries, _QUERIES_PER_TASK)), strict=True)
    if not (readable := [image for its in images for image in its]):
        return []
    return list(zip(readable, index.search(np.concatenate(features), top), strict=True))


def _page(
    index: Index,
    threads: Threads,
    shown: Sequence[tuple[ImageFile, list[Match]]],
    answered: int,
    command: Sequence[str],
) -> bytes:
    from ..report.files import library_versions  # slow to import
    from ..report.illustrate import thumbnails_of
    from ..report.rendering import render

    matched = {match.image.path: match.image for _, matches in shown for match in matches}
    ranges = index.embedding.ranges
    return render(
        "similar.html",
        index=index,
        shown=shown,
        answered=answered,
        of_queries=thumbnails_of(threads, [query for query, _ in shown], ranges),
        of_matches=thumbnails_of(threads, [*matched.values()], ranges),
        arguments=command,
        versions=library_versions(),
    ).encode()
