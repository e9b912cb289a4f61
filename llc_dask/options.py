"""Checked groups of options, and values and keys as people type them."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

from .errors import UserError


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def as_list(value: Any) -> Any:
    """Accept `4`, `4,8`, `[4, 8]` and `4+8` as people type lists."""
    if isinstance(value, str):
        value = re.sub(r"(?<=.)\[\s*(\d+)\s*,\s*(\d+)\s*\](?=.*\])", r"\1x\2", value)  # [1, [3, 1]]
        return [item for item in re.split(r"""[\s,+\[\]()"']+""", value) if item]
    return [value] if isinstance(value, int) else value


def as_number(value: Any) -> Any:
    """A whole number that was typed, among values that may also be words."""
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?[0-9]+", value) else value


def as_optional(value: Any) -> Any:
    return None if value in ("none", "all") else value


def as_typed(value: Any) -> str:
    """A setting's value as `--set` and `--vary` read it."""
    if isinstance(value, list | tuple):
        return "+".join(
            "x".join(map(str, item)) if isinstance(item, list | tuple) else str(item)
            for item in value
        )
    return str(value).lower() if isinstance(value, bool) else str(value)


def flatten(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{key}": leaf for key, leaf in flatten(value).items()}
        else:
            flat[name] = value
    return flat


def split_assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not value.strip():
        raise UserError(f"{text!r} is not of the form SECTION.KEY=VALUE.")
    return key.strip(), value.strip()


def suggestion(key: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(key, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
