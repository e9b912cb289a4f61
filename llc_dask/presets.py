"""Named settings, and the `SECTION.KEY=VALUE` changes that users make to them."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from .errors import UserError
from .method.descriptors import DESCRIPTORS
from .method.poolings import POOLINGS
from .method.settings import Channel, Settings
from .options import as_list, flatten, suggestion

PRESETS: dict[str, dict[str, Any]] = {
    "default": {"channels": {"sift": {}}},
    "fast": {
        "channels": {
            # Residuals say more than weights do, so a few words are enough.
            "sift": {
                "descriptor": {
                    "longest_side": 150,
                    "step": 5,
                    "bins": 5,
                    "padding": 5,
                    "smooth": False,
                    "min_contrast": 0.04,
                    "position": 1.6,
                },
                "whitening": {
                    "enabled": True,
                    "components": 30,
                    "strength": 0.75,
                    "unit_length": True,
                },
                "codebook": {"words": 160, "sample": 25_000, "restarts": 1, "passes": 1},
                "coding": {"neighbours": 2},
                "pooling": {"method": "residual", "levels": 1},
            }
        }
    },
    "accurate": {
        "channels": {
            # What is where: each word is a look in a place, so it needs no pyramid.
            "shape": {
                "descriptor": {"bins": [4, 8], "position": 2},
                "whitening": {"enabled": True, "components": 46, "strength": 0.5},
                "codebook": {"words": 2048, "restarts": 1},
                "coding": {"neighbours": 4},
                "pooling": {"method": "residual", "levels": 1},
            },
            # What is anywhere, for images whose layout means nothing.
            "texture": {
                "descriptor": {"bins": [2, 4]},
                "whitening": {"enabled": True, "components": 64, "strength": 0.5},
                "codebook": {"words": 256, "sample": 100_000, "restarts": 1},
                "coding": {"neighbours": 2},
                "pooling": {"method": "residual", "levels": 1},
                "weight": 0.55,
            },
            "colour": {
                "descriptor": {
                    "kind": "colour",
                    "longest_side": 100,
                    "step": 1,
                    "bins": 1,
                    "padding": 3,
                },
                "whitening": {"enabled": True, "components": 64, "strength": 0.75},
                "codebook": {"words": 2048, "restarts": 1},
                "weight": 0.75,
            },
            "tint": {
                "descriptor": {
                    "kind": "tint",
                    "longest_side": 100,
                    "step": 2,
                    "bins": 2,
                    "padding": 2,
                },
                "codebook": {"words": 512, "sample": 50_000, "restarts": 1},
                "pooling": {"levels": [1, 2]},
                "weight": 0.45,
            },
        },
        # Stored, these would be five times the default's, and slower to read than to make.
        "cache": {"descriptors": "recompute"},
    },
    "cvpr2010": {
        "channels": {
            "sift": {
                "descriptor": {
                    "kind": "cvpr2010",
                    "step": 6,
                    "padding": 0,
                    "smooth": False,
                    "min_contrast": 0,
                },
                "coding": {"beta": 1e-4},
            }
        }
    },
}


def resolve(preset: str = "default", changes: Mapping[str, Any] | None = None) -> Settings:
    """A preset with some of its keys changed.

    A channel's key changes every channel, unless it starts with `channels.NAME.`. The key
    `channels` itself lists the channels to have; a new name starts from the defaults.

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
    # Named channels come last, so that they win over keys that address all channels.
    items = sorted(flat.items(), key=lambda item: item[0].startswith("channels."))
    for key, value in items:
        for *sections, name in _paths(key, tree["channels"]):
            branch = tree
            for section in sections:
                branch = branch.setdefault(section, {})
            branch[name] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise UserError(_explain(error, several=len(tree["channels"]) > 1)) from None


def keys_of(section: type[BaseModel]) -> list[str]:
    """Its settings, with those that only some kinds of descriptor or pooling have."""
    variants: dict[str, Mapping] = {"descriptor": DESCRIPTORS, "pooling": POOLINGS}
    keys: list[str] = []
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            kinds = variants[name].values() if name in variants else [type(field.default)]
            keys += (f"{name}.{key}" for kind in kinds for key in keys_of(kind))
        elif name != "channels":
            keys.append(name)
    return list(dict.fromkeys(keys))


def _paths(key: str, channels: Iterable[str]) -> list[list[str]]:
    """Where in the settings' tree a key leads."""
    parts = key.split(".")
    channel_keys, other_keys = keys_of(Channel), keys_of(Settings)
    if key in channel_keys:
        return [["channels", name, *parts] for name in channels]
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


def _explain(error: ValidationError, *, several: bool) -> str:
    problem = error.errors()[0]
    path = [str(part) for part in problem["loc"]]
    channel, path = (path[1], path[2:]) if path[0] == "channels" and path[1:] else ("", path)
    where = f" in channel {channel}" if channel and several else ""
    reason = problem["msg"].removeprefix("Value error, ")
    if not path or isinstance(problem["input"], dict):
        return f"Impossible settings{where}: {reason}."
    return f"{'.'.join(path[:2])}{where} cannot be {problem['input']!r}: {reason.lower()}."
