"""Runs real processes, and stops them at chosen places. `hooks/` holds their half of this."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support import COMMAND, SMALL_DEFAULT_FLAGS

STAGES = ("describe", "codebook", "encode", "train", "evaluate")
# An action, and how many like it go first. A stage is held with a block's chunks written and its
# marker not; where there are several blocks, some are finished.
PLACES = {
    stage: (rf"write .*/{stage}/\w+/zarr\.json", 2 if stage in ("describe", "encode") else 0)
    for stage in STAGES
} | {"publish": (r"write .*/out/\.\w+\.partial", 1), "replace": (r"move .*/out/.*", 1)}


def wait_for(condition):
    deadline = time.monotonic() + 300  # only so that a broken test ends
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Process(subprocess.Popen):
    """A command in a session of its own, by which its descendants are known."""

    def __init__(self, command, env):
        self._output = tempfile.TemporaryFile("a+")  # noqa: SIM115
        super().__init__(
            list(map(str, command)),
            env=os.environ | env,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )

    def output(self):
        self._output.seek(0)
        return self._output.read()

    def family(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == self.pid and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def finish(self, expect=0):
        """Check the exit status, that nothing lingers and that no traceback was shown."""
        assert self.wait(300) == expect, self.output()
        wait_for(lambda: not self.family())
        assert "Traceback" not in self.output(), self.output()
        return self.output()

    def end(self):
        while family := self.family():
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.wait()


@dataclass
class Held:
    pid: int
    action: str
    link: Path

    def release(self):
        self.link.unlink()

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        self.release()


class Stagehand:
    def __init__(self, folder):
        folder.mkdir()
        (folder / "log").touch()
        self._folder, self._processes = folder, []
        self.environment = {
            "PYTHONPATH": str(Path(__file__).parent / "hooks"),
            "STAGEHAND_FOLDER": str(folder),
        }

    def start(self, *command, env=None):
        self._processes.append(Process(command, self.environment | (env or {})))
        return self._processes[-1]

    def run(self, images, out, *flags, env=None):
        return self.start(
            *COMMAND, "run", images, "--out", out, *SMALL_DEFAULT_FLAGS, *flags, env=env
        )

    def choose(self, place):
        """Hold the next process to reach `place`: one of `PLACES`, or an action in full."""
        self.choose_pattern(*PLACES.get(place, (re.escape(place), 0)))

    def choose_pattern(self, pattern, after):
        (self._folder / "next").write_text(json.dumps([pattern, after]))
        (self._folder / "next").replace(self._folder / "chosen")

    def held(self, job):
        """Wait until a process of `job` is at the chosen place."""

        def link():
            assert job.poll() is None, job.output()
            return next(self._folder.glob("held-*"), None)

        found = wait_for(link)
        pid, action = os.readlink(found).split(" ", 1)
        return Held(int(pid), action, found)

    def log(self, pattern):
        """The process and text of each action so far that matches."""
        lines = re.findall(rf"(?m)^(\d+) ({pattern})$", (self._folder / "log").read_text())
        return [(int(pid), action) for pid, action in lines]

    def redone(self):
        """The blocks that were finished more than once."""
        markers = [action for _, action in self.log(r"write .*/[0-9a-f]{32}/zarr\.json")]
        assert markers
        return {marker for marker in markers if markers.count(marker) > 1}

    def close(self):
        for process in self._processes:
            process.end()
