"""Setting up `predict` and `encode`: the images, who works on them, and where work is kept."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from ..cluster.workers import Threads, Workers
from ..datasets.catalogue import find_images
from ..datasets.files import ImageFile, in_parts
from ..errors import UserError
from ..method.settings import Settings
from ..partitioned.partitions import map_partitions, to_bag
from ..partitioned.surveys import ImageSet, Surveyed
from ..progress import Progress, redirected
from ..storage.location import Location
from ..storage.outputs import Output, open_scratch
from .preloading import TASK_MODULES

if TYPE_CHECKING:
    from ..cluster.on_cluster import ClusterWorkers

_LEAST_IMAGES, _MOST_IMAGES, _PARTITIONS_WANTED = 32, 128, 64
_MOST_IMAGES_FOR_THREADS = 1000  # a job on more repays the start of a local cluster


@dataclass(frozen=True)
class Application:
    """Images that a saved model is to be applied to."""

    groups: Sequence[Sequence[ImageFile]]
    workers: Workers
    cache: Location | None = None
    scratch: Output | None = None  # beside the result, whose lease it holds
    found: Sequence[ImageFile] = ()  # also those that need no work

    def in_waves(
        self, stage: str, task: Callable[..., Any], shared: Any, settings: Settings, size: int
    ) -> Iterator[tuple[Sequence[ImageFile], Any]]:
        """Each partition's images, and `task(images, shared)`. At most `size` are done at once."""
        workers, count = self.workers, len(self.groups)
        if not isinstance(workers, Threads):
            from ..cluster.graph import Graph  # late, like all of Dask: few images need none

            graph = Graph(workers)
            (shared,) = graph.keep([graph.add(copy, shared)])  # sent once, for all waves

        def advance_wave(start: int, partitions: int, share: float) -> None:
            update((start + share * partitions) / count)

        with workers.stage(stage) if stage else nullcontext(), redirected() as update:
            for start in range(0, count, size):
                groups = self.groups[start : start + size]
                with redirected(partial(advance_wave, start, len(groups))):
                    if isinstance(workers, Threads):
                        results = workers.map(lambda images: task(images, shared), groups)
                    else:
                        results = map_partitions(task, to_bag(groups, self.cache), settings, shared)
                yield from zip(groups, results, strict=True)

    def tell_remarks(self, surveyed: Sequence[Surveyed]) -> None:
        for remark in ImageSet(self.groups, surveyed).remarks():
            self.workers.progress.say(remark)


@contextmanager
def open_application(
    sources: Sequence[str],
    out: Location | None,
    progress: Progress,
    *,
    exclude: Sequence[Location] = (),
    one_by_one: bool = False,
    choose: Callable[[list[ImageFile], dict], list[ImageFile]] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Application]:
    """With an `out`, finished work is kept beside it until it is written, so a rerun resumes.

    Large images go `one_by_one`, each a partition, and start no cluster unless one is asked for.
    `choose` is given the images and a table's other cells, and returns those that need work.
    """
    if workers and scheduler:
        raise UserError("--workers and --scheduler cannot be combined.")
    is_asked = bool(workers or scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS"))
    with ExitStack() as stack:
        folder = Location(f"{out}.partial") if out else None
        output = stack.enter_context(open_scratch(folder, progress.say)) if folder else None
        scratch = folder or Location.of(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="llc-dask-"))
        )

        @cache
        def cluster() -> "ClusterWorkers":
            from ..cluster.connection import cluster_for  # late, like Dask: few images need neither

            connect = stack.enter_context(cluster_for(workers, scheduler, preload=TASK_MODULES))
            from ..cluster.on_cluster import open_workers

            return stack.enter_context(open_workers(connect(), folder, progress))

        def unpack(works: Sequence[Callable]) -> None:
            from ..cluster.on_cluster import work_aside

            work_aside(cluster(), "unpack", works)

        delegate = unpack if is_asked and folder else None
        cells: dict = {}
        with progress.activities():
            found = find_images(
                sources,
                scratch=scratch / "images",
                exclude=exclude,
                say=progress.say,
                delegate=delegate,
                columns=cells if choose else None,
            )
        images = choose(found, cells) if choose else found
        chosen: Workers
        if is_asked or (folder and not one_by_one and len(images) > _MOST_IMAGES_FOR_THREADS):
            (chosen := cluster()).expect(images)
        else:
            chosen = stack.enter_context(Threads(progress).as_current())
        # Consecutive images, so that results come in the order that the user gave.
        size = min(max(len(images) // _PARTITIONS_WANTED, _LEAST_IMAGES), _MOST_IMAGES)
        yield Application(
            in_parts(images, 1 if one_by_one else size), chosen, folder, output, found
        )


def tell_unread(progress: Progress, unread: int, count: int) -> bool:
    """Say last why the command will exit with 1, if it will. Returns whether all were read."""
    if unread:
        progress.fail(f"{unread:,} of {count:,} images could not be read. The rest are done.")
    return not unread
