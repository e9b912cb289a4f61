"""Filling the templates. Whatever they are given stays text."""

import base64
import hashlib
import re
import shlex
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import jinja2

# Controls, marks that reorder text, and the surrogates that stand for bytes outside UTF-8.
_UNREADABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def render(template: str, **values: Any) -> str:
    return readable(_environment().get_template(template).render(values))


def bounds(interval: Sequence[float]) -> str:
    """
    >>> bounds((0.5631, 0.7549))
    '56.3–75.5%'
    """
    return f"{100 * interval[0]:.1f}–{interval[1]:.1%}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters alone."""
    return text[:1].upper() + text[1:]


def readable(text: str) -> str:
    r"""`text` with what cannot be shown spelt out.

    >>> print(readable("caf\udce9 猫"))
    caf\xe9 猫
    """
    return _UNREADABLE.sub(lambda found: ascii(found[0])[1:-1].replace("udc", "x"), text)


def shell_line(words: Iterable[str]) -> str:
    r"""A command to paste into a shell, even where a name cannot be shown as it is.

    >>> print(shell_line(["ls", "my photos", "caf\udce9"]))
    ls 'my photos' $'caf\xe9'
    """
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if not _UNREADABLE.search(word):
        return shlex.quote(word)
    escaped = repr(word.encode("utf-8", "surrogateescape"))[2:-1]
    return "$'" + re.sub(r"\\.|'", lambda m: r"\'" if m[0] == "'" else m[0], escaped) + "'"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": _base64,
        "sha256": lambda text: _base64(hashlib.sha256(text.encode()).digest()),
        "shell": shell_line,
        "percent": lambda share: "–" if share is None else f"{share:.1%}",
        "bounds": bounds,
        "number": "{:,}".format,
    }
    return environment


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
