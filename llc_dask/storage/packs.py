"""Many small files stored as one, since making a file costs far more than its few bytes do.

A member is addressed as if it lay below its pack, by where it starts and how long it is.
"""

import re
from typing import NamedTuple

_MEMBER = re.compile(r"(.*[0-9a-f]{32}\.pack)[/\\](\d+)\+(\d+)", re.DOTALL)


class PackRange(NamedTuple):
    pack: str
    start: int
    size: int


def member_name(start: int, size: int) -> str:
    return f"{start}+{size}"


def member_at(url: str) -> PackRange | None:
    found = url[-1:].isdigit() and _MEMBER.fullmatch(url)
    return PackRange(found[1], int(found[2]), int(found[3])) if found else None
