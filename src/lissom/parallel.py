"""Threads for compiled kernels, within the caller's limits and not fighting those of BLAS."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import copy_context
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_LIMIT_VARIABLES = ("LISSOM_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
_LEAST_THREADED_SIZE = 1_500


class _BlasHold:
    """BLAS limits are process-wide, so overlapping holders share one; the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.callers_threads: list[int] = []  # of each library

    def set(self, held: bool) -> None:
        for library, count in zip(_blas(), self.callers_threads, strict=True):
            if count != 1:
                library.set_num_threads(1 if held else count)


_hold = _BlasHold()
_worker = threading.local()


def _reset_in_child() -> None:
    global _hold
    if _hold.holders:
        _hold.set(held=False)
    _hold = _BlasHold()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - loads SciPy's own BLAS, so that the controller finds it
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _blas_threads() -> list[int]:
    """The caller's limits, from threadpoolctl or the environment."""
    return [library.num_threads for library in _blas()]


def thread_count() -> int:
    """How many threads we may use here. Work that is already on one of ours gets one."""
    if getattr(_worker, "active", False):
        return 1
    for variable in _LIMIT_VARIABLES:
        if (value := os.environ.get(variable, "")).isdigit() and int(value) > 0:
            return int(value)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with _hold.lock:
        limit = min(_hold.callers_threads if _hold.holders else _blas_threads(), default=0)
    return min(cores or 1, limit or cores or 1)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread. Its idle threads spin, which slows ours and small matrices alike."""
    hold = _hold
    with hold.lock:
        if not hold.holders:
            hold.callers_threads = _blas_threads()
            hold.set(held=True)
        hold.holders += 1
    try:
        yield
    finally:
        with hold.lock:
            hold.holders -= 1
            if not hold.holders:
                hold.set(held=False)


def blas_for(size: int) -> AbstractContextManager[None]:
    """For work on matrices of this size: one thread, unless more would give more than they cost."""
    return serial_blas() if size < _LEAST_THREADED_SIZE else nullcontext()


@contextmanager
def threaded_blas(size: int) -> Iterator[None]:
    """All the threads for one large LAPACK call, amid work that keeps BLAS on one.

    NumPy and SciPy each have a BLAS, and whichever was used last spins against the other.
    """
    with serial_blas():
        if size < _LEAST_THREADED_SIZE or thread_count() == 1:
            yield
            return
        _hold.set(held=False)
        try:
            yield
        finally:
            _hold.set(held=True)


def _mark_worker() -> None:
    _worker.active = True


def _in_this_context(function: Callable[[_Item], _Result]) -> Callable[[_Item], _Result]:
    """So that `np.errstate` means the same on any number of threads."""
    context = copy_context()
    return lambda item: context.copy().run(function, item)


def map_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`[function(item) for item in items]` on threads. Keep items short, so Ctrl-C is prompt."""
    work = list(items)
    threads = min(len(work), thread_count()) if len(work) > 1 else 1
    if threads == 1:
        return [function(item) for item in work]
    waiting, run = deque(enumerate(work)), _in_this_context(function)
    results: dict[int, _Result] = {}
    errors: dict[int, BaseException] = {}

    def take_turns() -> None:
        _mark_worker()
        with suppress(IndexError):
            while True:
                place, item = waiting.popleft()
                try:
                    results[place] = run(item)
                except BaseException as error:
                    errors[place] = error
                    waiting.clear()

    # The caller works too: to wait, it would take Python's lock from the others at every result.
    others = [threading.Thread(target=take_turns) for _ in range(threads - 1)]
    with serial_blas():
        try:
            for thread in others:
                thread.start()
            take_turns()
        finally:
            _worker.active = False
            waiting.clear()
            for thread in filter(threading.Thread.is_alive, others):
                thread.join()
    if errors:
        raise errors[min(errors)]
    return [results[place] for place in range(len(work))]


def stream_threads(
    function: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Iterator[_Result]:
    """As `map_threads`, but only a few items are held, and the next is made while they are used."""
    ahead = list(islice(items := iter(items), 2))
    threads = thread_count() if len(ahead) > 1 else 1  # one item is not worth starting a thread
    items = chain(iter(ahead), items)
    del ahead  # items may be large
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[_Result]] = deque()
    with serial_blas():
        pool = ThreadPoolExecutor(threads, initializer=_mark_worker)
        try:
            for item in items:
                pending.append(pool.submit(_in_this_context(function), item))
                while pending and (len(pending) > threads or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def row_slices(n_rows: int, size: int) -> list[slice]:
    """Fixed chunks, so that results do not depend on the number of threads."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
