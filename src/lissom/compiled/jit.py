"""How every kernel is compiled: cached on disk, without the GIL, and with IEEE NaN handling."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    try:
        return numba.njit(cache=True, **_OPTIONS | options)(function)
    except RuntimeError:  # Numba found no folder that it may write its cache to.
        _CompileNotice.outlook = "in every process, unless NUMBA_CACHE_DIR names a writable folder"
        return numba.njit(**_OPTIONS | options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function of plain arrays. Call it with one dtype and layout only."""
    return _compile(function)


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that they use vector instructions."""
    return _compile(function, fastmath={"contract", "reassoc", "nsz"})


def inlined(function: Callable[..., Any]) -> Any:
    """A small helper of kernels."""
    return _compile(function, inline="always")


class _CompileNotice(event.Listener):
    """Says once why the first large fit after installing is slow."""

    said = False
    outlook = "and only once"

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("lissom."):
            self.said = True
            logging.getLogger("lissom").warning(
                "lissom is compiling its fast routines; this takes a few seconds, %s.",
                self.outlook,
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
