"""How the signal kernels are compiled. The first start pays for it, so it is kept quick."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., object])
# Numba's own types leave out some of its options.
_compile: Callable[..., object] = njit


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, and keep it on disk for the next start."""
    return cast(_Function, _compile(function, cache=True, error_model="numpy", no_cfunc_wrapper=True))


def helper(function: _Function) -> _Function:
    """Compile a function that only kernels call. It cannot allocate, so it need not count references."""
    return cast(_Function, _compile(function, **_HELPER))


def inlined(function: _Function) -> _Function:
    """Compile a function as part of its one caller, which saves optimising all that it calls once more."""
    return cast(_Function, _compile(function, inline="always", **_HELPER))


def summing_helper(function: _Function) -> _Function:
    """Compile a helper whose sums may be regrouped into vectors. The grouping is the same in every call."""
    return cast(_Function, _compile(function, fastmath={"reassoc", "contract"}, **_HELPER))


_HELPER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
