"""What local workers import while the client starts. They are forked, so it is done only once."""

from ..job import Evaluation, Job

TASK_MODULES = ["llc_dask.pipeline", "llc_dask.report.illustrate"]
LEARNING_MODULES = [*TASK_MODULES, "llc_dask.method.lloyd"]


def modules_for(job: Job) -> list[str]:
    """It is a guess. A worker that lacks k-means imports it when it is needed."""
    cache = job.cache_folder
    has_words = job.codebook or (cache.is_local and (cache / "codebook").exists())
    return TASK_MODULES if has_words or isinstance(job, Evaluation) else LEARNING_MODULES
