"""The CSV that we write, safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# Leading apostrophes are included, so that the escape can be undone without doubt.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    r"""A table in UTF-8; a file name that is not UTF-8 keeps its own bytes.

    An empty `header` writes none, for a table that is printed in pieces.

    >>> csv_bytes(["label", "score"], [["=cat", -0.5]])
    b"label,score\n'=cat,-0.5\n"
    """
    lines = [_line(header)] if header else []
    lines.extend(map(_line, rows))
    return "".join(lines).encode("utf-8", "surrogateescape")


def in_decimals(*numbers: float | None, places: int = 4) -> list[str]:
    """Scores and probabilities as our tables give them."""
    return ["" if number is None else f"{number:.{places}f}" for number in numbers]


def unescape(cell: str) -> str:
    """The exact text that `csv_bytes` was given for a cell."""
    return cell[1:] if cell.startswith("'") and _needs_escape(cell[1:]) else cell


def _line(row: Sequence[object]) -> str:
    cells = ("" if value is None else str(value) for value in row)
    line = io.StringIO()
    # Only with its own line ending does the writer quote both "\r" and "\n".
    csv.writer(line).writerow("'" + cell if _needs_escape(cell) else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n") + "\n"


def _needs_escape(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _PLAIN_NUMBER.fullmatch(cell)
