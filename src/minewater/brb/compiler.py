"""Run kernel functions interpreted, then JIT-compiled once the row count justifies the cost of importing Numba."""

from collections.abc import Callable
from functools import cache

from minewater.brb import kernel

INTERPRETED_ROWS = 2_000
Kernel = Callable[..., None]
_processed_row_count = 0


def select_kernel(function: Kernel, row_count: int) -> Kernel:
    """Return `function`, compiled if the cumulative `row_count` of this process exceeds `INTERPRETED_ROWS`."""
    global _processed_row_count
    _processed_row_count += row_count
    return function if _processed_row_count <= INTERPRETED_ROWS else _compile_kernel(function)


def require_compilation() -> None:
    """Make later calls of `select_kernel` return compiled functions."""
    global _processed_row_count
    _processed_row_count += INTERPRETED_ROWS


@cache
def _compile_kernel(function: Kernel) -> Kernel:
    import numba

    _register_helpers()
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # no cache directory is writable
        return numba.njit(nogil=True, error_model="numpy")(function)


@cache
def _register_helpers() -> None:
    from numba.extending import register_jitable

    for helper in (kernel.locate_reference, kernel.weight_degree, kernel.aggregate_beliefs):
        register_jitable(error_model="numpy", forceinline=True)(helper)
