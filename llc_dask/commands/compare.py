"""`compare`: every combination of the varied settings, on the same splits and one cache."""

import itertools
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..cluster.connection import cluster_for
from ..errors import UserError
from ..job import VARIABLE_OPTIONS, Job
from ..options import as_typed, flatten
from ..progress import Progress
from .preloading import modules_for

if TYPE_CHECKING:
    from ..report.comparison import Comparison

DEFAULT_SPLITS = 3
MAX_VARIANTS = 200


def varied_values(given: Any) -> dict[str, list[str]]:
    """The values of each key, from `--vary` or a job file's `[vary]` table.

    Examples
    --------
    >>> varied_values({"pooling.levels": "[1,2],1+2+4", "svm": {"c": [1, 10]}})
    {'pooling.levels': ['[1,2]', '1+2+4'], 'svm.c': ['1', '10']}
    """
    if not given or not isinstance(given, Mapping):
        raise UserError("Say what to compare, for example --vary codebook.words=256,1024.")
    vary = {}
    for key, values in flatten(given).items():
        if not isinstance(values, list):
            values = re.findall(r"\[[^\]]*\]|[^,\s][^,]*", str(values))
        if not values:
            raise UserError(f"--vary {key} has no values.")
        option = key.removeprefix("split.").replace("-", "_")
        vary[option if option in VARIABLE_OPTIONS else key] = [as_typed(v).strip() for v in values]
    return vary


def compare(job: Job, vary: dict[str, list[str]], progress: Progress) -> "Comparison":
    if job.test_fraction == 0:
        raise UserError("A comparison needs test images, so --test-fraction cannot be 0.")
    combinations = list(itertools.islice(itertools.product(*vary.values()), MAX_VARIANTS + 1))
    if len(combinations) > MAX_VARIANTS:
        raise UserError(f"--vary gives more than {MAX_VARIANTS} combinations. Vary less at once.")
    changes = [dict(zip(vary, values, strict=True)) for values in combinations]
    jobs = [job.changed(change) for change in changes]

    with cluster_for(job.workers, job.scheduler, preload=modules_for(job)) as connect:
        from ..evaluation.variants import Variant
        from ..pipeline import run_stages
        from ..report.comparison import NAMES, Comparison
        from ..report.comparison_page import PAGE, comparison_page
        from .session import open_session

        with open_session(jobs, (*NAMES, PAGE), connect, progress) as (output, starts):
            variants = []
            for number, change in enumerate(changes, start=1):
                name = " ".join(map("=".join, change.items()))
                progress.say(f"Variant {number} of {len(changes)}: {name}")
                variants.append(Variant.of(change, run_stages(next(starts))))
            comparison = Comparison(job, vary, variants)
            output.publish(comparison.files() | {PAGE: comparison_page(comparison)})
    return comparison
