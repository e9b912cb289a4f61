"""Setting up `predict` and `encode`: the images, who works on them, and where work is kept."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from ..cluster.workers import Crew, Threads
from ..datasets.catalogue import find_images
from ..datasets.files import ImageFile
from ..datasets.survey import remarks
from ..errors import UserError
from ..partitioned.partitions import Partition, store_partitions
from ..partitioned.reader import Described, Surveyed
from ..progress import Progress
from ..stages.applying import in_runs
from ..storage.location import Location
from ..storage.outputs import Output, open_scratch
from . import TASK_MODULES

if TYPE_CHECKING:
    from ..cluster.on_cluster import Workers

_MOST_IMAGES_FOR_THREADS = 1000  # a job on more repays the start of a local cluster


@dataclass(frozen=True)
class Application:
    """Images that a saved model is to be applied to."""

    groups: Sequence[Sequence[ImageFile]]
    partitions: Sequence[Partition]
    crew: Crew
    scratch: Output | None  # beside the result, whose lease it holds

    @property
    def cache(self) -> Location | None:
        return self.scratch.folder if self.scratch else None

    def in_waves(
        self, task: Callable[[Partition, Any], Any], shared: Any, size: int
    ) -> Iterator[tuple[Sequence[ImageFile], Any]]:
        """Each partition's images and result. No more than `size` are worked on at once."""
        crew, count, held = self.crew, len(self.partitions), self.crew.held(shared)
        with crew.stage("predict") if count > 1 else nullcontext():
            for wave in crew.parts(-(-count // size)):
                part = slice(wave * size, (wave + 1) * size)
                results = crew.map(
                    task, self.partitions[part], held, after_crash=Partition.suspected
                )
                yield from zip(self.groups[part], results, strict=True)

    def tell_remarks(self, surveyed: Sequence[Surveyed]) -> None:
        for remark in remarks(Described(self.groups, surveyed).readable()):
            self.crew.progress.say(remark)


@contextmanager
def open_application(
    sources: Sequence[str],
    out: Location | None,
    progress: Progress,
    *,
    exclude: Sequence[Location] = (),
    one_by_one: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Application]:
    """With an `out`, finished work is kept beside it until it is written, so a rerun resumes.

    Large images go `one_by_one`, each a partition, and start no cluster unless one is asked for.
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
        def cluster() -> "Workers":
            from ..cluster.connection import cluster_for  # late, like Dask: few images need neither

            connect = stack.enter_context(cluster_for(workers, scheduler, preload=TASK_MODULES))
            from ..cluster.on_cluster import open_workers

            return stack.enter_context(open_workers(connect(), folder, progress))

        def unpack(work: Callable) -> None:
            cluster().work_aside("unpack", work)

        delegate = unpack if is_asked and folder else None
        with progress.activities() as on_progress:
            images = find_images(
                sources,
                scratch=scratch / "images",
                exclude=exclude,
                say=progress.say,
                on_progress=on_progress,
                delegate=delegate,
            )
        crew: Crew = Threads(progress)
        if is_asked or (folder and not one_by_one and len(images) > _MOST_IMAGES_FOR_THREADS):
            (crew := cluster()).expect(images)
        groups = [[image] for image in images] if one_by_one else in_runs(images)
        yield Application(groups, store_partitions(groups, folder), crew, output)


def tell_unread(progress: Progress, unread: int, count: int) -> bool:
    """Say last why the command will exit with 1, if it will. Returns whether all were read."""
    if unread:
        progress.say(f"Error: {unread:,} of {count:,} images could not be read. The rest are done.")
    return not unread
