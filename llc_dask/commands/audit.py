"""`audit`: likely wrong labels, from out-of-fold scores, and duplicates."""

from typing import TYPE_CHECKING

from ..cluster.connection import cluster_for
from ..job import Job
from ..progress import Progress
from .preloading import modules_for

if TYPE_CHECKING:
    from ..report.audit import Audit


def audit(job: Job, progress: Progress) -> "Audit":
    """The `job` must train on every image."""
    with cluster_for(job.workers, job.scheduler, preload=modules_for(job)) as connect:
        from ..datasets.survey import BLANK
        from ..pipeline import encode_stages
        from ..report.audit import NAMES, Audit, suspects_in
        from ..report.illustrate import thumbnails_of
        from ..stages.training import cross_validate
        from .session import open_session

        with open_session([job], NAMES, connect, progress) as (output, (start,)):
            (split,), (features,) = encode_stages(start)
            workers, listed = start.workers, start.images
            with workers.stage("train"):
                rows, held_out = cross_validate(features, seed=split.seed)
            images = {image.path: image for image in listed.images}
            blank = dict.fromkeys(rows.paths[rows.is_blank], BLANK)
            suspects = suspects_in(rows.images, held_out)
            found = Audit(
                job,
                [one for one in suspects if one.image.path not in blank],
                [[images[path] for path in paths] for paths in rows.relations.copies],
                sorted((dict(listed.unreadable) | rows.unreadable | blank).items()),
                listed.ignored,
                listed.notes,
            )
            with workers.stage("report"):
                thumbnails = thumbnails_of(workers, found.pictured, rows.embedding.ranges)
            output.publish(found.files(thumbnails))
    return found
