"""A comparison for a person."""

from collections import defaultdict
from collections.abc import Iterator

from .charts import Axis, Chart, Point
from .comparison import Comparison, stage_work
from .files import library_versions
from .rendering import render

PAGE = "comparison.html"
_LEAST_RATIO_FOR_LOG = 8


def comparison_page(comparison: Comparison) -> bytes:
    variants = comparison.variants
    return render(
        PAGE,
        comparison=comparison,
        rows=comparison.rows,
        axis=_accuracy_axis(comparison),
        curves=list(curves(comparison)),
        work=[stage_work(variant) for variant in variants],
        versions=library_versions(),
    ).encode()


def curves(comparison: Comparison) -> Iterator[Chart]:
    """A chart for each key that took numbers, with a line for each choice of the other keys."""
    for key, values in comparison.vary.items():
        try:
            ticks = sorted(set(map(float, values)))
        except ValueError:
            continue
        if len(ticks) < 2:
            continue
        lines = defaultdict(list)
        for one in sorted(comparison.variants, key=lambda one: float(one.changes[key])):
            others = " ".join(f"{k}={value}" for k, value in one.changes.items() if k != key)
            bounds = 100 * one.interval[0], 100 * one.interval[1]
            lines[others].append(Point(float(one.changes[key]), 100 * one.mean, True, bounds))
        log = ticks[0] > 0 and ticks[-1] >= _LEAST_RATIO_FOR_LOG * ticks[0]
        yield Chart(Axis(key, ticks, log), _accuracy_axis(comparison), dict(lines))


def _accuracy_axis(comparison: Comparison) -> Axis:
    ends = (100 * end for one in comparison.variants for end in (*one.scores, *one.interval))
    return Axis.around(f"{comparison.title}, %", ends, least_step=0.2)
