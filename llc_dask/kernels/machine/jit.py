"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from .compiled import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile for one core, since Dask supplies the parallelism, and keep the result on disk."""
    return _cached(function)


def summing_kernel(function: Function) -> Function:
    """Like `kernel`, but free to reorder its sums, without which they are not vectorised."""
    return _cached(function, fastmath={"reassoc", "contract"})


def intrinsic(definition: Callable[..., Any]) -> Any:
    """An operation written in LLVM. Kernels call it without the definition's first argument."""
    return numba.extending.intrinsic(definition)


def inlined_kernel(function: Function) -> Function:
    """A small part of a hot loop, compiled into each kernel that calls it."""
    # Unlike `njit`, this compiles no wrapper for calls from Python.
    register = numba.extending.register_jitable(forceinline=True, error_model="numpy")
    return cast(Function, register(function))


def kept_on_disk(dispatcher: Any) -> Any:
    """A function that numba compiles, with our cache where `cache=True` would put its own."""
    dispatcher._cache = KernelCache(dispatcher.py_func)
    return dispatcher


def _cached(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, kept_on_disk(numba.njit(**options)(function)))
