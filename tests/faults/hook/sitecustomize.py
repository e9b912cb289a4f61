"""Loaded by every Python process of the fault campaign's job.

Before it touches a file, or loads compiled code, the process tells the campaign and waits. The
answer is the number of the error to raise, or 0 to go ahead.
"""

import json
import os
import socket
import sys


def ask_campaign(verb, path):
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ["FAULTS_SOCKET"])
            connection.sendall(json.dumps([verb, path]).encode() + b"\n")
            error_number = int.from_bytes(connection.recv(1), "big")
        except OSError:  # the campaign has gone, which is no fault of the storage
            return
    if error_number:
        raise OSError(error_number, os.strerror(error_number), path)


def asking_first(verb, operation):
    def watched(path, *arguments, **options):
        ask_campaign(verb, str(path))
        return operation(path, *arguments, **options)

    return watched


def watch_storage():
    from llc_dask.storage import local

    for verb in ("read", "write", "move", "remove"):
        setattr(local, verb, asking_first(verb, getattr(local, verb)))


def watch_compiled_code():
    folder = os.environ["NUMBA_CACHE_DIR"]

    def on_event(event, details):
        if event == "open" and details[1] == "r" and str(details[0]).startswith(folder):
            ask_campaign("load", str(details[0]))

    sys.addaudithook(on_event)


if "FAULTS_SOCKET" in os.environ:
    watch_storage()
    watch_compiled_code()
