import errno
import os
import runpy
import shutil
from pathlib import Path

import pytest

from llc_dask.kernels.machine import compiled
from llc_dask.kernels.machine.jit import kernel


def double(number):
    return 2 * number


def compilations(number=21):
    """Call the kernel as a new process would."""
    compiled._folder.cache_clear()
    compiled._remove_old_folders.cache_clear()
    fresh = kernel(double)
    assert fresh(number) == 2 * number
    return fresh.stats.cache_misses.total()


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "_ROOT", tmp_path / "root")
    yield tmp_path / "root"
    compiled._folder.cache_clear()


def test_each_signature_is_compiled_once():
    assert [compilations(number) for number in (1, 0.25, 1, 0.25)] == [1, 1, 0, 0]


def test_the_folder_follows_every_source_and_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    copy = shutil.copytree(Path(compiled.__file__).parents[1], tmp_path / "kernels")

    def folder(cpu):
        return runpy.run_path(
            str(copy / "machine/compiled.py"), run_name="llc_dask.kernels.machine.copy"
        )["_folder"](cpu)

    before = folder(("haswell", "+avx2"))
    assert before.parent == tmp_path / "llc-dask/kernels"
    assert before == folder(("haswell", "+avx2")) != folder(("haswell", "+avx2,+avxvnni"))
    (copy / "coding/llc.py").write_text("CHANGED = True")
    assert folder(("haswell", "+avx2")) != before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:],
    ],
)
def test_damaged_code_is_replaced(root, damage):
    compilations()
    (file,) = root.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_an_unusable_folder_costs_a_compilation(root):
    root.write_text("a file in its place")
    assert compilations() == 1


def test_a_full_disk_is_left_clean(root, monkeypatch):
    def fail(file, content):
        file.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert compilations() == 1
    assert not list(root.glob("*/*"))


def test_no_home_is_needed(monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "")

    def homeless(path):
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.setattr(Path, "expanduser", homeless)
    monkeypatch.setattr(compiled, "_ROOT", compiled._root())
    assert compiled._ROOT is None
    assert compilations() == 1


def test_the_folders_longest_unused_are_removed(root):
    old = [root / compiled._name(day) for day in range(compiled._FOLDERS_KEPT + 2)]
    for day, folder in enumerate([root / "not ours", *old], 1):
        folder.mkdir(parents=True)
        os.utime(folder, (day * 86400, day * 86400))
    compilations()
    assert [folder for folder in old if not folder.exists()] == old[:3]
    assert (root / "not ours").exists()
