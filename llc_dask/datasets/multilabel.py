"""Several labels to an image, as people write them. Each form becomes names joined by `BAR`."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

from ..errors import UserError
from .files import BAR, Contents, some_of

NO_LABELS = "[]"  # an image that is marked with none; an empty cell says nothing
_SEPARATORS = {"none": "", "space": " "}
_LIST = re.compile(r"""(?:\{"choices": *)?\[(.*)\]\}?""")  # the braces are Label Studio's
_QUOTED = re.compile(r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """, re.VERBOSE)


def merged(labels: Iterable[str]) -> str:
    """All that some rows say of one image.

    >>> merged(["sky|sea", "sky"]), merged([NO_LABELS, "sky"]), merged([NO_LABELS])
    ('sea|sky', 'sky', '[]')
    """
    names = {name for one in labels for name in _parts(one, BAR)} - {NO_LABELS}
    return BAR.join(sorted(names)) or NO_LABELS


def without_lists(table: str, cells: Sequence[str], lines: Sequence[int]) -> Sequence[str]:
    """Read the cells that are lists, as JSON, Python or NumPy prints them.

    >>> without_lists("", ['["a", "b"]', "['b' 'c']", "[1, 2]", "[]", "[sic]", "d"], range(6))
    ['a|b', 'b|c', '1|2', '[]', '[sic]', 'd']
    """
    distinct = {cell: _LIST.fullmatch(cell) for cell in dict.fromkeys(cells) if cell}
    lists: dict[str, list[str]] = {}
    for cell, inside in ((cell, found[1].strip()) for cell, found in distinct.items() if found):
        if inside.startswith(("{", "[")):
            raise UserError(f"{table}, line {lines[cells.index(cell)]}: {cell[:60]} is no label.")
        if quoted := _QUOTED.findall(inside):
            lists[cell] = [_unquoted(name) for name in quoted]
        elif re.fullmatch(r"[-\d., ]*", inside):
            lists[cell] = inside.replace(",", " ").split()
        elif all(distinct.values()):
            lists[cell] = _parts(inside, ",")
    if not lists:
        return cells
    lengths, values = {*map(len, lists.values())}, {n for its in lists.values() for n in its}
    is_uniform = len(lists) == len(distinct) and len(lengths) == 1 and min(lengths) > 1
    if is_uniform and values <= {"0", "1", "0.0", "1.0", "0.", "1."}:  # a mark for each label
        places = list(map(str, range(min(lengths))))
        lists = {cell: [*compress(places, map(float, its))] for cell, its in lists.items()}
    joined = {cell: merged(names) for cell, names in lists.items()}
    return [joined.get(cell, cell) for cell in cells]


def settle_labels(contents: Contents, given_separator: str | None) -> None:
    """Decide whether the tables' cells are classes, or several labels each."""
    cells = {image.label: image.path for image in reversed(contents.images)}
    if given_separator is None:
        separator = separator_in(cells) if contents.labels_from else ""
    else:
        separator = _SEPARATORS.get(given_separator, given_separator)
    if not separator:
        _drop_unmarked(contents)
        return
    labels = {cell: merged(_parts(cell, separator)) for cell in cells}
    labels = {cell: "" if label == NO_LABELS else label for cell, label in labels.items()}
    contents.images = [
        replace(image, label=labels[image.label], is_multilabel=True) for image in contents.images
    ]


def _drop_unmarked(contents: Contents) -> None:
    """Where an image has one class, one with none was just not labelled."""
    if contents.labels_from and (
        paths := [i.path for i in contents.images if i.label == NO_LABELS]
    ):
        contents.images = [image for image in contents.images if image.label != NO_LABELS]
        contents.notes.append(f"Left out images with no label ({len(paths)}): {some_of(paths)}.")
        contents.ignored += len(paths)


def separator_in(cells: Mapping[str, str]) -> str:
    """Labels recur in other company and alone. A class's name has a part that is its own.

    `cells` has an image for each, to name in a message.

    >>> separator_in(dict.fromkeys(["cat", "dog", "cat, dog"]))
    ','
    >>> separator_in(dict.fromkeys(["Paris, France", "Lyon, France"]))
    ''
    """
    if any(BAR in cell for cell in cells) or (NO_LABELS in cells and len(cells) == 2):
        return BAR
    for separator in ";, ":
        parts = [set(_parts(cell, separator)) for cell in cells]
        uses = Counter(part for its in parts for part in its)
        joined = {cell: its for cell, its in zip(cells, parts, strict=True) if len(its) > 1}
        lone = {part for its in parts if len(its) == 1 for part in its}
        if separator == " ":  # most names hold spaces, so it takes more to raise a doubt
            doubtful = [cell for cell, its in joined.items() if its <= lone]
            doubtful = doubtful or [*joined] * (len(cells) > 2 * len(uses))
        else:
            mixed = [cell for cell, its in joined.items() if all(uses[part] > 1 for part in its)]
            alone = [cell for cell, its in joined.items() if its & lone]
            if alone and 2 * len(mixed) > len(joined):
                return separator
            doubtful = alone or mixed
        if doubtful:
            raise UserError(
                f"{cells[doubtful[-1]]} has {doubtful[-1]!r}, which may be one class or several "
                f"labels. Say which, with --label-separator none or --label-separator "
                f"'{separator}'."
            )
    return ""


def _parts(cell: str, separator: str) -> list[str]:
    return [name for part in cell.split(separator) if (name := part.strip())]


def _unquoted(text: str) -> str:
    try:
        return ast.literal_eval(text).strip()
    except (SyntaxError, ValueError):  # a backslash that escapes nothing
        return text[1:-1].strip()
