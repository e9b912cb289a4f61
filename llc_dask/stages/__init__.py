"""The job's steps, each a function over Dask collections. docs/stages.md shows how they compose.

They compute on your `distributed.Client` if you have one, and otherwise on threads.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .codebook import learn_codebook
    from .copies import group_copies
    from .describing import describe, read_images
    from .encoding import encode
    from .training import train

# Imported on first use: `predict` needs two of them, and must not wait for Dask.
_MODULES = {"read_images": "describing", "describe": "describing", "group_copies": "copies"}
_MODULES |= {"learn_codebook": "codebook", "encode": "encoding", "train": "training"}
__all__ = [*_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
