"""A progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def tracked(task: str, total: int | None) -> Iterator[Callable[[int], Any]]:
    """Gives a function to call with each amount of work done. The bar goes when the work ends."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task(task, total=total)
        yield lambda amount: progress.advance(bar, amount)
