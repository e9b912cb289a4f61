"""One run of the real command, which waits for an answer before each of its file operations."""

import json
import os
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.faults.site import Site

SECONDS_FOR_A_RIVAL = 20
SECONDS_TO_LEAVE = 10  # for the other processes, once the client has ended


@dataclass(frozen=True)
class Operation:
    verb: str  # read, write, move, remove, or load for compiled code
    path: Path


class Run:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.passed: Counter[str] = Counter()  # the operations so far, by place
        self.lasting_errors: dict[str, int] = {}  # error numbers, by verb
        self.overran = self.lingered = False
        self.output = ""
        self.rival: subprocess.Popen | None = None

    def carry_out(self, seconds: float, answer: Callable[["Run", Operation], int]) -> "Run":
        """Run to the end. `answer` gives the error number for an operation, or 0."""
        address, log = self.site.root / "socket", self.site.root / "output"
        address.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, log.open("w") as output:
            listener.bind(str(address))
            listener.listen()
            listener.settimeout(0.02)
            self.client = subprocess.Popen(
                self.site.command_line(self.site.images),
                env=self._environment(address),
                cwd=self.site.root,  # or `-m` would prefer a package in the current folder
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # by which even its orphans are known
            )
            try:
                self.overran = not self._serve(listener, answer, seconds, self._client_has_ended)
                self.lingered = not self.overran and not self._serve(
                    listener, lambda *_: 0, SECONDS_TO_LEAVE, lambda: not self._family()
                )
            finally:
                self._kill_family()
                if self.rival:
                    with suppress(subprocess.TimeoutExpired):
                        self.rival.wait(seconds)
                    self.rival.kill()
        self.output = log.read_text(errors="replace")
        return self

    def start_rival(self) -> None:
        """A second command on the same OUT. This one stands still until that waits, or is done."""
        with (log := self.site.root / "rival").open("w") as output:
            self.rival = subprocess.Popen(
                self.site.command_line(self.site.fewer_images),
                env=self.site.environment,
                cwd=self.site.root,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + SECONDS_FOR_A_RIVAL
        while self.rival.poll() is None and time.monotonic() < deadline:
            if "Waiting for another" in log.read_text():
                break
            time.sleep(0.02)

    def places_of(self, operation: Operation) -> list[str]:
        """The sorts of operation that this one counts among. A fault waits at one of them."""
        if operation.verb == "write":
            return ["storage", "write"]
        if operation.verb in ("move", "remove"):
            return ["storage", operation.verb]
        if operation.verb == "load":
            return ["code load"]
        if operation.path.is_relative_to(self.site.images):
            return ["storage", "image read"]
        if self.site.is_cached(operation.path) and operation.path.is_file():
            return ["storage", "cache read"]
        return ["storage"]

    def processes(self, role: str) -> list[psutil.Process]:
        """The living processes that are the client, its foreman, or a worker of that."""
        found = []
        for process in self._family():
            with suppress(psutil.Error):
                role_by_descent = "foreman" if process.ppid() == self.client.pid else "worker"
                if role == ("client" if process.pid == self.client.pid else role_by_descent):
                    found.append(process)
        return found

    def _serve(
        self, listener: socket.socket, answer: Callable, seconds: float, done: Callable[[], bool]
    ) -> bool:
        """Answer operations until `done`, and tell whether that came in time."""
        deadline = time.monotonic() + seconds
        while not done():
            if time.monotonic() > deadline:
                return False
            # Often nobody asks, and the one who asks may be killed before it hears the answer.
            with suppress(TimeoutError, ConnectionError), listener.accept()[0] as connection:
                connection.settimeout(seconds)
                with connection.makefile() as lines:
                    question = lines.readline()
                if question:
                    verb, path = json.loads(question)
                    operation = Operation(verb, Path(path))
                    self.passed.update(self.places_of(operation))
                    error_number = self.lasting_errors.get(verb) or answer(self, operation)
                    connection.sendall(bytes([error_number]))
        return True

    def _environment(self, address: Path) -> dict[str, str]:
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        search_path = [Path(__file__).with_name("hook"), *inherited]
        return self.site.environment | {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, search_path)),
            "FAULTS_SOCKET": str(address),
            "LLC_DASK_STORAGE_PATIENCE": "0.5",
        }

    def _client_has_ended(self) -> bool:
        return self.client.poll() is not None

    def _family(self) -> list[psutil.Process]:
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if os.getsid(pid) == self.client.pid:
                    process = psutil.Process(pid)
                    if process.status() != psutil.STATUS_ZOMBIE:
                        found.append(process)
        return found

    def _kill_family(self) -> None:
        while family := self._family():
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.client.wait()
