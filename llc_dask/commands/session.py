"""Setting a job up: folders claimed, images listed, mistakes refused, and only then workers."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..cluster.checks import expecting
from ..cluster.connection import Cluster
from ..cluster.workers import Workers
from ..errors import UserError
from ..formats.codebook_file import load_codebooks
from ..images.catalogue import Catalogue, catalogue, check_exists
from ..images.files import has_image_suffix
from ..images.splits import check_split_possible
from ..job import Job
from ..pipeline import run_stages
from ..progress import Progress
from ..stages.memory import check_model_fits
from ..storage.location import Location
from ..storage.markers import our_files
from ..storage.outputs import claimed

if TYPE_CHECKING:
    from ..report.outcome import Outcome


@dataclass(frozen=True)
class Session:
    """Jobs on the same images, ready to run."""

    out: Location
    cache: Location
    workers: Workers
    outcomes: Iterator[Outcome]  # each job runs when its outcome is asked for


@contextmanager
def open_session(
    jobs: Sequence[Job],
    results: Collection[str],
    connect: Callable[[], Cluster],
    progress: Progress,
) -> Iterator[Session]:
    """Prepare `jobs`, which differ at most in settings and protocol, to write `results`."""
    job = jobs[0]
    out = Location.of(job.out)
    cache = Location.of(job.cache) if job.cache else out / "cache"
    given = [load_codebooks(one.codebook, one.settings) if one.codebook else () for one in jobs]
    _check_apart(job, out, cache)
    for source in job.sources:
        check_exists(source)

    def outcomes() -> Iterator[Outcome]:
        for one, codebooks in zip(jobs, given, strict=True):
            workers.ledger, workers.seconds = {}, {"catalogue": listing_seconds}
            yield run_stages(one, images, cache, workers, codebooks)

    with ExitStack() as stack:
        stack.enter_context(claimed(out, results))
        stack.enter_context(claimed(cache))
        started = time.perf_counter()
        images = _list_images(job, out, cache, progress)
        listing_seconds = time.perf_counter() - started
        for one in jobs:
            every, lenient = [*images.images, *images.lost], one.allow_lost_images
            check_split_possible(every, **one.protocol, seed=one.seed, allow_lost=lenient)
            check_model_fits(one.settings, len({image.label for image in images.images}))
        cluster = connect()
        workers = Workers(cluster, stack.enter_context(expecting(images.images, cache)), progress)
        yield Session(out, cache, workers, outcomes())


def _check_apart(job: Job, out: Location, cache: Location) -> None:
    """Our folders are left out of every listing, so they cannot be ones that hold the images."""
    for source in job.sources:
        location = Location.of(source)
        for folder in (out, cache):
            is_inside = folder.is_within(location) and not our_files(folder)
            if is_inside and any(map(has_image_suffix, folder.files())):
                raise UserError(
                    f"{folder} holds the images, or some of them. "
                    "Give --out and --cache a folder of their own."
                )


def _list_images(job: Job, out: Location, cache: Location, progress: Progress) -> Catalogue:
    with progress.activities() as on_progress:
        images = catalogue(
            job.images,
            train_source=job.train,
            test_source=job.test,
            scratch=cache / "images",
            exclude=[out, cache],
            on_progress=on_progress,
        )
    labels = {image.label for image in images.images}
    progress.say(f"Found {len(images.images):,} images in {len(labels):,} classes.")
    if len(labels) < 2:
        # A refusal follows, and the summary that would tell what was left out never comes.
        for note in images.notes:
            progress.say(note)
    return images
