"""A pytest plugin that keeps compiled kernels in reach of tests that move the user's cache."""

import os

os.environ.setdefault(
    "NUMBA_CACHE_DIR", os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
)
