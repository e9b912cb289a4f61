"""Is this worker fit for this run? Asked before work starts, and again by every task."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache

import cv2
from distributed import Client
from threadpoolctl import threadpool_limits

from ..datasets.files import ImageFile
from ..errors import JobError, StorageError, UserError
from ..storage.location import Location
from ..version import __version__

_SHARE_IT = "Mount it at the same path on every worker, or use an s3:// location."
_CREDENTIALS = "Workers need their own AWS credentials and AWS_ENDPOINT_URL."


@dataclass(frozen=True)
class Expectation:
    """What a worker must have in common with the client."""

    version: str
    images: tuple[ImageFile, ...]  # a few stand for all
    token: Location | None  # a file that this run put in the cache

    def problem(self) -> str:
        if __version__ != self.version:
            return _wrong_version(__version__, self.version)
        places = [("images", image.location, image.size) for image in self.images]
        for what, location, size in places + [("cache", self.token, 0)] * bool(self.token):
            assert location is not None
            remedy = _SHARE_IT if location.is_local else _CREDENTIALS
            try:
                info = location.info()
                if info is None or info.size != size:
                    return f"does not see the same {what} ({location}). {remedy}"
                if what == "cache":
                    location.parent.check_writable()
            except (StorageError, UserError) as error:
                return f"cannot use the {what}. {str(error).rstrip('.')}. {remedy}"
        return ""


@contextmanager
def expecting(cache: Location | None) -> Iterator[Expectation]:
    token = cache / f"runs/{os.urandom(16).hex()}" if cache else None
    if token:
        token.write_bytes(b"")

    def remove_token() -> None:
        if token:
            with suppress(StorageError):
                token.remove()

    # Not after a failure or Ctrl-C, which must not wait for storage that may be away.
    try:
        yield Expectation(__version__, (), token)
    except UserError:
        remove_token()
        raise
    remove_token()


def check_workers(client: Client, expectation: Expectation) -> None:
    """Refuse to start if any worker that is there now is unfit."""

    def version() -> str:  # nested, so that it travels whole to a worker without the package
        try:
            return __import__("llc_dask").__version__
        except ImportError:
            return ""

    for worker, found in client.run(version, on_error="ignore").items():
        if found != expectation.version:
            raise UserError(f"The worker {worker} {_wrong_version(found, expectation.version)}")
    if (found := client.run_on_scheduler(version)) != expectation.version:
        raise UserError(f"The scheduler {_wrong_version(found, expectation.version)}")
    # As tasks, since a slow bucket must not hold up a worker's heartbeat.
    answers = {
        worker: client.submit(
            expectation.problem, workers=worker, allow_other_workers=True, pure=False
        )
        for worker in client.nthreads()
    }
    for worker, answer in answers.items():
        if problem := answer.result():
            raise UserError(f"The worker {worker} {problem}")


@lru_cache(maxsize=16)
def prepare_worker(expectation: Expectation) -> None:
    """Check this process once for each run, and hold its libraries to one core for each task."""
    if problem := expectation.problem():
        raise JobError(f"A worker that joined during the run {problem}")
    threadpool_limits(1)
    cv2.setNumThreads(1)


def _wrong_version(found: str, wanted: str) -> str:
    installed = f"llc-dask {found}" if found else "no llc-dask"
    return f"has {installed}, but the client has {wanted}. Install the same version on all."
