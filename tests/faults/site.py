"""The fault campaign's temporary folder: images, compiled code, and a small disk for OUT."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measuring import LLC_DASK
from llc_dask.storage.leases import LEASES
from tests.faults.commands import COMMANDS, Command, Result
from tests.support import write_images

# Files of the user's own in OUT, with names like ours.
THEIRS = [f"data/{'0' * 32}.json", f"data/{'a' * 32}.npy", "cache/notes.txt"]


class Site:
    """OUT starts with an earlier result, of fewer images. A rival command writes that again."""

    def __init__(self, root: Path, has_small_disk: bool) -> None:
        self.root, self.has_small_disk, self.command = root, has_small_disk, COMMANDS[0]
        self.images, self.compiled = root / "images", root / "compiled"
        self.out, self.ballast = root / "disk/out", root / "disk/ballast"
        self._originals = write_images(root / "originals")
        self.fewer_images = write_images(root / "fewer", each=5)
        self._model, self._clean_compiled = root / "model/model.npz", root / "clean-compiled"
        if compiled_before := os.environ.get("NUMBA_CACHE_DIR"):
            _replace_tree(Path(compiled_before), self.compiled)
        self.end_outages()
        self._run_unharmed(COMMANDS[0].arguments(self._model, self.images, self._model.parent))

    @property
    def cache(self) -> Path:
        return self.out / self.command.cache

    @property
    def environment(self) -> dict[str, str]:
        # A killed process cannot tidy up.
        return os.environ | {
            "SOURCE_DATE_EPOCH": "0",
            "NUMBA_CACHE_DIR": str(self.compiled),
            "TMPDIR": str(self.root),
        }

    def command_line(self, images: Path) -> list:
        return [*LLC_DASK, *self.command.arguments(self._model, images, self.out), "--workers", "2"]

    def result(self) -> Result:
        return self.command.read(self.out)

    def has_their_files(self) -> bool:
        return all((self.out / name).is_file() for name in THEIRS)

    def end_outages(self) -> None:
        """Free the disk and bring every image back. Damaged files stay damaged."""
        self.ballast.unlink(missing_ok=True)
        # The images are links, so that one returns with the times by which the cache knows it.
        for original in files_in(self._originals):
            link = self.images / original.relative_to(self._originals)
            if not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(original)

    def make_earlier_result(self, command: Command) -> Result:
        self.command = command
        shutil.rmtree(self.out, ignore_errors=True)
        self._run_unharmed(command.arguments(self._model, self.fewer_images, self.out))
        shutil.rmtree(self.cache, ignore_errors=True)
        for name in THEIRS:
            (self.out / name).parent.mkdir(exist_ok=True)
            (self.out / name).write_text("mine")
        _replace_tree(self.out, self._kept("earlier"))
        _replace_tree(self.compiled, self._clean_compiled)
        return self.result()

    def keep_cache(self) -> None:
        _replace_tree(self.cache, self._kept("cache"))

    def start_afresh(self, cached_share: float) -> None:
        """Sound compiled code, and the share of the clean run's cache that was written first."""
        _replace_tree(self._clean_compiled, self.compiled)
        _replace_tree(self._kept("earlier"), self.out)
        if cached_share:
            shutil.copytree(self._kept("cache"), self.cache, dirs_exist_ok=True)
            oldest_first = sorted(self.cached_files(), key=lambda file: file.stat().st_mtime_ns)
            for file in oldest_first[1 + int(cached_share * len(oldest_first)) :]:
                file.unlink()

    def cached_files(self) -> list[Path]:
        return [path for path in files_in(self.cache) if self.is_cached(path)]

    def is_cached(self, path: Path) -> bool:
        """Markers, leases and staged results are not the cache's, and have no checksums."""
        parts = path.relative_to(self.cache).parts if path.is_relative_to(self.cache) else ()
        return len(parts) > 1 and parts[0] not in (LEASES, "staging")

    def cached_share(self) -> float:
        return min(1, len(self.cached_files()) / len(files_in(self._kept("cache"))))

    def _kept(self, what: str) -> Path:
        return self.root / f"{what}-{self.command.name}"

    def _run_unharmed(self, arguments: list) -> None:
        options = {"env": self.environment, "cwd": self.root, "capture_output": True}
        subprocess.run([*LLC_DASK, *arguments], check=True, **options)


@contextmanager
def temporary_site() -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="faults-") as folder:
        root = Path(folder).resolve()
        (disk := root / "disk").mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "small", disk]
        mounted = os.geteuid() == 0 and subprocess.call(mount) == 0
        try:
            yield Site(root, mounted)
        finally:
            if mounted:
                subprocess.check_call(["umount", "--lazy", disk])


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _replace_tree(source: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    if source.exists():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(LEASES, "staging"))
