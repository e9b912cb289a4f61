"""`audit`: likely wrong labels, from out-of-fold scores, and duplicates."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ..cluster.connection import cluster_for
from ..job import Job
from ..progress import Progress
from . import TASK_MODULES

if TYPE_CHECKING:
    from ..report.audit import Audit


def audit(job: Job, progress: Progress) -> "Audit":
    """The `job` must train on every image."""
    with cluster_for(job.workers, job.scheduler, preload=TASK_MODULES) as connect:
        from ..datasets.survey import BLANK
        from ..method.training import candidates
        from ..pipeline import encode_stages
        from ..report.audit import NAMES, Audit, suspects_in
        from ..report.illustrate import thumbnails_of
        from ..stages.splitting import images_in
        from ..svm.head_fitting import out_of_fold
        from .session import open_session

        with open_session([job], NAMES, connect, progress) as (output, (start,)):
            described, relations, (experiment,), (trainer,) = encode_stages(start)
            workers, listed = start.workers, start.images
            with workers.stage("train"):
                c = candidates(job.settings.svm)[0]
                (held_out,) = out_of_fold(workers, [replace(trainer, c=c)], every=True)
            images = {image.path: image for image in listed.images}
            blank = {image.path: BLANK for image, survey in described.readable() if survey.is_blank}
            suspects = suspects_in(images_in(experiment.train), experiment.classes, held_out)
            found = Audit(
                job,
                [one for one in suspects if one.image.path not in blank],
                [[images[path] for path in paths] for paths in relations.copies],
                sorted((dict(listed.unreadable) | described.unreadable | blank).items()),
                listed.ignored,
                listed.notes,
            )
            with workers.stage("report"):
                thumbnails = thumbnails_of(workers, found.pictured, experiment.ranges)
            output.publish(found.files(thumbnails))
    return found
