"""Keeping compiled kernels on disk.

numba's own cache stamps a kernel by its file alone, though it has the code and constants of others
compiled in. It also trusts what it reads, and writes an index apart from the code. Here a folder
is named by everything that shapes the code, and holds one checked file for each kernel and
signature. Whatever goes wrong with it costs a compilation and nothing else.
"""

import hashlib
import inspect
import os
import pickle
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, config, serialize, sigutils

from .cpu import PATH

_FOLDERS_KEPT = 16  # several versions and kinds of CPU may share a home
_NAME_LENGTH = 24
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _name(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:_NAME_LENGTH]


def _root() -> Path | None:
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    try:
        return Path(chosen or "~/.cache").expanduser().absolute() / "llc-dask" / "kernels"
    except (RuntimeError, OSError):  # no home
        return None


# Read at import, so that they describe the code that runs even if an upgrade replaces the files.
_SOURCES = _name(
    *(file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("[!.]*.py")))
)
_ROOT = _root()


class KernelCache(caching.NullCache):
    """One kernel's compiled code, behind the interface that numba's dispatcher expects."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._kernel = f"{function.__module__}.{function.__qualname__}"
        self._label = function.__name__
        self._source = _source_of(inspect.getfile(function))  # it may lie outside this package

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        if file := self._file(sig, target_context.codegen()):
            with suppress(OSError):
                stored = file.read_bytes()
                checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if checksum == _checksum(file, code):
                    return compiler.CompileResult._rebuild(target_context, *pickle.loads(code))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        file = self._file(sig, cres.codegen)
        # Dynamic globals are addresses in this process.
        if file and not cres.library.has_dynamic_globals:
            code = serialize.dumps(cres._reduce())
            with suppress(OSError):
                _write(file, _checksum(file, code) + code)
                _remove_old_folders(file.parent.parent)

    def _file(self, signature: Any, codegen: Any) -> Path | None:
        if not (folder := _folder(codegen.magic_tuple())):
            return None
        arguments, _ = sigutils.normalize_signature(signature)
        return folder / f"{self._label}-{_name(self._kernel, self._source, *map(str, arguments))}"


@cache
def _source_of(file: str) -> str:
    return _name(Path(file).read_bytes())


@cache
def _folder(cpu: tuple[str, ...]) -> Path | None:
    if _ROOT is None:
        return None
    tools = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    options = [repr(getattr(config, option)) for option in ("OPT", "BOUNDSCHECK")]
    folder = _ROOT / _name(_SOURCES, cpu, PATH, tools, options)
    with suppress(OSError):
        os.utime(folder)  # marks it as in use
    return folder


def _checksum(file: Path, code: bytes) -> bytes:
    """It covers the names too, so that sound code in the wrong place is not run."""
    return hashlib.sha256(f"{file.parent.name}/{file.name}".encode() + code).digest()


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


@cache
def _remove_old_folders(root: Path) -> None:
    ours = root.glob("[0-9a-f]" * _NAME_LENGTH)
    for folder in sorted(ours, key=os.path.getmtime)[:-_FOLDERS_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)
