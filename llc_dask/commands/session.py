"""Setting a job up: folders claimed, images listed, mistakes refused, and only then workers."""

import functools
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ..cache.blocks import recording
from ..cluster.connection import Cluster
from ..cluster.on_cluster import ClusterWorkers, open_workers, work_aside
from ..datasets.catalogue import Catalogue, catalogue, check_apart, check_exists
from ..datasets.files import Delegate, some_of
from ..formats.codebook_file import load_codebooks
from ..job import Evaluation, Job
from ..pipeline import Start
from ..progress import Progress
from ..sizing.memory import check_model_fits
from ..splitting.relations import Relations, given_groups, joined, variant_groups
from ..splitting.splits import draw_split
from ..storage.caches import note_in_use
from ..storage.location import Location
from ..storage.outputs import Output, open_cache, open_output


@contextmanager
def open_session(
    jobs: Sequence[Job],
    results: Collection[str],
    connect: Callable[[], Cluster],
    progress: Progress,
) -> Iterator[tuple[Output, Iterator[Start]]]:
    """Prepare `jobs`, which differ at most in settings and protocol, to write `results`.

    Each job's accounts are opened when its start is asked for.
    """
    opened = time.perf_counter()
    job, settings = jobs[0], [one.settings for one in jobs]
    out, cache = Location.of(job.out), job.cache_folder
    for its in settings if job.codebook else ():  # a misfit is refused before any work
        load_codebooks(job.codebook or "", its)
    check_apart(job.sources, out, "--out")
    check_apart(job.sources, cache, "--cache")
    for source in job.sources:
        check_exists(source)

    with ExitStack() as stack:
        output = stack.enter_context(open_output(out, results, progress.say))
        stack.enter_context(open_cache(cache))

        @functools.cache
        def workers() -> ClusterWorkers:
            found = stack.enter_context(open_workers(connect(), cache, progress))
            found.stopwatch.reset(opened)
            return found

        started = time.perf_counter()
        images = _list_images(
            job, out, cache, progress, lambda w: work_aside(workers(), "unpack", w)
        )
        listing_seconds = time.perf_counter() - started
        groups, drafts = given_groups(images.images, job.group), {}
        if not job.ignore_copies and (variants := variant_groups(images.images)):
            groups = joined([*groups, *variants])
            note = f"Variants of one photograph are a group, such as {some_of(variants[0], 2)}."
            images = replace(images, notes=(*images.notes, note))
        for one in jobs:
            if one.protocol not in drafts:  # any refusal that needs no image to be read
                every = [*images.images, *images.lost]
                drafts[one.protocol] = draw_split(every, one.protocol, Relations(groups))
            check_model_fits(one.settings, len(drafts[one.protocol].classes))
        workers().expect(images.images)

        used: set[tuple[str, str]] = set()

        def starts() -> Iterator[Start]:
            for one in jobs:
                used.update(workers().ledger)
                workers().ledger, workers().seconds = {}, {"catalogue": listing_seconds}
                yield Start(one, images, groups, drafts[one.protocol], cache, workers())

        with recording() as on_the_client:
            yield output, starts()
        blocks = map("/".join, {*used, *workers().ledger, *on_the_client})
        note_in_use(cache, blocks, {image.base for image in images.images})


def _list_images(
    job: Job, out: Location, cache: Location, progress: Progress, delegate: Delegate
) -> Catalogue:
    with progress.activities():
        images = catalogue(
            job.images,
            train_source=job.train,
            test_source=job.test,
            scratch=cache / "images",
            exclude=[out, cache],
            delegate=delegate,
            boxes=job.boxes,
            label_separator=job.label_separator,
        )
    if isinstance(job, Evaluation) and any(image.side == "test" for image in images.images):
        test, lost = (
            [i for i in its if i.side in ("test", None)] for its in (images.images, images.lost)
        )
        note = (
            f"Only the test side is scored, and not the other {len(images.images) - len(test):,}."
        )
        images = replace(images, images=tuple(test), lost=tuple(lost), notes=(*images.notes, note))
    for sentence in images.reading():
        progress.say(sentence)
    return images
