"""Scales and lines for the charts, which the templates draw as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]  # ascending; the first and last are its ends
    log: bool = False

    @classmethod
    def around(cls, title: str, values: Iterable[float], *, least_step: float = 0) -> "Axis":
        """Round ticks that enclose `values`.

        >>> Axis.around("", [61, 78]).ticks
        [60, 65, 70, 75, 80]
        """
        values = list(values)
        low, high = min(values), max(values)
        rough = max((high - low) / 5, least_step) or 1
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = math.floor(low / step), math.ceil(high / step)
        return cls(title, [step * n for n in range(min(first, last - 1), last + 1)])

    @classmethod
    def decades(cls, title: str, values: Sequence[float]) -> "Axis":
        first, last = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
        return cls(title, [10.0**n for n in range(min(first, last - 1), last + 1)], log=True)

    def share(self, value: float) -> float:
        """How far along the axis `value` lies, from 0 to 1."""
        scale = math.log if self.log else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return (scale(value) - low) / (high - low)


class Point(NamedTuple):
    x: float
    y: float
    is_marked: bool = False
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    lines: dict[str, list[Point]]  # by name
    reference: tuple[str, float] | None = None  # a named level of y
