"""Settings from a preset and the `SECTION.KEY=VALUE` changes that users make to it."""

import copy
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from .errors import UserError
from .method.codings import CODINGS
from .method.descriptors import DESCRIPTORS
from .method.poolings import POOLINGS
from .method.presets import PRESETS
from .method.settings import PREPARE, Channel, Settings
from .options import as_list, flatten, suggestion


def resolve(preset: str = "default", changes: Mapping[str, Any] | None = None) -> Settings:
    """A preset with some of its keys changed.

    A channel's key changes every channel that has it, unless it starts with `channels.NAME.`. The
    key `channels` itself lists the channels to have; a new name starts from the defaults. A
    pretrained network is fetched and converted here, the first time that it is used.

    Examples
    --------
    >>> resolve("default", {"codebook.words": "256"}).channels["sift"].codebook.words
    256
    """
    if preset not in PRESETS:
        raise UserError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    tree = copy.deepcopy(PRESETS[preset])
    flat = flatten(changes or {})
    if "channels" in flat:
        names = as_list(flat.pop("channels"))
        tree["channels"] = {str(name): tree["channels"].get(name, {}) for name in names}
    for key in sorted(flat, key=_precedence):
        for *sections, name in _paths(key, tree["channels"]):
            branch = tree
            for section in sections:
                branch = branch.setdefault(section, {})
            branch[name] = flat[key]
    for channel in tree["channels"].values():
        # A preset's components go with its whitening.
        is_off = _is_false(channel.get("whitening", {}).get("enabled"))
        if is_off and not any(key.endswith("whitening.components") for key in flat):
            channel["whitening"].pop("components", None)
    try:
        return Settings.model_validate(tree, context=PREPARE)
    except ValidationError as error:
        if isinstance(cause := error.errors()[0].get("ctx", {}).get("error"), UserError):
            raise cause from None
        raise UserError(_explain(error, several=len(tree["channels"]) > 1)) from None


def keys_of(section: type[BaseModel]) -> list[str]:
    """Its settings, with those that only some kinds of descriptor, coding or pooling have."""
    variants: dict[str, Mapping] = {
        "descriptor": DESCRIPTORS,
        "coding": CODINGS,
        "pooling": POOLINGS,
    }
    keys: list[str] = []
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            kinds = variants[name].values() if name in variants else [type(field.default)]
            keys += (f"{name}.{key}" for kind in kinds for key in keys_of(kind))
        elif name != "channels":
            keys.append(name)
    return list(dict.fromkeys(keys))


def _precedence(key: str) -> tuple[bool, bool]:
    """Kinds come first, since they decide who has which keys. Named channels come last, and win."""
    return not key.endswith(".kind"), key.startswith("channels.")


def _is_false(typed: Any) -> bool:
    try:
        return typed is not None and not TypeAdapter(bool).validate_python(typed)
    except ValidationError:  # the settings' own check tells it
        return False


def _paths(key: str, channels: Mapping[str, Any]) -> list[list[str]]:
    """Where in the settings' tree a key leads."""
    parts = key.split(".")
    channel_keys, other_keys = keys_of(Channel), keys_of(Settings)
    if key in channel_keys:
        names = [name for name, channel in channels.items() if _has(channel, *parts)]
        return [["channels", name, *parts] for name in names or channels]
    if key in other_keys:
        return [parts]
    if parts[0] == "channels" and ".".join(parts[2:]) in channel_keys:
        if parts[1] not in channels:
            raise UserError(
                f"There is no channel {parts[1]}; these settings have {', '.join(channels)}. "
                f"To add one, also set channels={'+'.join([*channels, parts[1]])}."
            )
        return [parts]
    hint = suggestion(key, channel_keys + other_keys)
    raise UserError(f"There is no setting {key}.{hint}")


def _has(channel: Mapping[str, Any], section: str, key: str = "") -> bool:
    kind = DESCRIPTORS.get(str(channel.get("descriptor", {}).get("kind", "sift")))
    return section != "descriptor" or kind is None or key in kind.model_fields


def _explain(error: ValidationError, *, several: bool) -> str:
    problem = error.errors()[0]
    path = [str(part) for part in problem["loc"]]
    channel, path = (path[1], path[2:]) if path[0] == "channels" and path[1:] else ("", path)
    where = f" in channel {channel}" if channel and several else ""
    reason = problem["msg"].removeprefix("Value error, ")
    if not path or isinstance(problem["input"], dict):
        return f"Impossible settings{where}: {reason}."
    if problem["type"] == "extra_forbidden":
        kinds = [name for name, kind in DESCRIPTORS.items() if path[-1] in kind.model_fields]
        return f"{'.'.join(path)}{where} needs descriptor.kind={' or '.join(kinds)}."
    return f"{'.'.join(path[:2])}{where} cannot be {problem['input']!r}: {reason.lower()}."
