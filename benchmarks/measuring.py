"""Timing commands and functions, and printing what was found."""

import json
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_info

LLC_DASK = [sys.executable, "-m", "llc_dask"]
STAGES = ["describe", "codebook", "encode", "train"]


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    worker_bytes: int  # the peak of the largest process but the client
    client_bytes: int
    output: str

    @property
    def largest_bytes(self) -> int:
        return max(self.worker_bytes, self.client_bytes)


Run = tuple[Usage, dict[str, Any]]  # with the job's report


def measure(command: Sequence[object]) -> Usage:
    """Run a command to its end, watching the memory of all its processes."""
    os.sync()  # or it would pay for the files that the last one wrote and removed
    peaks: dict[int, int] = {}
    before, started = _children_cpu(), time.perf_counter()
    process = psutil.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True)
    while True:
        with suppress(psutil.Error, OSError):
            for one in [process, *process.children(recursive=True)]:
                peaks[one.pid] = max(peaks.get(one.pid, 0), _peak_bytes(one.pid))
        with suppress(subprocess.TimeoutExpired):
            output, _ = process.communicate(timeout=0.25)
            break
    if process.returncode:
        sys.exit(f"{command} ended with status {process.returncode}")
    seconds, cpu = time.perf_counter() - started, _children_cpu() - before
    client_bytes = peaks.pop(process.pid)
    return Usage(seconds, cpu, max(peaks.values(), default=0), client_bytes, output)


def run_job(
    images: Path | str, out: Path, *options: object, program: Sequence[str] = LLC_DASK
) -> Run:
    """`llc-dask run`, and its report, with the stages' seconds by name."""
    usage = measure([*program, "run", images, "--out", out, *options])
    report = json.loads((out / "report.json").read_text())
    return usage, report | {
        "stages": {stage["name"]: stage["seconds"] for stage in report["stages"]},
        "work_and_span": {
            stage["name"]: (stage.get("run_work_seconds"), stage.get("run_span_seconds"))
            for stage in report["stages"]
        },
    }


def race(title: str, jobs: dict[str, Callable[[], Run]], rounds: int) -> dict[str, Run]:
    """Print and return each job's median run. Taking turns shares a machine's slow spells."""
    runs: dict[str, list[Run]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            runs[name].append(job())
    medians = {
        name: sorted(its, key=lambda run: run[0].seconds)[rounds // 2] for name, its in runs.items()
    }
    first = next(iter(jobs))
    print_table(
        [title, "seconds", f"÷ {first}", *STAGES, "accuracy", "largest process, GB", "each round"],
        [
            (
                name,
                usage.seconds,
                usage.seconds / medians[first][0].seconds,
                *(report["stages"][stage] for stage in STAGES),
                f"{report['mean_class_accuracy']:.2%}",
                usage.largest_bytes / 1e9,
                ", ".join(f"{one.seconds:.1f}" for one, _ in runs[name]),
            )
            for name, (usage, report) in medians.items()
        ],
    )
    return medians


def best_milliseconds(
    works: dict[str, Callable[[], object]], each: int, rounds: int = 3, clock=time.process_time
) -> dict:
    """Each work's best time for one of its `each` items. Taking turns shares the noise."""
    best = dict.fromkeys(works, float("inf"))
    for _ in range(rounds):
        for name, work in works.items():
            started = clock()
            work()
            best[name] = min(best[name], 1000 * (clock() - started) / each)
    return best


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    for row in [header, ["---"] * len(header), *rows]:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|")
    print(flush=True)


def _peak_bytes(pid: int) -> int:
    """Linux's own high-water mark, which misses no spike between two looks."""
    _, found, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    return 1024 * int(rest.split()[0]) if found else 0


def _children_cpu() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def print_cpu() -> None:
    from llc_dask.kernels.machine.cpu import PATH

    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    blas = {one["architecture"] for one in threadpool_info() if "architecture" in one}
    print(
        f"{name[1] if name else platform.machine()}; 8-bit path: {PATH}; BLAS: {', '.join(blas)}\n"
    )
