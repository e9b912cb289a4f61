"""Looking at many URLs. A web link that fails is a fact about one image, and not about storage."""

import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import aiohttp

from ..progress import tell
from . import remote
from .location import FileInfo, Location
from .retries import one_line, patience_seconds

_REQUESTS_AT_ONCE = 64
_MOST_PATIENCE_SECONDS, _PAUSE_SECONDS = 10, 1  # a dead link would cost every run its patience
_HOST_IS_AWAY = aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError
Found = FileInfo | str | None


def look_at(locations: Collection[Location]) -> dict[Location, Found]:
    """Each file's size and token; None if it is missing; or why a web link fails.

    Links that may recover are tried again together, so that many dead ones cost no more than one.
    """
    found: dict[Location, Found] = {}
    again, dead_hosts = set[Location](), dict[str, str]()

    def look(location: Location) -> Found:
        if not location.is_on_the_web:
            return location.info()
        if (host := location.url.split("/")[2]) in dead_hosts:
            again.add(location)
            return dead_hosts[host]
        try:
            return remote.info(location.url)
        except Exception as error:  # aiohttp and its URL parser have many
            if remote.is_transient(error):
                again.add(location)
            if isinstance(error, _HOST_IS_AWAY):
                dead_hosts[host] = one_line(error)
            return one_line(error)

    threads, deadline = ThreadPoolExecutor(_REQUESTS_AT_ONCE), None
    try:
        pending = list(locations)
        while pending:
            for location, answer in zip(pending, threads.map(look, pending), strict=True):
                found[location] = answer
                tell("links", len(found), len(locations))
            deadline = deadline or time.monotonic() + min(
                patience_seconds(), _MOST_PATIENCE_SECONDS
            )
            pending = list(again) if time.monotonic() < deadline else []
            again.clear()
            dead_hosts.clear()
            time.sleep(_PAUSE_SECONDS * bool(pending))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    return found
