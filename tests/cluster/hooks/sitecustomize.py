"""Loaded by every Python process of a `Stagehand`'s job, so that faults strike at exact places.

It logs what storage does, holds a process at the place that the test chose, and makes the decoder
crash on marked images.
"""

import ctypes
import json
import os
import re
import signal
import sys
import time
from pathlib import Path


def log(event):
    with open(folder / "log", "a", errors="surrogateescape") as file:
        file.write(f"{os.getpid()} {event}\n")


def hold_if_chosen(action):
    try:
        pattern, after = json.loads((folder / "chosen").read_text())
        done = re.findall(rf"(?m)^\d+ {pattern}$", (folder / "log").read_text())
        if not re.fullmatch(pattern, action) or len(done) < after:
            return
        (folder / "chosen").unlink()  # only one process can
    except FileNotFoundError:
        return
    held = folder / f"held-{os.urandom(8).hex()}"
    held.symlink_to(f"{os.getpid()} {action}")  # appears with its text in one step
    while held.is_symlink():
        time.sleep(0.01)


def watch_storage():
    from llc_dask.storage import location

    with_retries = location.with_retries

    def watched(operation, *, action, is_transient, expected):
        def noting_failure(error):
            if transient := is_transient(error):
                log(f"failed to {action}")
            return transient

        hold_if_chosen(action)
        result = with_retries(
            operation, action=action, is_transient=noting_failure, expected=expected
        )
        log(action)
        return result

    location.with_retries = watched


def weaken_decoder():
    from PIL import Image

    sound_open = Image.open

    def fragile_open(file, *arguments, **options):
        if file.getvalue().endswith(b"crash the decoder"):
            ctypes.string_at(0)
        return sound_open(file, *arguments, **options)

    Image.open = fragile_open


if "STAGEHAND_FOLDER" in os.environ:
    folder = Path(os.environ["STAGEHAND_FOLDER"])
    # As in a terminal, even if the tests were started in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    version = os.environ.get("STAGEHAND_VERSION")
    if version == "none":
        sys.modules["llc_dask"] = None
    else:
        watch_storage()
        weaken_decoder()
        if version:
            for module in ("llc_dask", "llc_dask.version"):
                sys.modules[module].__version__ = version
