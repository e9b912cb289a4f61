"""The libraries of the extra `network`. They are imported late, since most jobs need none."""

import os
import platform
from importlib import import_module
from typing import Any

from ..errors import UserError


def library(name: str, extra: str = "network-runtime") -> Any:
    # ONNX Runtime's wheels otherwise report each session to their maker. It reads this on import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return import_module(name)
    except ImportError as error:
        raise UserError(
            f"A pretrained network needs {error.name or name}, which cannot be imported on "
            f'{platform.node()}. Install it with: pip install "llc-dask[{extra}]"'
        ) from None
