"""The fault campaign's temporary folder: images, compiled code, and a small disk for OUT."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import write_images


class Site:
    def __init__(self, root: Path, has_small_disk: bool) -> None:
        self.root, self.has_small_disk = root, has_small_disk
        self.images, self.compiled = root / "images", root / "compiled"
        self.out, self.ballast = root / "disk/out", root / "disk/ballast"
        self.cache, self.predictions = self.out / "cache", self.out / "predictions.csv"
        self._originals = write_images(root / "originals")
        self._clean_out, self._clean_compiled = root / "clean-out", root / "clean-compiled"
        if compiled_before := os.environ.get("NUMBA_CACHE_DIR"):
            _replace_tree(Path(compiled_before), self.compiled)
        self.end_outages()

    def end_outages(self) -> None:
        """Free the disk and bring every image back. Damaged files stay damaged."""
        self.ballast.unlink(missing_ok=True)
        # The images are links, so that one returns with the times by which the cache knows it.
        for original in files_in(self._originals):
            link = self.images / original.relative_to(self._originals)
            if not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(original)

    def keep_as_clean(self) -> None:
        _replace_tree(self.out, self._clean_out)
        _replace_tree(self.compiled, self._clean_compiled)

    def start_afresh(self, cached_share: float) -> None:
        """Sound compiled code, and the share of the clean run's cache that was written first."""
        _replace_tree(self._clean_compiled, self.compiled)
        if not cached_share:
            shutil.rmtree(self.out, ignore_errors=True)
            return
        _replace_tree(self._clean_out, self.out)
        self.predictions.unlink()
        oldest_first = sorted(files_in(self.cache), key=lambda file: file.stat().st_mtime_ns)
        for file in oldest_first[1 + int(cached_share * len(oldest_first)) :]:
            file.unlink()

    def cached_share(self) -> float:
        return min(1, len(files_in(self.cache)) / len(files_in(self._clean_out / "cache")))


@contextmanager
def temporary_site() -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="faults-") as folder:
        root = Path(folder).resolve()
        (disk := root / "disk").mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "small", disk]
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
        shutil.copytree(source, target)
